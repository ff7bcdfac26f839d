"""Warnings about a translation, as typed values."""

from typing import Literal

Kind = Literal[
    "number",
    "cut",
    "repetition",
    "untranslated",
    "term",
    "placement",
    "character",
    "fragments",
    "kept",
    "long",
    "language",
    "failed",
]


class Doubt(str):
    """A reason to check a translation. As a string, it reads "kind: message"."""

    kind: Kind
    message: str

    def __new__(cls, kind: Kind, message: str) -> "Doubt":
        doubt = super().__new__(cls, f"{kind}: {message}")
        doubt.kind, doubt.message = kind, message
        return doubt

    def __reduce__(self) -> tuple[type["Doubt"], tuple[Kind, str]]:
        return Doubt, (self.kind, self.message)
