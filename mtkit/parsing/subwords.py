"""A parser's vocabulary, which has a piece for each bracket, and reads its targets as trees."""

from collections.abc import Callable, Iterable
from functools import cached_property, partial
from pathlib import Path

from mtkit.parsing.trees import as_sequence, escape
from mtkit.text.subwords import EOS, Subwords


class ParserSubwords(Subwords):
    @cached_property
    def brackets(self) -> dict[str, int]:
        return _brackets(self)

    @property
    def constraint(self) -> Callable[..., Callable[..., None]]:
        from mtkit.parsing.constraint import TreeConstraint  # it imports torch

        return partial(TreeConstraint, self.brackets, self.starts_word)

    def encode(self, texts: Iterable[str]) -> list[list[int]]:
        return super().encode(map(escape, texts))

    def encode_target(self, texts: Iterable[str]) -> list[list[int]]:
        """The targets are trees in Penn format. Labels that the vocabulary lacks are left out."""
        return super().encode_target(
            " ".join(x for x in as_sequence(text) if x[0] not in "()" or x in self.brackets)
            for text in texts
        )

    def halves(self) -> dict[int, tuple[int, int]]:
        """Subword dropout never splits a bracket."""
        last_bracket = EOS + len(self.brackets)
        return {piece: pair for piece, pair in super().halves().items() if piece > last_bracket}


def read_subwords(folder: Path) -> Subwords:
    """Read a folder's subwords, as a parser's if they have brackets."""
    subwords = Subwords.read(folder)
    return ParserSubwords(subwords.model) if _brackets(subwords) else subwords


def _brackets(subwords: Subwords) -> dict[str, int]:
    """The pieces for (NP, )NP and so on. They follow the control pieces, in pairs."""
    brackets: dict[str, int] = {}
    for piece in range(EOS + 1, len(subwords) - 1, 2):
        opening, closing = (name[1:] for name in subwords.names([piece, piece + 1]))
        if not (opening[1:] and opening[0] == "(" and closing == f"){opening[1:]}"):
            break
        brackets |= {opening: piece, closing: piece + 1}
    return brackets
