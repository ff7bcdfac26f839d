"""Give a model a shortlist of likely output pieces, learned from a user's text."""

from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from mtkit.convert.hub import locate
from mtkit.data.shortlist import fit_shortlist
from mtkit.store.model import MODEL_LAYOUT
from mtkit.store.weights import copy_weights
from mtkit.text.lines import Reading, read_lines
from mtkit.translate.translator import Translator
from mtkit.util import progress
from mtkit.util.errors import MtkitError
from mtkit.util.files import atomic_folder, check_folder_replaceable

_MOST_LINES = 300_000


@dataclass(frozen=True)
class ShortlistResult:
    path: Path
    always: int  # pieces that are allowed in every sentence
    coverage: float  # the share of the pieces of held-out lines that it allows


def add_shortlist(
    source: Path,
    target: Path | None,
    *,
    model: Path | None,
    out: Path,
    langs: str | None,
    force: bool,
) -> ShortlistResult:
    """Copy a model to `out`, with a shortlist. Without `target`, the model translates `source`."""
    check_folder_replaceable(out, MODEL_LAYOUT, force)
    folder = locate(model)
    translator = Translator.load(folder, langs=langs, beam=1, int8=True, split=False, protect=False)
    pipeline, old = translator.pipeline(translator.options), translator.model
    _, direction = old.prompt_for(langs)
    sources = list(islice(read_lines(source, Reading(direction[:1])), _MOST_LINES))
    if target:
        targets = list(islice(read_lines(target, Reading(direction[1:])), _MOST_LINES))
    else:
        with progress.track("Translating", "lines", len(sources)) as task:
            targets = [best.text for best, *_ in translator.search_block(sources, task, warn=False)]
    if len(sources) != len(targets):
        raise MtkitError(f"{source} and {target} differ in their number of lines. Align them.")
    pairs = [pipeline.pair(x, y, 0)[0] for x, y in zip(sources, targets, strict=True) if x and y]
    with progress.track("Learning the shortlist"):
        learned, coverage = fit_shortlist(pairs, old.subwords)

    others = [each for each in old.config.shortlist_directions if each != str(direction)]
    if others and old.shortlist:
        learned = old.shortlist.joined(learned)
    suited = (*others, str(direction)) if old.config.prompt else ()
    config = old.config.model_copy(update={"shortlist_directions": suited, "frozen_sha256": None})
    with atomic_folder(out, like=folder) as partial:
        copy_weights(folder, partial)
        replace(old, config=config, shortlist=learned).write(partial)
    return ShortlistResult(out, len(learned.always), coverage)
