"""The Transformer for machine translation, from raw parallel text to a scored model."""

from typing import TYPE_CHECKING

from mtkit.util.errors import MtkitError

if TYPE_CHECKING:
    from mtkit.translate.translator import Scores, Translation, Translator

__all__ = ["MtkitError", "Scores", "Translation", "Translator"]
__version__ = "0.2.0"


def __getattr__(name: str) -> object:
    if name in __all__:  # on use, so that the command's help is instant
        from mtkit.translate import translator

        return getattr(translator, name)
    raise AttributeError(f"module 'mtkit' has no attribute {name!r}")
