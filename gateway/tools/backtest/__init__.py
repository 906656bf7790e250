"""Replays past refunds against a policy, to show what it would have denied or held.

A processor or the ledger gives a `Timeline`; `replay` puts it through the live judge; `report` sums
the verdicts up; `formats` writes them out.
"""
