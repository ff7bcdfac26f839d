"""Term bases in TBX, version 2 (martif) and 3."""

import re
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from mtkit.formats.corpus.columns import Columns
from mtkit.formats.inline import plain_text
from mtkit.formats.xml import Element, attributes, read_elements
from mtkit.text.lines import Reading
from mtkit.util.errors import MtkitError

Concept = tuple[str, list[str], list[str]]  # where it is written, its source and its target terms

_STATUS = re.compile("status|normativeAuthorization", re.IGNORECASE)
_BANNED = re.compile("deprecated|superseded|forbidden|obsolete|rejected|not ?recommended")


def read_tbx(path: Path, columns: Columns, reading: Reading) -> Iterator[Concept]:
    """Preferred terms come first, and those that must not be used are left out."""
    best_fits = lru_cache(maxsize=1000)(columns.best_fits)
    seen: dict[str, None] = {}
    for unit in read_elements(path, ("termEntry", "conceptEntry"), reading):
        sections = [each for each in unit if each.tag in ("langSet", "langSec")]
        languages = tuple(attributes(each).get("lang", "") for each in sections)
        seen |= dict.fromkeys(languages)
        sources, targets = (
            _terms([sections[at] for at in places]) for places in best_fits(languages)
        )
        if sources and targets:
            yield f"{path}, line {unit.sourceline}", sources, targets
    if not all(columns.best_fits(list(seen))):
        raise MtkitError(
            f"{path} has terms in {', '.join(list(seen)[:12]) or 'no language'}, but the model "
            f"needs {' and '.join(columns.languages)}. Export both."
        )


def _terms(sections: list[Element]) -> list[str]:
    terms = [
        (plain_text(group.find(".//term")), _status(group))
        for section in sections
        for group in section
        if group.tag in ("tig", "ntig", "termSec")
    ]
    terms.sort(key=lambda term: "preferred" not in term[1])
    return [text for text, status in terms if text.strip() and not _BANNED.search(status)]


def _status(group: Element) -> str:
    """A note has its kind as type or as tag. Some tools write <termNote type="forbidden">true."""
    notes = [(note.get("type", str(note.tag)), (note.text or "").strip()) for note in group.iter()]
    stated = [text for kind, text in notes if _STATUS.search(kind)]
    return " ".join(stated + [kind for kind, text in notes if text.lower() == "true"]).lower()
