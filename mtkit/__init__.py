"""The Transformer for machine translation, from raw parallel text to a scored model."""

from typing import TYPE_CHECKING

from mtkit.errors import MtkitError

if TYPE_CHECKING:
    from mtkit.decoding.translator import Translator

__all__ = ["MtkitError", "Translator"]
__version__ = "0.1.0"


def __getattr__(name: str) -> object:
    if name == "Translator":  # on use, since it loads torch
        from mtkit.decoding.translator import Translator

        return Translator
    raise AttributeError(f"module 'mtkit' has no attribute {name!r}")
