"""A seeded simulation of the pipeline and the ledger. docs/testing.md says what it shows."""
