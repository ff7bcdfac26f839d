"""A treebank as training data: the source is a tree's words, and the target is the tree."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from mtkit.parsing.trees import as_penn, as_sequence, read_trees, simplified, words_of
from mtkit.text.subwords import learn_subwords
from mtkit.util.errors import MtkitError

MAX_TREE_PIECES = 500  # brackets make a target long


def read_treebank(path: Path) -> Iterator[tuple[int, str, str]]:
    """Yield each tree's line number, its words, and the tree on one line."""
    for line, tree in read_trees(path):
        tree = simplified(tree)
        yield line, " ".join(words_of(tree)), as_penn(tree)


def learn_parser_subwords(pairs: Iterable[tuple[str, str]], size: int) -> bytes:
    """Learn pieces for the words, and add an opening and a closing piece for each label."""
    sentences, trees = zip(*pairs, strict=True)
    labels = {item[1:] for tree in trees for item in as_sequence(tree) if item[0] == "("}
    if not labels:
        raise MtkitError("These trees have no phrases, only tags. Give a constituency treebank.")
    brackets = [bracket + label for label in sorted(labels) for bracket in "()"]
    return learn_subwords(sentences, size, brackets)
