"""`translate-file`: documents and folders of them, from where they are to where they go."""

import shutil
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mtkit.api.lines import warn_of_no_match
from mtkit.formats.documents.base import MAX_BYTES
from mtkit.formats.documents.formats import SUFFIXES, format_of, output_name, read_document
from mtkit.formats.documents.json import is_catalogue
from mtkit.formats.documents.markdown.site import linked_anchors
from mtkit.translate.translator import Translator
from mtkit.util import progress
from mtkit.util.errors import MtkitError, UsageError
from mtkit.util.files import (
    Paths,
    as_paths,
    atomic_file,
    check_file_replaceable,
    make_folder,
    write_bytes,
)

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
    warnings: dict[Path, list[tuple[int, str]]] = field(default_factory=dict)  # by source and line
    copied: list[Path] = field(default_factory=list)  # the sources that were copied untranslated
    left_out: list[Path] = field(default_factory=list)
    failed: dict[Path, str] = field(default_factory=dict)  # each source's error message


def translate_files(
    files: Paths,
    *,
    output: str | Path | None = None,
    model: Paths = None,
    force: bool = False,
    **options: Any,
) -> DocumentsResult:
    """Translate documents and folders. The options are those of `mtkit translate-file`.

    If one of several files fails, the result says so, and the others are still written.
    """
    paths = as_paths(files)
    for path in paths:
        if not path.exists():
            raise MtkitError(f"{path} does not exist. Check the path.")
    translator = Translator.load(as_paths(model), **options)
    pipeline = translator.pipeline(translator.options)

    plan = _Plan()
    for path in paths:
        target = _target(path, output, len(paths) > 1, pipeline.direction.target)
        plan.add(path, target)
    plan.check(force)

    result = DocumentsResult(left_out=plan.left_out)
    for target, source in plan.folders.items():
        make_folder(target, like=source)
    anchors = linked_anchors(plan.documents)
    # Copies come first, so that no page is there before the .htaccess that protects it.
    for target, source in sorted(plan.files.items(), key=lambda item: item[1] in plan.documents):
        try:
            if source in plan.documents:
                document = read_document(source, pipeline.direction, anchors=anchors)
                with progress.track(source.name, "passages", len(document.units)) as task:
                    content = translator.translate_document(document, task, translator.options)
                write_bytes(target, content, like=source)
                result.translated[target] = len(document.units)
                result.warnings[source] = sorted(set(document.warnings))
            else:
                _copy(source, target)
                result.copied.append(source)
        except (MtkitError, OSError) as error:
            if len(plan.files) == 1:
                raise
            result.failed[source] = str(error)
    if pipeline.glossary and not pipeline.glossary.has_matched:
        warn_of_no_match(options["glossary"])
    return result


class _Plan:
    """All that is to be written. It is checked as a whole before any of it is."""

    def __init__(self) -> None:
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

    def check(self, force: bool) -> None:
        sources = {_identity(source): source for source in self.files.values()}
        for target in self.files:
            same_file = sources.get(_identity(target), ()) if target.exists() else ()
            check_file_replaceable(target, "--output", force, inputs=same_file)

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


def _copy(source: Path, target: Path) -> None:
    is_new = not target.exists()
    with atomic_file(target, like=source) as temporary:
        shutil.copyfile(source, temporary)
    if is_new:  # a script stays executable, for those who may read the copy
        mode = target.stat().st_mode
        target.chmod(mode | (source.stat().st_mode & (mode >> 2) & 0o111))
