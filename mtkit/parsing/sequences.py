"""From a sentence's words to the pieces that a parser reads, and from its pieces to a tree."""

from collections.abc import Sequence

from mtkit.parsing.trees import as_penn, from_sequence
from mtkit.text.lines import normalize
from mtkit.text.subwords import Subwords


def source_chunks(subwords: Subwords, words: Sequence[str], longest: int) -> list[list[int]]:
    """Encode words in chunks of at most `longest` pieces. An overlong word loses its end."""
    chunks: list[list[int]] = []
    for pieces in subwords.encode(map(normalize, words)):
        if not chunks or len(chunks[-1]) + len(pieces) > longest:
            chunks.append([])
        chunks[-1] += pieces[:longest]
    return chunks


def tree_of(subwords: Subwords, pieces: Sequence[int], words: Sequence[str]) -> str:
    """Write a parser's output in Penn format, over the given words."""
    # One item for each bracket and word. A word's own text may be blank, or fall in two.
    items = [name[1:] or "_" for name in subwords.names(filter(subwords.starts_word, pieces))]
    return as_penn(from_sequence(items, words))
