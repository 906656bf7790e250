from gateway.web.proxy.adyen.surface import AdyenSurface

__all__ = ["AdyenSurface"]
