"""The ledger in PostgreSQL. Imported only when it is asked for, since psycopg is an extra."""
