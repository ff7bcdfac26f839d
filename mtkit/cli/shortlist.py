"""`mtkit shortlist`"""

import shutil
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mtkit.cli.console import log, suggest
from mtkit.util import progress
from mtkit.util.errors import MtkitError
from mtkit.util.files import atomic_folder, check_folder_replaceable

_MOST_LINES = 300_000


def shortlist(
    source: Annotated[Path, Argument(metavar="SOURCE", help="Text like that to be translated.")],
    out: Annotated[Path, Option(metavar="DIR", help="The model folder to write.")],
    target: Annotated[
        Path | None,
        Argument(
            metavar="TARGET", help="Its translation, line for line. By default the model's own."
        ),
    ] = None,
    model: Annotated[
        Path | None,
        Option(
            metavar="DIR",
            help="A model, run or hub name. By default MTKIT_MODEL, else the newest run.",
        ),
    ] = None,
    langs: Annotated[
        str | None, Option(metavar="SRC-TGT", help="The direction, if the model has several.")
    ] = None,
    force: Annotated[bool, Option("--force", help="Replace the model at --out.")] = False,
) -> None:
    """Copy a model, with a shortlist of likely output pieces that makes --fast faster."""
    from itertools import islice

    from mtkit.convert.hub import locate
    from mtkit.data.shortlist import fit_shortlist
    from mtkit.store.model import MODEL_LAYOUT, WEIGHTS_FILE, verified_weights
    from mtkit.text.lines import Reading, read_lines
    from mtkit.translate.translator import Translator

    check_folder_replaceable(out, MODEL_LAYOUT, force)
    folder = locate(model)
    translator = Translator.load(folder, langs=langs, beam=1, int8=True, split=False, protect=False)
    segmenter, old = translator.segmenter(translator.options), translator.model
    direction = segmenter.direction
    sources = list(islice(read_lines(source, Reading(direction[:1])), _MOST_LINES))
    if target:
        targets = list(islice(read_lines(target, Reading(direction[1:])), _MOST_LINES))
    else:
        with progress.track("Translating", "lines", len(sources)) as task:
            targets = [best.text for best, *_ in translator.search_block(sources, task, warn=False)]
    if len(sources) != len(targets):
        raise MtkitError(f"{source} and {target} differ in their number of lines. Align them.")
    pairs = [segmenter.pair(x, y, 0)[0] for x, y in zip(sources, targets, strict=True) if x and y]
    with progress.track("Learning the shortlist"):
        learned, coverage = fit_shortlist(pairs, old.subwords)

    others = [each for each in old.config.shortlist_directions if each != str(direction)]
    if others and old.shortlist:
        learned = old.shortlist.joined(learned)
    suited = (*others, str(direction)) if old.config.prompt else ()
    config = old.config.model_copy(update={"shortlist_directions": suited})
    with atomic_folder(out) as partial:
        shutil.copyfile(verified_weights(folder), partial / WEIGHTS_FILE)
        replace(old, config=config, shortlist=learned).write(partial)
    log.info(
        "Wrote %s. Its shortlist always allows %s pieces, and misses %.2f%% of those needed.",
        *(out, f"{len(learned.always):,}", 100 * (1 - coverage)),
    )
    suggest("translate", "FILE", "--model", out, *(["--langs", langs] if langs else []), "--fast")
