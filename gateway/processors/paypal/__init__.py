"""PayPal's REST API: refunds of captures."""
