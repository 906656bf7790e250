"""Kills real gateways under load. docs/develop/testing.md says what it shows."""
