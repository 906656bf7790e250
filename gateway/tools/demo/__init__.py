"""The whole product on loopback: a fake Stripe, the gateway, and an agent using the real SDK."""
