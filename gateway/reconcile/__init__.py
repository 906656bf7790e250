"""Keeps the ledger in step with the processors: by polling, by webhook and on demand."""
