"""The vocabulary of the gateway: money, requests, payments, states and decisions. No I/O.

The ledger stores some of these classes as JSON. `gateway.ledger.formats` lists their fields.
"""
