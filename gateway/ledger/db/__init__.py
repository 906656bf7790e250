"""The databases under the ledger: transactions, group commit and migrations."""
