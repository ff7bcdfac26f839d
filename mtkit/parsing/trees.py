"""Constituency trees in Penn format, and as the sequences that a parser reads and writes.

    (ROOT (S (NP-SBJ (DT The) (NN dog)) (VP (VBZ barks))))
    (S (NP The dog )NP (VP barks )VP )S

A tree is kept flat, so that no depth of nesting can overflow the stack.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from mtkit.text.lines import read_lines
from mtkit.util.errors import MtkitError


class Leaf(NamedTuple):
    tag: str
    word: str


Tree = list[str | Leaf]  # "(NP" opens a phrase, and ")NP" closes it

TRACE, NO_TAG = "-NONE-", "XX"
_ROOTS = ("", "ROOT", "TOP")
_TOKEN = re.compile(r"[()]|[^\s()]+")
_BARE_LABEL = re.compile(r"-[^-]+-|.[^-=|]*|")
_MOST_ITEMS = 100_000
_NOT_TREES = re.compile(r"\.|readme|licen[cs]e|.*\.(log|md)$", re.IGNORECASE)


def tree_files(path: Path) -> list[Path]:
    """The path itself if it is a file, or else the files at any depth of that folder."""
    if not path.is_dir():
        return [path]
    return sorted(
        each for each in path.rglob("*") if each.is_file() and not _NOT_TREES.match(each.name)
    )


def read_trees(path: Path) -> Iterator[tuple[int, Tree]]:
    for file in tree_files(path):
        yield from parse_trees(read_lines(file), str(file))


def parse_trees(lines: Iterable[str], name: str, first: int = 1) -> Iterator[tuple[int, Tree]]:
    """Each tree, and the line where it starts."""
    tree: Tree = []
    labels: list[str] = []  # of the open phrases
    start, previous = 0, ")"

    def malformed(line: int, fault: str) -> MtkitError:
        return MtkitError(f"{name}, line {line}: {fault}. Write trees as (S (NP (NN word)) ...).")

    for number, line in enumerate(lines, first):
        if not labels and line.startswith("*x*"):  # the Penn Treebank's copyright notice
            continue
        for token in _TOKEN.findall(line):
            last = tree[-1] if tree else ""
            has_word = previous not in "()" and isinstance(last, Leaf)
            if previous == "(" and token in "()":  # a phrase with no label
                if len(labels) > 1:
                    raise malformed(start, "a bracket is not closed, or one has no label")
            elif previous == "(":
                if token in _ROOTS and len(labels) > 1 and labels[0] in _ROOTS:
                    raise malformed(start, "this tree is not closed before the next begins")
                labels[-1], tree[-1] = token, f"({token}"
            elif token not in "()":
                if not labels or previous == ")" or has_word:
                    raise malformed(number, f"the word {token[:40]!r} has no tag of its own")
                tree[-1] = Leaf(labels[-1], token)
            if token == "(":
                if has_word:
                    raise malformed(number, f"the word {previous[:40]!r} has no tag of its own")
                start = start if labels else number
                labels.append("")
                tree.append("(")
            elif token == ")":
                if not labels:
                    raise malformed(number, "a closing bracket has no opening one")
                if previous != ")" and not has_word and (len(labels) > 1 or labels[0]):
                    raise malformed(number, f"the phrase ({labels[-1][:40]}) is empty")
                label = labels.pop()
                tree += [] if has_word else [f"){label}"]
                if not labels:
                    yield start, tree
                    tree = []
            if len(tree) > _MOST_ITEMS:
                raise malformed(start, f"this tree is not closed within {_MOST_ITEMS:,} items")
            previous = token
    if labels:
        raise malformed(start, "this tree is not closed")


def simplified(tree: Tree) -> Tree:
    """Drop the root, traces, the phrases that held only traces, and function tags."""
    kept: Tree = []
    for item in tree:
        if isinstance(item, Leaf):
            kept += [] if item.tag == TRACE else [item]
        elif item[1:] in _ROOTS:
            continue
        elif item[0] == ")" and isinstance(kept[-1], str) and kept[-1][0] == "(":
            kept.pop()
        else:
            kept.append(item[0] + _BARE_LABEL.findall(item[1:])[0])
    return kept


def words_of(tree: Tree) -> list[str]:
    return [item.word for item in tree if isinstance(item, Leaf)]


def as_penn(tree: Tree) -> str:
    """Write a tree on one line, under a root."""
    items = (
        f" ({item.tag} {item.word})"
        if isinstance(item, Leaf)
        else f" {item}"
        if item[0] == "("
        else ")"
        for item in tree
    )
    return f"(ROOT{''.join(items)})" if tree else ""


def as_sequence(penn: str) -> list[str]:
    """List the words and brackets of a tree. The parser predicts no tags."""
    items = (item for _, tree in parse_trees([penn], "A given tree") for item in simplified(tree))
    return [item.word if isinstance(item, Leaf) else item for item in items]


def from_sequence(sequence: Iterable[str], words: Sequence[str]) -> Tree:
    """Whatever is no bracket stands for the next of `words`."""
    leaves = (Leaf(NO_TAG, escape(word)) for word in words)
    return [item if item[0] in "()" else next(leaves) for item in sequence]


def escape(text: str) -> str:
    return text.replace("(", "-LRB-").replace(")", "-RRB-")
