"""The last stage of `prepare`: encode the clean text, and fill the prepared folder."""

from collections import Counter
from pathlib import Path

from mtkit import progress
from mtkit.data.clean_text import CleanText
from mtkit.data.cleaning import REASONS, split_pairs
from mtkit.data.description import Description
from mtkit.data.encoding import encode
from mtkit.data.prepared import (
    META_FILE,
    REPORT_FILE,
    CorpusReport,
    Meta,
    Report,
)
from mtkit.data.tokens import write_tokens
from mtkit.errors import MtkitError
from mtkit.files import (
    checksum,
)
from mtkit.text.languages import split_pair
from mtkit.text.subwords import Subwords


def assemble(
    folder: Path, description: Description, text: CleanText, subwords_folder: Path, inputs: str
) -> Report:
    subwords = Subwords.read(subwords_folder)
    subwords.write(folder)
    languages = split_pair(description.langs)
    for name, pairs in (("valid", text.valid), ("test", text.test)):
        for language, lines in zip(languages, split_pairs(pairs), strict=True):
            if lines:
                (folder / f"{name}.{language}").write_bytes(("\n".join(lines) + "\n").encode())

    corpora = []
    source_tokens = target_tokens = longest = 0
    with (
        write_tokens(folder, f"train.{languages[0]}", len(subwords)) as add_sources,
        write_tokens(folder, f"train.{languages[1]}", len(subwords)) as add_targets,
        progress.track("Encoding", "pairs", sum(text.kept)) as task,
    ):
        for index, corpus in enumerate(description.train):
            read = text.kept[index] + text.dropped[index].total()
            kept, dropped = 0, text.dropped[index].copy()
            for block in encode(text.blocks(index), subwords_folder, description.cleaning):
                add_sources(block.source)
                add_targets(block.target)
                source_tokens += len(block.source.tokens)
                target_tokens += len(block.target.tokens)
                for side in (block.source, block.target):
                    longest = int(side.lengths.max(initial=longest))
                kept += len(block.source.lengths)
                dropped.update(block.dropped)
                task.done += len(block.source.lengths) + block.dropped.total()
            dropped["held_out"] = read - kept - dropped.total()
            corpora.append(
                CorpusReport(
                    source=corpus.source,
                    target=corpus.target,
                    read=read,
                    kept=kept,
                    dropped={reason: dropped[reason] for reason in REASONS},
                )
            )

    report = Report(
        read=sum(corpus.read for corpus in corpora),
        kept=sum(corpus.kept for corpus in corpora),
        dropped={reason: sum(corpus.dropped[reason] for corpus in corpora) for reason in REASONS},
        corpora=corpora,
        valid_pairs=len(text.valid),
        test_pairs=len(text.test),
        vocab_size=len(subwords),
    )
    if not report.kept:
        raise nothing_left(description, Counter(report.dropped))
    Meta(
        source_language=languages[0],
        target_language=languages[1],
        vocab_size=len(subwords),
        pairs=report.kept,
        source_tokens=source_tokens,
        target_tokens=target_tokens,
        longest=longest,
        max_length=description.cleaning.max_length,
        inputs=inputs,
        checksums={path.name: checksum(path) for path in sorted(folder.iterdir())},
    ).write(folder / META_FILE)
    report.write(folder / REPORT_FILE)
    return report


def nothing_left(description: Description, dropped: Counter[str]) -> MtkitError:
    reasons = ", ".join(f"{count:,} {reason}" for reason, count in dropped.items() if count)
    first = description.train[0]
    return MtkitError(
        f"Too few pairs of {first.source} and {first.target} are left to train on "
        f"(dropped: {reasons or 'none'}). Give more text, with one sentence on each line."
    )
