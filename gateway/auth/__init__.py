"""Who is calling: gateway keys, signing secrets and the console's sessions."""
