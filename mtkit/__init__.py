"""The Transformer for machine translation, from raw parallel text to a scored model."""

from importlib import import_module
from typing import TYPE_CHECKING

from mtkit.util.errors import MtkitError as MtkitError

if TYPE_CHECKING:
    from mtkit.api.average import average as average
    from mtkit.api.evaluate import evaluate as evaluate
    from mtkit.api.prepare import prepare as prepare
    from mtkit.api.score import compare as compare
    from mtkit.api.score import compare_seeds as compare_seeds
    from mtkit.api.score import score as score
    from mtkit.api.synthetic import back_translate as back_translate
    from mtkit.api.synthetic import distil as distil
    from mtkit.api.train import train as train
    from mtkit.translate.translator import Scores as Scores
    from mtkit.translate.translator import Translation as Translation
    from mtkit.translate.translator import Translator as Translator

__version__ = "0.3.0"

# Each name is imported on first use, so that the command's help is instant.
_HOMES = {
    "prepare": "api.prepare",
    "train": "api.train",
    "average": "api.average",
    "evaluate": "api.evaluate",
    **dict.fromkeys(("score", "compare", "compare_seeds"), "api.score"),
    **dict.fromkeys(("distil", "back_translate"), "api.synthetic"),
    **dict.fromkeys(("Scores", "Translation", "Translator"), "translate.translator"),
}
__all__ = ["MtkitError", *_HOMES]


def __getattr__(name: str) -> object:
    if name in _HOMES:
        return getattr(import_module(f"mtkit.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'mtkit' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
