"""Kills real gateways under load. docs/testing.md says what it shows."""
