"""The last stage of `prepare`: encode the clean text on every core, and write the folder."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import compress
from pathlib import Path, PurePath

import numpy as np

from mtkit.data.clean_text import CleanText
from mtkit.data.cleaning import Pairs, split_pairs
from mtkit.data.description import Cleaning, Description
from mtkit.data.diagnostics import SAMPLE_PAIRS
from mtkit.data.kinds import kind_of
from mtkit.store.prepared import META_FILE, Meta, Share
from mtkit.store.report import REASONS, REPORT_FILE, CorpusReport, Drops, Lengths, Report
from mtkit.store.tokens import Sentences, write_tokens
from mtkit.text.subwords import BOS, Subwords
from mtkit.util import progress
from mtkit.util.errors import MtkitError
from mtkit.util.files import checksum
from mtkit.util.processes import parallel_map

# No source has BOS otherwise, so it serves as the tag with any vocabulary, and no text spells it.
BACK_TRANSLATED = BOS


def assemble(
    folder: Path, description: Description, text: CleanText, subwords_folder: Path, inputs: str
) -> Report:
    subwords, languages = Subwords.read(subwords_folder), description.languages
    subwords.write(folder)
    for name, pairs in (("valid", text.valid), ("test", text.test)):
        for language, lines in zip(languages, split_pairs(pairs), strict=True):
            if lines:
                (folder / f"{name}.{language}").write_bytes(("\n".join(lines) + "\n").encode())

    corpora, shares, words = [], [], np.zeros(2, dtype=np.int64)
    histograms = np.zeros((2, description.cleaning.max_length + 2), dtype=np.int64)  # of pieces
    with (
        write_tokens(folder, f"train.{languages[0]}", len(subwords)) as add_sources,
        write_tokens(folder, f"train.{languages[1]}", len(subwords)) as add_targets,
        progress.track("Encoding", "pairs", text.kept) as task,
    ):
        for index, corpus in enumerate(description.train):
            kept, drops = 0, text.corpora[index].drops.model_copy(deep=True)
            blocks = text.blocks(index)
            for block in encode(
                blocks, subwords_folder, description.cleaning, corpus.back_translated
            ):
                for side, add in enumerate((add_sources, add_targets)):
                    add(block.sides[side])
                    np.add.at(histograms[side], block.sides[side].lengths - 1, 1)
                words += block.words
                kept += len(block.sides[0].lengths)
                drops.merge(block.drops)
                task.done += len(block.sides[0].lengths) + block.drops.counts.total()
            corpora.append(_corpus_report(corpus.name, kept, drops))
            shares.append(Share(name=PurePath(corpus.name).name, pairs=kept, weight=corpus.weight))

    dropped = {reason: sum(corpus.dropped[reason] for corpus in corpora) for reason in REASONS}
    if not histograms.any():
        raise nothing_left(description, Counter(dropped))
    valid_seen, test_seen = (
        sum(source in text.evaluation_sources for source in split_pairs(pairs)[0])
        for pairs in (text.valid, text.test)
    )
    report = Report(
        read=sum(corpus.read for corpus in corpora),
        kept=sum(corpus.kept for corpus in corpora),
        dropped=dropped,
        corpora=corpora,
        valid_pairs=len(text.valid),
        test_pairs=len(text.test),
        valid_sources_in_train=valid_seen,
        test_sources_in_train=test_seen,
        vocab_size=len(subwords),
        source_lengths=Lengths.of(histograms[0], words[0]),
        target_lengths=Lengths.of(histograms[1], words[1]),
        warnings=list(_warnings(description, text, corpora)),
    )
    source_tokens, target_tokens = histograms @ np.arange(1, histograms.shape[1] + 1)
    Meta(
        source_language=languages[0],
        target_language=languages[1],
        vocab_size=len(subwords),
        pairs=report.kept,
        corpora=tuple(shares),
        source_tokens=source_tokens,
        target_tokens=target_tokens,
        longest=max(report.source_lengths.longest, report.target_lengths.longest) + 1,
        max_length=description.cleaning.max_length,
        inputs=inputs,
        checksums={path.name: checksum(path) for path in sorted(folder.iterdir())},
    ).write(folder / META_FILE)
    report.write(folder / REPORT_FILE)
    return report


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
        if corpus:
            samples.append((corpus.name, pairs[:SAMPLE_PAIRS]))
    for name, pairs in samples:
        yield from (
            f"{name} {sign}" for sign in kind_of(description.languages).examine(*split_pairs(pairs))
        )


@dataclass(frozen=True)
class Encoded:
    sides: tuple[Sentences, Sentences]
    words: tuple[int, int]
    drops: Drops


def encode(
    blocks: Iterable[Pairs], subwords_folder: Path, settings: Cleaning, back_translated: bool
) -> Iterator[Encoded]:
    # Workers read the model themselves, once; its time stamp tells them when it is another.
    key = (subwords_folder, subwords_folder.stat().st_mtime_ns)
    return parallel_map(partial(_encode_block, key, settings, back_translated), blocks)


@lru_cache(maxsize=1)
def _subwords(folder: Path, _written: int) -> Subwords:
    return Subwords.read(folder)


def _encode_block(key: tuple[Path, int], settings: Cleaning, tagged: bool, pairs: Pairs) -> Encoded:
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
    if tagged:
        sources = [[BACK_TRANSLATED, *source] for source in sources]
    source, target = (Sentences.of(list(compress(side, keep))) for side in (sources, targets))
    words = [sum(text.count(" ") + 1 for text in compress(side, keep)) for side in texts]
    return Encoded((source, target), (words[0], words[1]), pairs.drops)
