"""What a Markdown page must know of the site around it, to keep the links to its headings alive."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from mtkit.formats.documents.base import MAX_BYTES, Context

_PAGE_SUFFIXES = (".md", ".markdown", ".mdx", ".html", ".htm", ".xhtml")
_ANCHOR = re.compile(r"(?<![{&#])#([\w%-]+(?:[.:][\w%-]+)*)")
_EXPLICIT_ID = re.compile(r"\{(?:[^{}]*[ :])?#[^{}]*\}$")


class HeadingAnchors:
    """Gives a translated heading the anchor that links to it use.

    Each generator makes an anchor from a heading's text in its own way. All keep the letters and
    digits, so a link and a heading are matched by those, and the link tells the spelling.
    """

    def __init__(self, site: Context, page: str) -> None:
        # Hugo drops HTML, and Docusaurus checks links only against the ids of headings.
        self._takes_ids = bool(site.generator or re.search(r"\{\{[<%]", page))
        self._linked = defaultdict(list)
        for anchor in sorted(site.anchors | _anchors_in(page)):
            self._linked[_letters(anchor)].append(anchor)
        self._seen: Counter[str] = Counter()

    def around(self, heading: str) -> tuple[str, str]:
        """Take the page's next heading, and give what goes before and after its translation."""
        if _EXPLICIT_ID.search(heading):
            return "", ""
        number = self._seen[key := _letters(heading)] or ""  # equal headings are numbered
        self._seen[key] += 1
        anchors = self._linked[f"{key}{number}"]
        if anchors and self._takes_ids and not heading.endswith("}"):
            usual = re.sub(r"[^\w -]", "", f"{heading} {number}".strip().lower()).replace(" ", "-")
            return "", f" {{#{usual if usual in anchors else anchors[0]}}}"
        return "".join(f'<a id="{anchor}"></a>' for anchor in anchors), ""


def linked_anchors(paths: Iterable[Path]) -> frozenset[str]:
    anchors: set[str] = set()
    for path in paths:
        if path.suffix.lower() in _PAGE_SUFFIXES and path.is_file():
            # A file that cannot be read is reported when its turn comes to be translated.
            with suppress(OSError), path.open(encoding="utf-8", errors="replace") as file:
                anchors |= _anchors_in(file.read(MAX_BYTES))  # a longer page is refused anyway
    return frozenset(anchors)


def generator_of(page: Path) -> str:
    """Tell the site's generator by its configuration, in one of the folders above the page."""
    for folder in page.absolute().parents:
        if any(folder.glob("docusaurus.config.*")) or any(folder.glob("website/docusaurus.*")):
            return "docusaurus"
        configurations = ("hugo.*", "config.*", "config/_default")
        if folder.name == "content" and any(any(folder.parent.glob(x)) for x in configurations):
            return "hugo"
    return ""


def _anchors_in(text: str) -> set[str]:
    """Find what follows the # in each link. Taking too much does no harm."""
    anchors = map(unquote, _ANCHOR.findall(text))
    return {anchor for anchor in anchors if re.fullmatch(r"[\w.:\ufe0f-]+", anchor)}


def _letters(text: str) -> str:
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKD", text).lower())
