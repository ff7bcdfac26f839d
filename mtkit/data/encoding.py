"""The last stage of `prepare`: encode the pairs, and write the folder."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import lru_cache, partial
from pathlib import Path, PurePath

import numpy as np

from mtkit.config.prompt import SEVERAL, Prompt
from mtkit.data.audit import report_corpus
from mtkit.data.cleaning import PairTable, split_pairs
from mtkit.data.description import Description
from mtkit.data.diagnostics import Problem
from mtkit.data.shortlist import learn_shortlist
from mtkit.data.vocabulary import LINEAGE_FILE, Lineage
from mtkit.parsing.subwords import read_subwords
from mtkit.store.prepared import META_FILE, Meta, Share, array_names, text_names
from mtkit.store.report import REPORT_FILE, VERDICTS, Lengths, Report
from mtkit.store.tokens import Integers, Sentences, TokenArray, write_tokens
from mtkit.text.languages import space_of
from mtkit.text.subwords import BOS, Subwords
from mtkit.util import progress
from mtkit.util.files import checksum
from mtkit.util.processes import parallel_map

# No source has BOS otherwise, so it serves as the tag with any vocabulary, and no text spells it.
BACK_TRANSLATED = BOS
_BLOCK_PAIRS = 20_000


class EncodedPairs:
    """The pieces of a table's kept pairs. Row i of both arrays is the pair `pairs[i]`."""

    def __init__(self, table: PairTable, subwords_folder: Path, folder: Path) -> None:
        """Encode on every core, into `folder`."""
        self.table, self.pairs, self.subwords = table, table.kept(), read_subwords(subwords_folder)
        names, size = ("source", "target"), len(self.subwords)
        # Workers read the model themselves, once; its time stamp tells them when it is another.
        encode = partial(_encode, subwords_folder, subwords_folder.stat().st_mtime_ns)
        with (
            write_tokens(folder, names[0], size) as add_sources,
            write_tokens(folder, names[1], size) as add_targets,
            progress.track("Encoding", "pairs", len(self.pairs)) as task,
        ):
            for sources, targets in parallel_map(encode, table.blocks(self.pairs)):
                add_sources(sources)
                add_targets(targets)
                task.done += len(sources.lengths)
        self.sides = [TokenArray.open(folder, name, size) for name in names]

    def kept_rows(self, corpus: slice = slice(0, None)) -> Integers:
        return np.searchsorted(self.pairs, self.table.kept(corpus))

    def training_blocks(self, prompt: Prompt | None) -> Iterator[tuple[Sentences, Sentences]]:
        """Yield the kept pairs, each with the pieces that tell the model what kind it is."""
        description = self.table.description
        starts: tuple[list[int], list[int]] = ([], [])
        if prompt:
            starts = prompt.pieces(self.subwords, prompt.direction(description.langs))
        for corpus, pairs in zip(description.train, self.table.corpora, strict=True):
            rows = self.kept_rows(pairs)
            for at in range(0, len(rows), _BLOCK_PAIRS):
                sources, targets = (side.take(rows[at : at + _BLOCK_PAIRS]) for side in self.sides)
                # A source that has its own tag, such as >>deu<<, keeps that one.
                firsts = sources.tokens[sources.lengths.cumsum() - sources.lengths]
                tags = list(filter(self.subwords.is_language_tag, np.unique(firsts).tolist()))
                sources = _prefixed(sources, starts[0], ~np.isin(firsts, tags))
                sources = _prefixed(sources, [BACK_TRANSLATED] * corpus.back_translated)
                yield sources, _prefixed(targets, starts[1])


def write_prepared(
    folder: Path,
    description: Description,
    directions: Sequence[EncodedPairs],
    subwords_folder: Path,
    inputs: str,
    overlap: tuple[int, int],
    problems: Sequence[Problem],
) -> Report:
    """`overlap` counts the validation sources and the test sources that training has."""
    subwords, names = directions[0].subwords, array_names(description.directions)
    lineage = Lineage.model_validate_json((subwords_folder / LINEAGE_FILE).read_bytes())
    tables = [direction.table for direction in directions]
    subwords.write(folder)
    with ExitStack() as stack:
        adders = [stack.enter_context(write_tokens(folder, x, len(subwords))) for x in names]
        for direction in directions:
            _write_held_out_sets(folder, direction.table, description.directions)
            for block in direction.training_blocks(lineage.prompt):
                for add, sentences in zip(adders, block, strict=True):
                    add(sentences)
    source, target = (TokenArray.open(folder, name, len(subwords)) for name in names)
    with progress.track("Learning the shortlist"):
        learn_shortlist(source, target, subwords).write(folder)

    is_multilingual = len(tables) > 1
    corpora, shares = [], []
    for table in tables:
        label, own_shares = f" ({table.description.langs})" * is_multilingual, []
        for corpus, pairs in zip(table.description.train, table.corpora, strict=True):
            corpora.append(report_corpus(table, pairs, corpus.name + label))
            name, kept = PurePath(corpus.name).name + label, corpora[-1].kept
            own_shares.append(
                Share(name=name, pairs=kept, weight=corpus.weight, held_out=table.held_out_share)
            )
        shares.append(own_shares)
    languages = (SEVERAL, SEVERAL) if is_multilingual else description.languages
    Meta(
        source_language=languages[0],
        target_language=languages[1],
        directions=tuple(description.directions) if is_multilingual else (),
        vocab_size=len(subwords),
        pairs=len(source),
        corpora=tuple(_tempered(shares, description.temperature)),
        source_tokens=len(source.tokens),
        target_tokens=len(target.tokens),
        longest=max(np.diff(side.offsets).max() for side in (source, target)),
        max_length=description.cleaning.max_length,
        inputs=inputs,
        checksums={path.name: checksum(path) for path in sorted(folder.iterdir())},
        **dict(lineage),
    ).write(folder / META_FILE)

    report = Report(
        read=sum(corpus.read for corpus in corpora),
        kept=len(source),
        dropped={x: sum(corpus.dropped[x] for corpus in corpora) for x in VERDICTS[1:]},
        corpora=corpora,
        valid_pairs=sum(len(table.valid) for table in tables),
        test_pairs=sum(len(table.test) for table in tables),
        valid_sources_in_train=overlap[0],
        test_sources_in_train=overlap[1],
        vocab_size=len(subwords),
        source_lengths=_lengths(directions, 0),
        target_lengths=_lengths(directions, 1),
        warnings=[problem.message for problem in problems],
        warning_kinds=[problem.kind for problem in problems],
    )
    report.write(folder / REPORT_FILE)
    return report


def _lengths(directions: Sequence[EncodedPairs], side: int) -> Lengths:
    pieces = [each.sides[side].lengths(each.kept_rows()) - 1 for each in directions]
    words = sum(each.table.records["words"][each.table.kept(), side].sum() for each in directions)
    has_words = any(space_of(each.table.description.languages[side]) for each in directions)
    return Lengths.of(np.bincount(np.concatenate(pieces)), int(words), has_words)


def _write_held_out_sets(folder: Path, table: PairTable, directions: list[str]) -> None:
    for part, pairs in (("valid", table.valid), ("test", table.test)):
        names = text_names(part, table.description.langs, directions)
        for name, lines in zip(names, split_pairs(pairs), strict=True):
            if lines:
                (folder / name).write_bytes(("\n".join(lines) + "\n").encode())


def _tempered(directions: list[list[Share]], temperature: float) -> Iterator[Share]:
    """Temperature sampling: a direction is drawn in proportion to its size ** (1 / temperature)."""
    sizes = [sum(share.weight * share.pairs for share in shares) for shares in directions]
    for shares, size in zip(directions, sizes, strict=True):
        factor = (size / max(sizes)) ** (1 / temperature - 1)
        yield from (share.model_copy(update={"weight": share.weight * factor}) for share in shares)


def _prefixed(
    sentences: Sentences, prefix: list[int], where: np.ndarray | bool = True
) -> Sentences:
    if not prefix:
        return sentences
    added = np.broadcast_to(where, len(sentences.lengths)) * len(prefix)
    places = np.repeat(sentences.lengths.cumsum() - sentences.lengths, added)
    tokens = np.insert(sentences.tokens, places, np.resize(prefix, len(places)))
    return Sentences(tokens, sentences.lengths + added)


@lru_cache(maxsize=1)
def _cached_subwords(folder: Path, _written: int) -> Subwords:
    return read_subwords(folder)


def _encode(folder: Path, written: int, lines: list[bytes]) -> tuple[Sentences, Sentences]:
    subwords, (sources, targets) = _cached_subwords(folder, written), split_pairs(lines)
    return Sentences.of(subwords.encode(sources)), Sentences.of(subwords.encode_target(targets))
