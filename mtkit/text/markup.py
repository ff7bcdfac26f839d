"""Text with inline tags, as documents give it to the translator and get it back."""

from dataclasses import dataclass
from typing import Any, Literal


@dataclass(frozen=True, eq=False)
class Tag:
    """Something in a sentence that is not text to translate.

    open, close: a pair that wraps words, such as <b> and </b>. Pairs nest.
    word: it stands for a word, as a code span or a placeholder does.
    space: it separates words, as <br> does.
    mark: it has no width, as an anchor has none.
    """

    kind: Literal["open", "close", "word", "space", "mark"]
    text: str = ""  # what a reader sees of a `word`, if anything
    payload: Any = None  # whatever its owner needs to write it again


# Strings are plain text, with no entities. A translation has the same Tag objects, each once.
Markup = list[str | Tag]
