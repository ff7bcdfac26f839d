"""From a description to a prepared folder: unpack, clean, learn the subwords, encode.

Each stage leaves its result in a work folder, so an interrupted command goes on where it was.
"""

import glob
import hashlib
import logging
import shutil
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mtkit import __version__, progress
from mtkit.data.clean_text import CleanText, write_clean_text
from mtkit.data.cleaning import REASONS, split_pairs
from mtkit.data.description import Description
from mtkit.data.encoding import encode
from mtkit.data.prepared import (
    META_FILE,
    REPORT_FILE,
    CorpusReport,
    Meta,
    Prepared,
    Report,
    read_meta,
    read_report,
)
from mtkit.data.sources import Sources
from mtkit.data.tokens import write_tokens
from mtkit.data.vocabulary import learn_from
from mtkit.errors import MtkitError
from mtkit.files import (
    atomic_folder,
    check_folder_replaceable,
    checksum,
    exclusive,
    remove_folder,
    remove_leftovers,
)
from mtkit.text.languages import split_pair
from mtkit.text.subwords import Subwords

log = logging.getLogger(__name__)


def prepare(
    description: Description,
    out: Path,
    *,
    base: Path = Path(),
    mirror: str | None = None,
    subwords: Subwords | None = None,
    force: bool = False,
) -> Report:
    """Write the prepared folder `out`, with the given `subwords` or with newly learned ones."""
    work = out.resolve().with_name(f".{out.resolve().name}.work")
    sources = Sources(description, base, mirror, work)
    inputs = _hash_inputs(sources, subwords)
    if not force and (out / META_FILE).is_file() and read_meta(out).inputs == inputs:
        Prepared.open(out)
        log.info("%s is up to date.", out)
        return read_report(out)
    check_folder_replaceable(out, META_FILE, force)
    if any(out.resolve() in path.resolve().parents for path in sources.local_files()):
        raise MtkitError(f"{out} holds files that this command reads. Choose another --out.")

    with exclusive(work, f"Another command is preparing {out}. Wait for it to end."):
        _forget_other_inputs(work, inputs)
        remove_leftovers(work.parent, glob.escape(out.resolve().name))
        clean_folder, subwords_folder = work / "clean", work / "subwords"
        with _discarding_on_error(work, unless=sources.unpacked):
            if not clean_folder.exists():
                sources.check_free_disk()
                sources.download()

        with _discarding_on_error(work):
            if _is_due(clean_folder, "cleaning"):
                sources.unpack()
                write_clean_text(sources, clean_folder)
            shutil.rmtree(sources.unpacked, ignore_errors=True)
            text = CleanText(clean_folder, description.seed)
            if sum(text.kept) < (1 if description.valid else 2):
                raise _nothing_left(description, sum(text.dropped, Counter()))

            if _is_due(subwords_folder, "learning the subwords"):
                with atomic_folder(subwords_folder) as folder:
                    (subwords or learn_from(text, description.vocab_size)).write(folder)

            with atomic_folder(out) as folder:
                report = _write_prepared(folder, description, text, subwords_folder, inputs)
        remove_folder(work)
    return report


def _hash_inputs(sources: Sources, subwords: Subwords | None) -> str:
    digest = hashlib.sha256(sources.description.model_dump_json().encode())
    for path in sources.local_files():
        digest.update(f"{path.stat().st_size} {path.stat().st_mtime_ns}".encode())
    digest.update(subwords.model if subwords else b"")
    return digest.hexdigest()[:16]


def _forget_other_inputs(work: Path, inputs: str) -> None:
    stamp = work / f"{__version__}-{inputs}"
    if not stamp.exists():
        for stage in work.iterdir():
            if stage.is_dir():
                remove_folder(stage)
        stamp.mkdir()
    for folder in (work, work / "unpacked"):
        remove_leftovers(folder)


@contextmanager
def _discarding_on_error(work: Path, unless: Path | None = None) -> Iterator[None]:
    """Bad input must change, which voids the stages. Any other stop keeps them."""
    try:
        yield
    except MtkitError:
        if not (unless and unless.exists()):
            remove_folder(work)
        raise


def _is_due(result: Path, stage: str) -> bool:
    if result.exists():
        log.info("Skipping %s, which an earlier command finished.", stage)
    return not result.exists()


def _write_prepared(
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
        raise _nothing_left(description, Counter(report.dropped))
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


def _nothing_left(description: Description, dropped: Counter[str]) -> MtkitError:
    reasons = ", ".join(f"{count:,} {reason}" for reason, count in dropped.items() if count)
    first = description.train[0]
    return MtkitError(
        f"Too few pairs of {first.source} and {first.target} are left to train on "
        f"(dropped: {reasons or 'none'}). Give more text, with one sentence on each line."
    )
