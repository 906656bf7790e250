"""Adapters for payment processors. The pipeline knows only `base.Processor`."""
