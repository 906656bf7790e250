from gateway.web.proxy.paypal.surface import PayPalSurface

__all__ = ["PayPalSurface"]
