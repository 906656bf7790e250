"""Wires a config into a running gateway."""
