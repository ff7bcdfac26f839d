"""gettext's PO catalogues."""

import gettext
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import polib

from mtkit.formats.corpus.columns import Columns
from mtkit.formats.corpus.tables import Pair, warn_of_unconfirmed
from mtkit.formats.corpus.xml_units import legacy_encoding
from mtkit.text.lines import Reading, open_input, read_lines
from mtkit.util.errors import MtkitError

_HEADER_BYTES = 1 << 16
_OPEN_STRING = re.compile(r'(msg\S+\s+)?"(?!.*"$)')


def read_po(path: Path, columns: Columns, reading: Reading) -> Iterator[Pair]:
    catalogue = _parse(path, reading)
    target = re.split("[.@]", catalogue.metadata.get("Language", ""))[0] or columns.languages[1]
    languages = catalogue.metadata.get("X-Source-Language") or columns.other_than(target), target
    places = columns.find_languages(languages, str(path))
    if not places:
        raise columns.not_found(str(path), languages)

    one, many = _plural_forms(catalogue.metadata.get("Plural-Forms", ""))
    for entry in catalogue:
        if entry.obsolete:
            continue
        forms = {one: entry.msgid, many: entry.msgid_plural}  # with one form, the plural wins
        plurals = [(source, entry.msgstr_plural.get(form, "")) for form, source in forms.items()]
        for source, target in plurals if entry.msgid_plural else [(entry.msgid, entry.msgstr)]:
            texts = source, "" if entry.fuzzy else target
            yield Pair(entry.linenum or 1, texts[places[0]], texts[places[1]])
    fuzzy = catalogue.fuzzy_entries()
    warn_of_unconfirmed(str(path), len(fuzzy), fuzzy[0].linenum or 1 if fuzzy else 0)


def _parse(path: Path, reading: Reading) -> polib.POFile:
    charset = None
    with open_input(path) as stream, suppress(Exception):  # a fault is for `read_lines` to report
        charset = re.search(rb'"Content-Type:[^"]*charset=([\w-]+)', stream.read(_HEADER_BYTES))
    reading = replace(reading, declared=legacy_encoding(charset[1].decode() if charset else None))
    # polib would also break a line at U+2028 or a form feed.
    lines = [" ".join(line.splitlines()).strip() for line in read_lines(path, reading)]
    remedy = "Mend it; `msgfmt -c` tells more."
    for number, line in enumerate(lines, 1):
        if _OPEN_STRING.match(line):  # polib would drop its last letter
            raise MtkitError(f"{path}, line {number}: a string has no closing quote. {remedy}")
    try:
        return polib.pofile("\n".join(lines), encoding="utf-8")
    except OSError as error:
        where = ", ".join([str(path), *re.findall(r"line \d+", str(error))])
        raise MtkitError(f"{where}: this is not PO's syntax. {remedy}") from None


def _plural_forms(header: str) -> tuple[int, int]:
    """The forms for one thing and for several: in Arabic, the first is for none."""
    for formula in re.findall(r"\bplural\s*=([^;]+)", header):
        with suppress(ValueError, ArithmeticError):  # a template has the word EXPRESSION here
            form_of = gettext.c2py(formula)
            return form_of(1), form_of(5)
    return 0, 1
