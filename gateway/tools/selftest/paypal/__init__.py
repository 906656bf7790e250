"""The self-test on PayPal."""
