"""Plumbing that knows nothing of refunds."""
