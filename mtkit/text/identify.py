"""Which language a sentence is in, by py3langid."""

from functools import cache
from typing import Any

from mtkit.text.languages import language_names


def known_as(language: str) -> str | None:
    """The identifier's code for a language, if it has one."""
    return min(language_names(language) & set(_identifier().labels), default=None)


def odds(text: str, code: str) -> float:
    """Against the likeliest language: 1 if it is that one. A short text is never far from 1."""
    ranked = _identifier().rank(text)
    return float(dict(ranked)[code] / ranked[0][1])


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier  # takes a second, and 100 MB

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
