"""Signed messages from other systems: processors, carriers and help desks."""
