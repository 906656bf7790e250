"""The steps after format 1. Each is SQL, and then perhaps code that fills what it made."""
