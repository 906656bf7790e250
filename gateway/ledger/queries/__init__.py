"""Reads for people: the console, listings, the export and the backtest."""
