"""The Transformer for machine translation, from raw parallel text to a scored model."""

__version__ = "0.1.0"
