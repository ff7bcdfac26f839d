"""The last stage of `prepare`: encode the clean text on every core, and write the folder."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import compress
from pathlib import Path, PurePath

import numpy as np

from mtkit.config.prompt import SEVERAL
from mtkit.data.clean_text import CleanText
from mtkit.data.cleaning import Pairs, split_pairs
from mtkit.data.description import Cleaning, Description, listed
from mtkit.data.diagnostics import SAMPLE_PAIRS
from mtkit.data.kinds import kind_of
from mtkit.data.shortlist import learn_shortlist
from mtkit.data.vocabulary import LINEAGE_FILE, Borrowed, Lineage, fit_warnings
from mtkit.parsing.subwords import ParserSubwords, read_subwords
from mtkit.store.prepared import META_FILE, Meta, Share, array_names, text_names
from mtkit.store.report import REASONS, REPORT_FILE, CorpusReport, Drops, Lengths, Report
from mtkit.store.tokens import Integers, Sentences, TokenArray, write_tokens
from mtkit.text.subwords import BOS, Subwords
from mtkit.util import progress
from mtkit.util.errors import MtkitError
from mtkit.util.files import checksum
from mtkit.util.processes import parallel_map

# No source has BOS otherwise, so it serves as the tag with any vocabulary, and no text spells it.
BACK_TRANSLATED = BOS
Starts = tuple[list[int], list[int]]  # the pieces that tell the model its languages


def assemble(
    folder: Path,
    description: Description,
    texts: Sequence[CleanText],
    subwords_folder: Path,
    inputs: str,
    borrowed: Borrowed | None,
) -> Report:
    """`texts` has one for each direction."""
    subwords, directions = read_subwords(subwords_folder), description.directions
    lineage = Lineage.model_validate_json((subwords_folder / LINEAGE_FILE).read_bytes())
    subwords.write(folder)
    corpora: list[CorpusReport] = []
    shares: list[list[Share]] = []
    warnings = list(_borrowing_warnings(description, texts, subwords, borrowed))
    words, tokens, longest = np.zeros(2, dtype=np.int64), np.zeros(2, dtype=np.int64), 0
    histograms = np.zeros((2, description.cleaning.max_length + 2), dtype=np.int64)  # of pieces
    with ExitStack() as stack:
        writers = (write_tokens(folder, name, len(subwords)) for name in array_names(directions))
        adders = list(map(stack.enter_context, writers))
        task = stack.enter_context(progress.track("Encoding", "pairs", sum(x.kept for x in texts)))
        for part, text in zip(description.parts(), texts, strict=True):
            _write_evaluation_sets(folder, part.langs, directions, text)
            starts: Starts = ([], [])
            if prompt := lineage.prompt:
                starts = prompt.pieces(subwords, prompt.direction(part.langs))
            shares.append([])
            for index, corpus in enumerate(part.train):
                kept, drops = 0, text.corpora[index].drops.model_copy(deep=True)
                for block in encode(
                    text.blocks(index),
                    subwords_folder,
                    part.cleaning,
                    starts,
                    corpus.back_translated,
                ):
                    for side, sentences in enumerate(block.sides):
                        adders[side](sentences)
                        np.add.at(histograms[side], block.lengths[side], 1)
                        tokens[side] += len(sentences.tokens)
                        longest = max(longest, int(sentences.lengths.max(initial=0)))
                    words += block.words
                    kept += len(block.sides[0].lengths)
                    drops.merge(block.drops)
                    task.done += len(block.sides[0].lengths) + block.drops.counts.total()
                label = f" ({part.langs})" * (len(directions) > 1)
                corpora.append(_corpus_report(corpus.name + label, kept, drops))
                name, held_out = PurePath(corpus.name).name + label, text.held_out_share
                shares[-1].append(
                    Share(name=name, pairs=kept, weight=corpus.weight, held_out=held_out)
                )
            own = corpora[-len(part.train) :]
            if not any(corpus.kept for corpus in own):
                raise nothing_left(part, sum((Counter(x.dropped) for x in own), Counter[str]()))
            warnings += _warnings(part, text, own)

    arrays = (TokenArray.open(folder, name, len(subwords)) for name in array_names(directions))
    with progress.track("Learning the shortlist"):
        learn_shortlist(next(arrays), next(arrays), subwords).write(folder)
    valid_seen, test_seen = (
        sum(
            x in text.evaluation_sources
            for text in texts
            for x in split_pairs(getattr(text, part))[0]
        )
        for part in ("valid", "test")
    )
    report = Report(
        read=sum(corpus.read for corpus in corpora),
        kept=sum(corpus.kept for corpus in corpora),
        dropped={reason: sum(corpus.dropped[reason] for corpus in corpora) for reason in REASONS},
        corpora=corpora,
        valid_pairs=sum(len(text.valid) for text in texts),
        test_pairs=sum(len(text.test) for text in texts),
        valid_sources_in_train=valid_seen,
        test_sources_in_train=test_seen,
        vocab_size=len(subwords),
        source_lengths=Lengths.of(histograms[0], words[0]),
        target_lengths=Lengths.of(histograms[1], words[1]),
        warnings=warnings,
    )
    languages = description.languages if len(directions) == 1 else (SEVERAL, SEVERAL)
    Meta(
        source_language=languages[0],
        target_language=languages[1],
        directions=tuple(directions) if len(directions) > 1 else (),
        vocab_size=len(subwords),
        pairs=report.kept,
        corpora=tuple(_tempered(shares, description.temperature)),
        source_tokens=tokens[0],
        target_tokens=tokens[1],
        longest=longest,
        max_length=description.cleaning.max_length,
        inputs=inputs,
        checksums={path.name: checksum(path) for path in sorted(folder.iterdir())},
        **dict(lineage),
    ).write(folder / META_FILE)
    report.write(folder / REPORT_FILE)
    return report


def _write_evaluation_sets(
    folder: Path, langs: str, directions: list[str], text: CleanText
) -> None:
    for part, pairs in (("valid", text.valid), ("test", text.test)):
        for name, lines in zip(
            text_names(part, langs, directions), split_pairs(pairs), strict=True
        ):
            if lines:
                (folder / name).write_bytes(("\n".join(lines) + "\n").encode())


def _tempered(directions: list[list[Share]], temperature: float) -> Iterator[Share]:
    """Temperature sampling: a direction is drawn in proportion to its size ** (1 / temperature)."""
    sizes = [sum(share.weight * share.pairs for share in shares) for shares in directions]
    for shares, size in zip(directions, sizes, strict=True):
        factor = (size / max(sizes)) ** (1 / temperature - 1)
        yield from (share.model_copy(update={"weight": share.weight * factor}) for share in shares)


def _borrowing_warnings(
    description: Description,
    texts: Sequence[CleanText],
    subwords: Subwords,
    borrowed: Borrowed | None,
) -> Iterator[str]:
    if borrowed and not isinstance(subwords, ParserSubwords):
        yield from fit_warnings(description, texts, subwords)
    share = max(text.held_out_share for text in texts)
    for earlier in [x for x in borrowed.tuned_on if x.held_out < share][:1] if borrowed else ():
        yield (
            f"That model was fine-tuned on {earlier.name}. If this text shares pairs with it, the "
            "validation set may hold some, and its score be too high. Give --valid, of new text."
        )


def nothing_left(description: Description, dropped: Counter[str]) -> MtkitError:
    reasons = ", ".join(f"{count:,} {reason}" for reason, count in dropped.items() if count)
    return MtkitError(
        f"Too few pairs of {description.train[0].name} are left to train on "
        f"(dropped: {reasons or 'none'}). Give more text, with one sentence on each line."
    )


def _corpus_report(name: str, kept: int, drops: Drops) -> CorpusReport:
    return CorpusReport(
        name=name,
        read=kept + drops.counts.total(),
        kept=kept,
        dropped={reason: drops.counts[reason] for reason in REASONS},
        examples={reason: drops.examples[reason] for reason in REASONS if drops.counts[reason]},
    )


def _warnings(
    description: Description, text: CleanText, corpora: list[CorpusReport]
) -> Iterator[str]:
    samples = []
    for index, (report, clean) in enumerate(zip(corpora, text.corpora, strict=True)):
        samples.append((report.name, list(text.sample(SAMPLE_PAIRS, index))))
        if clean.shift:
            yield f"{report.name} {clean.shift}"
        if malformed := report.dropped["malformed"]:
            yield (
                f"{report.name} has {progress.format_count(malformed, 'row')} with too many cells, "
                f"first at line {report.examples['malformed'][0].line:,}. Such rows are dropped. "
                "To keep them, put each cell that holds the separator in quotes."
            )
    for corpus, pairs in ((description.valid, text.valid), (description.test, text.test)):
        samples += [(each.name, pairs[:SAMPLE_PAIRS]) for each in listed(corpus)]
    for name, pairs in samples:
        yield from (
            f"{name} {sign}" for sign in kind_of(description.languages).examine(*split_pairs(pairs))
        )


@dataclass(frozen=True)
class Encoded:
    sides: tuple[Sentences, Sentences]
    lengths: Integers  # (2, pairs) in pieces of the text itself
    words: tuple[int, int]
    drops: Drops


def encode(
    blocks: Iterable[Pairs],
    subwords_folder: Path,
    settings: Cleaning,
    starts: Starts,
    back_translated: bool,
) -> Iterator[Encoded]:
    # Workers read the model themselves, once; its time stamp tells them when it is another.
    key = (subwords_folder, subwords_folder.stat().st_mtime_ns)
    return parallel_map(partial(_encode_block, key, settings, starts, back_translated), blocks)


@lru_cache(maxsize=1)
def _subwords(folder: Path, _written: int) -> Subwords:
    return read_subwords(folder)


def _encode_block(
    key: tuple[Path, int], settings: Cleaning, starts: Starts, tagged: bool, pairs: Pairs
) -> Encoded:
    subwords, texts = _subwords(*key), split_pairs(pairs.text)
    sources, targets = subwords.encode(texts[0]), subwords.encode_target(texts[1])
    lengths = np.array([list(map(len, sources)), list(map(len, targets))], dtype=np.int64)
    longer, shorter = lengths.max(axis=0), lengths.min(axis=0)
    fits = longer <= settings.max_length
    # With EOS counted, a one-piece "Yes" may still face a translation of a few pieces.
    is_even = longer + 1 <= settings.max_ratio * (shorter + 1)
    pairs.keep(fits, "too_long")
    pairs.keep(is_even[fits], "length_ratio")
    keep = (fits & is_even).tolist()
    tag = [BACK_TRANSLATED] * tagged
    if tag or any(starts):  # a source that has its own tag, such as >>deu<<, keeps that one
        sources = [
            tag + starts[0] * (not x or not subwords.is_language_tag(x[0])) + x for x in sources
        ]
        targets = [starts[1] + target for target in targets]
    source, target = (Sentences.of(list(compress(side, keep))) for side in (sources, targets))
    words = [sum(text.count(" ") + 1 for text in compress(side, keep)) for side in texts]
    return Encoded((source, target), lengths[:, fits & is_even], (words[0], words[1]), pairs.drops)
