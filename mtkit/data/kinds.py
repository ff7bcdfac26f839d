"""The steps of `prepare` that differ between parallel text and a parser's treebank."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from mtkit.data.description import Cleaning
from mtkit.data.diagnostics import examine
from mtkit.formats.corpus.columns import Columns
from mtkit.formats.corpus.pairs import Block, File, in_blocks, read_one_file, read_two_files
from mtkit.formats.corpus.tables import Pair
from mtkit.parsing.subwords import ParserSubwords
from mtkit.parsing.trees import as_penn, as_sequence, read_trees, simplified, tree_files, words_of
from mtkit.text.languages import PARSING
from mtkit.text.subwords import Subwords, learn_subwords
from mtkit.util.errors import MtkitError


class ParallelText:
    cleaning = Cleaning()  # for a user's own files
    takes_folders = False

    def __init__(self, languages: tuple[str, str]) -> None:
        self.languages = languages

    def files_at(self, path: Path) -> list[Path]:
        return [path]

    def read(
        self, files: Sequence[File], columns: tuple[str, str] | None, mark_bad_bytes: bool
    ) -> Iterator[Block]:
        if len(files) == 1:
            return read_one_file(files[0], Columns(self.languages, columns), mark_bad_bytes)
        return read_two_files(files[0], files[1], self.languages, mark_bad_bytes)

    def learn_subwords(self, pairs: Iterable[tuple[str, str]], size: int) -> bytes:
        return learn_subwords((side for pair in pairs for side in pair), size)

    def check_subwords(self, subwords: Subwords) -> None:
        if isinstance(subwords, ParserSubwords) != isinstance(self, Treebank):
            raise MtkitError(
                "A parser and a translation model share no subwords. Check --vocab-from."
            )

    def examine(self, sources: Sequence[str], targets: Sequence[str]) -> Iterable[str]:
        return examine(sources, targets, self.languages)


class Treebank(ParallelText):
    """The source is a tree's words, and the target is the tree on one line."""

    cleaning = Cleaning(max_length=500, max_ratio=100)  # brackets make a target long
    takes_folders = True

    def files_at(self, path: Path) -> list[Path]:
        return tree_files(path)

    def read(
        self, files: Sequence[File], columns: tuple[str, str] | None, mark_bad_bytes: bool
    ) -> Iterator[Block]:
        trees = ((line, simplified(tree)) for line, tree in read_trees(files[0].path))
        with files[0].blamed():
            yield from in_blocks(Pair(n, " ".join(words_of(x)), as_penn(x)) for n, x in trees)

    def learn_subwords(self, pairs: Iterable[tuple[str, str]], size: int) -> bytes:
        sentences, trees = zip(*pairs, strict=True)
        labels = {item[1:] for tree in trees for item in as_sequence(tree) if item[0] == "("}
        if not labels:
            raise MtkitError(
                "These trees have no phrases, only tags. Give a constituency treebank."
            )
        return learn_subwords(sentences, size, [s + x for x in sorted(labels) for s in "()"])

    def examine(self, sources: Sequence[str], targets: Sequence[str]) -> Iterable[str]:
        return ()


def kind_of(languages: tuple[str, str]) -> ParallelText:
    return (Treebank if languages == PARSING else ParallelText)(languages)
