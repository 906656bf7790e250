"""Adyen's Checkout API, which takes refunds and can be asked nothing."""
