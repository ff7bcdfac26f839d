"""`translate-file`: documents and folders of them, from where they are to where they go."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mtkit.api.lines import warn_of_no_match
from mtkit.api.review import Review
from mtkit.config.options import Options
from mtkit.formats.corpus.glossary import read_glossary
from mtkit.formats.documents.base import MAX_BYTES
from mtkit.formats.documents.formats import SUFFIXES, format_of, output_name
from mtkit.formats.documents.json import is_catalogue
from mtkit.formats.documents.markdown.site import linked_anchors
from mtkit.formats.documents.updates.output import Output, TranslatedOutput, check_output
from mtkit.store import record
from mtkit.translate.translator import Translator
from mtkit.util import progress
from mtkit.util.errors import MtkitError, UsageError
from mtkit.util.files import Paths, as_paths, check_file_replaceable, make_folder, remove_leftovers

# The hidden files and folders that web servers and site generators read. Others, such as .git and
# .env, hold history, secrets or caches, which must not end up in a published site.
_HIDDEN_PARTS_OF_A_SITE = (
    *(".ht*", ".user.ini", ".ftpaccess", ".well-known", ".nojekyll", ".assetsignore"),
    *(".pages", ".nav.yml", ".meta.yml", ".authors.yml", ".gitbook*", ".vitepress", ".vuepress"),
    *(".snippets", ".includes", ".icons", ".overrides"),
)


@dataclass
class DocumentsResult:
    """What became of each file."""

    translated: dict[Path, int] = field(default_factory=dict)  # each output's count of passages
    unchanged: list[Path] = field(default_factory=list)  # the outputs that needed no update
    skipped_fuzzy: dict[Path, int] = field(default_factory=dict)  # entries, by the output
    copied: list[Path] = field(default_factory=list)  # the sources that were copied untranslated
    left_out: list[Path] = field(default_factory=list)
    failed: dict[Path, str] = field(default_factory=dict)  # each output's error message


def translate_files(
    files: Paths,
    *,
    output: str | Path | None = None,
    model: Paths = None,
    force: bool = False,
    update: bool = False,
    redo_fuzzy: bool = False,
    report: str | Path | None = None,
    **options: Any,
) -> DocumentsResult:
    """Translate documents and folders. The options are those of `mtkit translate-file`.

    If one of several files fails, the result says so, and the others are still written.
    """
    paths = as_paths(files)
    for path in paths:
        if not path.exists():
            raise MtkitError(f"{path} does not exist. Check the path.")
    first, *others = (options.pop("langs", None) or "").replace(" ", "").split(",")
    translator = Translator.load(as_paths(model), langs=first or None, **options)
    plans = _plans(translator, paths, output, others)

    terms = translator.options.glossary
    glossaries = [
        x for x in (terms if isinstance(terms, tuple) else [terms]) if isinstance(x, Path)
    ]
    inputs = [*plans[0].files.values(), *translator.memory_files(), *glossaries]
    _check_outputs(plans, inputs, force, update)
    if others:
        _check_glossaries(glossaries, plans)
    review = Review(Path(report) if report else None)
    if report:
        _check_report(Path(report), plans, inputs, force)

    result = DocumentsResult(left_out=plans[0].left_out)
    anchors = linked_anchors(plans[0].documents)
    try:
        for plan in plans:
            _carry_out(
                plan, translator, result, review, update, anchors=anchors, redo_fuzzy=redo_fuzzy
            )
    finally:  # an update would not tell of the written files again
        if result.translated or result.unchanged:
            review.finish(plans[0].documents)
    return result


def _plans(
    translator: Translator, paths: list[Path], output: str | Path | None, others: list[str]
) -> list["_Plan"]:
    """Make a plan for the translator's own direction, and one for each of the others."""
    choices = [translator.options, *(translator.options.updated({"langs": x}) for x in others)]
    directions = [translator.pipeline(options).direction for options in choices]
    if len({x.source for x in directions}) > 1 or len(set(directions)) < len(directions):
        raise UsageError("Give --langs one source language and each target once: en-de,en-fr.")
    plans = []
    for options, direction in zip(choices, directions, strict=True):
        plans.append(plan := _Plan(options, direction))
        place = output and Path(str(output).replace("{lang}", direction.target))
        is_in_folder = bool(output and others and "{lang}" not in str(output))
        place = place / direction.target if place and is_in_folder else place
        for path in paths:
            is_one_of_several = len(paths) > 1 or (is_in_folder and not path.is_dir())
            plan.add(path, _target(path, place or None, is_one_of_several, direction.target))
    return plans


def _check_outputs(plans: list["_Plan"], inputs: list[Path], force: bool, update: bool) -> None:
    known = {_identity(path): path for path in inputs}
    for target in (target for plan in plans for target in plan.files):
        same_file = known.get(_identity(target), ()) if target.exists() else ()
        check_output(target, force, update, same_file)


def _check_report(report: Path, plans: list["_Plan"], inputs: list[Path], force: bool) -> None:
    """A reviewer may have written into an old report. --force is bad advice: it discards edits."""
    check_file_replaceable(report, "--report", True, inputs)
    if report.is_file() and not force:
        raise MtkitError(f"{report} exists. Delete it, or choose another --report.")
    if report.resolve() in {target.resolve() for plan in plans for target in plan.files}:
        raise UsageError(f"{report} is one of the outputs. Choose another --report.")


def _check_glossaries(glossaries: list[Path], plans: list["_Plan"]) -> None:
    """A table with no header would give one language's terms to all the others."""
    for path in glossaries:
        first, second = (read_glossary(path, plan.direction) for plan in plans[:2])
        if first == second and any(entry.targets != (entry.source,) for entry in first):
            raise UsageError(
                f"{path} does not name its languages. Give it a first row such as en, de and fr, "
                "or translate into one language at a time."
            )


def _carry_out(
    plan: "_Plan",
    translator: Translator,
    result: DocumentsResult,
    review: Review,
    update: bool,
    **context: Any,
) -> None:
    for target, source in plan.folders.items():
        make_folder(target, like=source)
        if update:
            remove_leftovers(target)
    # Copies come first, so that no page is there before the .htaccess that protects it.
    for target, source in sorted(plan.files.items(), key=lambda item: item[1] in plan.documents):
        try:
            if source not in plan.documents:
                is_copied = Output(source, target, plan.direction, update).write()
                result.copied += [source] * is_copied
                result.unchanged += [target] * (not is_copied)
                continue
            file = TranslatedOutput(source, target, plan.direction, update, **context)
            with progress.track(source.name, "passages", len(file.wanted)) as task:
                translator.translate_units(file.document, file.wanted, task, plan.options)
            if file.write() or file.wanted:
                result.translated[target] = len(file.wanted)
                review.add(file.document, target)
            else:
                result.unchanged.append(target)
            result.skipped_fuzzy |= {target: file.skipped_fuzzy} if file.skipped_fuzzy else {}
        except (MtkitError, OSError) as error:
            if len(plan.files) == 1:
                raise
            result.failed[target] = str(error)
    glossary = translator.pipeline(plan.options).glossary
    if glossary and not (glossary.has_matched or update):
        warn_of_no_match(plan.options.glossary)


class _Plan:
    """All that is to be written in one language. It is checked before any of it is."""

    def __init__(self, options: Options, direction: tuple[str, str]) -> None:
        self.options, self.direction = options, direction
        self.files: dict[Path, Path] = {}  # the source of each output
        self.folders: dict[Path, Path] = {}  # likewise, and each after its parent
        self.documents: set[Path] = set()  # the sources that are translated, not copied
        self.left_out: list[Path] = []

    def add(self, source: Path, target: Path) -> None:
        if not source.is_dir():
            self._add_file(source, target)
            self.documents.add(source)
            return
        if target.resolve().is_relative_to(source.resolve()):
            raise UsageError(f"{target} lies in {source}. Choose an --output outside it.")
        if target.exists() and not target.is_dir():
            raise UsageError(f"{target} is a file. Give --output the name of a folder.")
        count = len(self.documents)
        self._add_folder(source, target, [target.resolve()], in_hidden=False)
        if len(self.documents) == count:
            suffixes = " ".join(suffix for suffix in SUFFIXES if suffix != ".txt")
            raise MtkitError(f"{source} holds no document. Those end in: {suffixes}")

    def _add_file(self, source: Path, target: Path) -> None:
        if (other := self.files.setdefault(target, source)) != source:
            raise UsageError(
                f"{other} and {source} would both become {target}. Translate them apart."
            )

    def _add_folder(self, source: Path, target: Path, outer: list[Path], in_hidden: bool) -> None:
        """Follow links, unless they lead back to the output or the folders on the way here."""
        self.folders[target] = source
        outer = [*outer, source.resolve()]
        for path in sorted(source.iterdir()):
            is_loop = path.is_dir() and any(x.is_relative_to(path.resolve()) for x in outer)
            is_hidden = in_hidden or path.name.startswith(".")
            if path.name == record.FOLDER:  # this source is itself a translation
                continue
            if is_loop or not _belongs_in_copy(path):
                self.left_out.append(path)
            elif path.is_dir():
                self._add_folder(path, target / path.name, outer, is_hidden)
            elif is_hidden or not _is_document(path):
                self._add_file(path, target / path.name)
            else:
                self._add_file(path, target / output_name(path.name))
                self.documents.add(path)


def _target(path: Path, output: str | Path | None, is_one_of_several: bool, language: str) -> Path:
    if path.is_dir():
        name = path.resolve().name
        default = path.resolve().with_name(f"{name}.{language}")
    else:
        name = output_name(path.name)
        default = path.with_name(output_name(path.name, language))
    if output is None:
        return default
    is_folder_for_it = is_one_of_several or (Path(output).is_dir() and not path.is_dir())
    return Path(output, name) if is_folder_for_it else Path(output)


def _belongs_in_copy(path: Path) -> bool:
    if not (path.is_file() or path.is_dir()):  # a broken link, a pipe or a socket
        return False
    if path.name.startswith("."):
        return any(map(path.match, _HIDDEN_PARTS_OF_A_SITE))
    return path.name != "node_modules" and not path.name.startswith("~$")  # Word's lock files


def _is_document(path: Path) -> bool:
    """In a folder, plain text may be robots.txt or a licence, and JSON may be data."""
    format = format_of(path.name)
    if format == "json":
        return path.stat().st_size <= MAX_BYTES and is_catalogue(path.read_bytes(), path.absolute())
    return format not in (None, "text")


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino
