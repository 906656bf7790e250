from gateway.web.proxy.square.surface import SquareSurface

__all__ = ["SquareSurface"]
