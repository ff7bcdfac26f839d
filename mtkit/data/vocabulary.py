"""A dataset's subwords: learned from a sample of its text, or borrowed from another folder."""

import logging
from functools import partial
from pathlib import Path

from mtkit.data.clean_text import CleanText
from mtkit.data.cleaning import split_pairs
from mtkit.data.kinds import ParallelText
from mtkit.text.subwords import SUBWORDS_FILE, Subwords
from mtkit.util import progress
from mtkit.util.errors import MtkitError
from mtkit.util.processes import in_subprocess

log = logging.getLogger(__name__)

SAMPLE_PAIRS = 400_000


def learn_from(text: CleanText, size: int, kind: ParallelText) -> Subwords:
    learn = partial(_learn, text, size, kind)
    with progress.track(f"Learning {size:,} subwords"):
        subwords = Subwords(in_subprocess(learn) if text.kept > SAMPLE_PAIRS / 4 else learn())
    if len(subwords) < size:
        log.warning("The text holds only %s pieces, not %s.", f"{len(subwords):,}", f"{size:,}")
    return subwords


def borrow_subwords(folder: Path) -> Subwords:
    """From a prepared folder, a model or a run."""
    for place in (folder, folder / "model", *folder.glob("checkpoints/step-*")):
        if (place / SUBWORDS_FILE).is_file():
            try:
                subwords = Subwords.read(place)
                if subwords.model and len(subwords):
                    return subwords
            except RuntimeError:
                break
    raise MtkitError(
        f"{folder} has no whole {SUBWORDS_FILE}. Name a model, a run or a prepared folder."
    )


def _learn(text: CleanText, size: int, kind: ParallelText) -> bytes:
    pairs = (split_pairs([line]) for line in text.sample(SAMPLE_PAIRS))
    return kind.learn_subwords(((source, target) for (source,), (target,) in pairs), size)
