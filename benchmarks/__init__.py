"""Measurements, run on loopback. docs/develop/performance.md has the method and the figures."""
