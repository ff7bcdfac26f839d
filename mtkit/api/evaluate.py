"""Translate runs' test sets, keep the translations, and compare the runs by their scores."""

import json
import logging
import os
import string
from collections import defaultdict
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from filelock import FileLock

from mtkit.api.average import average
from mtkit.api.score import load_scorer
from mtkit.config.prompt import SEVERAL
from mtkit.scoring.evaluation import EvaluatedGroup, Evaluation
from mtkit.scoring.texts import read_text
from mtkit.store.comparison import RunGroup, find_runs, group_runs
from mtkit.store.model import CONFIG_FILE, WEIGHTS_FILE, read_config
from mtkit.store.prepared import META_FILE, read_meta
from mtkit.store.probe import ChangedCodeError
from mtkit.store.run import (
    AVERAGE,
    RUNS,
    has_current_average,
    read_run_info,
    read_run_recipe,
    require_checkpoints,
)
from mtkit.store.tensors import TensorFile
from mtkit.text.languages import PARSING, split_pair
from mtkit.translate.translator import Translator
from mtkit.util import progress
from mtkit.util.errors import MtkitError
from mtkit.util.files import Paths, as_paths, checksum, make_folder, write_text
from mtkit.util.source import PACKAGE, code_hash

log = logging.getLogger(__name__)

TRANSLATIONS = "translations"  # in a run's folder
_PARTS = ("test", "valid")  # of a prepared folder
_SEARCH_CODE = ("backends", "translate")  # an edit there outdates the kept translations


@dataclass(frozen=True)
class _TestSet:
    """Two are equal if they hold the same text, wherever it lies."""

    langs: str
    checksums: tuple[str, str]
    source: Path = field(compare=False)
    reference: Path = field(compare=False)
    translation_name: str = field(compare=False)


def evaluate(runs: Paths = None, *, test: Paths = None, **options: Any) -> Evaluation:
    """Score runs, or folders of runs, and test each group of seeds against the first group.

    `test` is `test`, `valid`, or the name that two files have before their languages' suffixes.
    The other options are those of `mtkit evaluate`: tokenize, metric, paper, lowercased and comet.
    """
    groups = group_runs(find_runs(as_paths(runs) or [RUNS]))
    # For each test set, the runs that have it, each with its own copy.
    copies: dict[_TestSet, dict[Path, _TestSet]] = defaultdict(dict)
    for run in (member.run for group in groups for member in group.counted):
        for test_set in _test_sets(run, as_paths(test)):
            copies[test_set][run] = test_set
    results: list[EvaluatedGroup] = []
    for by_run in copies.values():
        tested = [RunGroup(x.keys, [each for each in x.runs if each.run in by_run]) for x in groups]
        results += _compare([group for group in tested if group.runs], by_run, options)
    left_out = [run for group in groups for run in group.runs if run not in group.counted]
    return Evaluation(results, left_out)


def _compare(
    groups: list[RunGroup], test_sets: dict[Path, _TestSet], options: dict[str, Any]
) -> Iterator[EvaluatedGroup]:
    """Compare the groups on one test set, of which `test_sets` has each run's copy."""
    first = next(iter(test_sets.values()))
    language = split_pair(first.langs)[1]
    source = first.source if options.get("comet") else None
    options = options | {"lang": language, "trees": language == PARSING[1], "source": source}
    load_scorer([], first.reference, **options)  # a wrong option shows before any translating

    files = [_translation(run, test_set) for run, test_set in test_sets.items()]
    scorer, texts = load_scorer(files, first.reference, **options)
    text_of = dict(zip(test_sets, texts, strict=True))
    parent = os.path.commonpath([run.absolute().parent for run in test_sets])
    seeds = {}
    for group in groups:
        name = _joined([os.path.relpath(member.run, parent) for member in group.runs])
        seeds[name] = [text_of[member.run] for member in group.runs]
    for group, scores in zip(groups, scorer.score_groups(seeds), strict=True):
        weights = TensorFile(group.runs[0].run / AVERAGE / WEIGHTS_FILE)
        yield EvaluatedGroup(
            **vars(scores),
            test=str(first.reference),
            keys={key: value for key, value in group.keys.items() if value != groups[0].keys[key]},
            runs=group.runs,
            parameters=sum(tensor.size for tensor in weights.values()),
            not_improved=[str(x.run) for x in group.runs if not read_config(x.run / AVERAGE).steps],
        )


def _joined(names: list[str]) -> str:
    """Shorten base-1 and base-2 to base-{1,2}, to keep the table narrow."""
    stem = names[0].rstrip(string.digits)
    numbers = [name.removeprefix(stem) for name in names if name.startswith(stem)]
    if len(numbers) == len(names) > 1 and all(map(str.isdecimal, numbers)):
        return f"{stem}{{{','.join(numbers)}}}"
    return ", ".join(names)


def _test_sets(run: Path, names: list[Path]) -> Iterator[_TestSet]:
    """Each name gives one test set for each of the run's directions that it has files for."""
    for name in [str(name) for name in names] or [_default_part(run)]:
        candidates = _prepared_files(run, name) if name in _PARTS else _named_files(run, name)
        present = {x: files for x, files in candidates.items() if all(map(Path.is_file, files))}
        if not present:
            wanted = " and ".join(map(str, next(iter(candidates.values()))))
            raise MtkitError(f"The test set needs the files {wanted}. Name another with --test.")
        for langs, (source, reference) in present.items():
            checksums = checksum(source), checksum(reference)
            # The user's own files may have the names of other test sets.
            prefix = "" if name in _PARTS else f"{langs}.{checksums[0][:8]}."
            yield _TestSet(langs, checksums, source, reference, prefix + reference.name)


def _default_part(run: Path) -> str:
    if any(_data_folder(run).glob("test.*")):
        return "test"
    log.warning("The data of %s has no test set. Taking valid, which chose the model.", run)
    return "valid"


def _data_folder(run: Path) -> Path:
    """Data that was prepared anew does not count: the run may have trained on its test set."""
    info, named = read_run_info(run), read_run_recipe(run).data
    for folder in (named, info.data_folder or named):
        if (folder / META_FILE).exists() and read_meta(folder).fingerprint == info.data:
            return folder
    raise MtkitError(
        f"{named} does not hold the data that {run} was trained on. Set `data` in the run's "
        "recipe.yaml to its new place, or name a test set of your own with --test."
    )


def _prepared_files(run: Path, part: str) -> dict[str, list[Path]]:
    meta = read_meta(folder := _data_folder(run))
    return {x: [folder / name for name in meta.text_names(part, x)] for x in meta.all_directions}


def _named_files(run: Path, stem: str) -> dict[str, list[Path]]:
    model = run / AVERAGE if has_current_average(run) else require_checkpoints(run)[0].path
    config = read_config(model)
    has_several = config.source_language == SEVERAL
    directions = config.prompt.directions if config.prompt and has_several else [config.langs]
    return {x: [Path(f"{stem}.{language}") for language in split_pair(x)] for x in directions}


def _translation(run: Path, test_set: _TestSet) -> Path:
    """Return the run's translation of the test set, which is made only if none is up to date."""
    output = run / TRANSLATIONS / test_set.translation_name
    record = output.with_name(f"{output.name}.json")
    # Another evaluation of the same run may be under way.
    with FileLock(run / ".evaluate.lock") if os.access(run, os.W_OK) else nullcontext():
        if not has_current_average(run):
            average(run)
        inputs = {"source": test_set.checksums[0], "model": checksum(run / AVERAGE / CONFIG_FILE)}
        search = code_hash(path for x in _SEARCH_CODE for path in (PACKAGE / x).rglob("*.py"))
        kept_search = _search_of_kept(output, record, inputs)
        if kept_search == search:
            return output
        make_folder(output.parent, like=test_set.source)
        try:
            _translate(run, test_set, output)
        except ChangedCodeError:
            if not kept_search:
                raise
            log.warning(
                "%s cannot run under this code. %s is from the earlier search.", run, output
            )
            return output
        write_text(record, json.dumps(inputs | {"output": checksum(output), "search": search}))
    return output


def _search_of_kept(output: Path, record: Path, inputs: dict[str, str]) -> str | None:
    """If `output` is still what these inputs gave, return the hash of the code that searched."""
    try:
        recorded = dict(json.loads(record.read_bytes()))
        search = recorded.pop("search")
        return str(search) if recorded == inputs | {"output": checksum(output)} else None
    except (FileNotFoundError, ValueError, KeyError):
        return None


def _translate(run: Path, test_set: _TestSet, output: Path) -> None:
    """A benchmark's lines go to the model as they are: not split, and with nothing protected."""
    translator = Translator.load(run / AVERAGE, langs=test_set.langs, split=False, protect=False)
    sources = read_text(test_set.source, "", split_pair(test_set.langs)[0]).lines
    with progress.track("Translating", "lines", len(sources)) as task:
        # The score tells how good the lines are, and a warning for each would bury the table.
        results = translator.search_block(sources, task, warn=False)
    write_text(output, "".join(f"{best.text}\n" for best, *_ in results), like=test_set.source)
