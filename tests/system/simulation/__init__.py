"""A seeded simulation of the pipeline and the ledger. See docs/develop/testing.md."""
