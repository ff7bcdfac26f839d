"""gettext's catalogues and templates as documents. Only the new lines are written."""

import re
from functools import partial

from babel import localedata
from babel.messages.plurals import get_plural

from mtkit.formats.documents.base import TextDocument
from mtkit.formats.documents.messages import Message, Syntax
from mtkit.formats.documents.passages import Outcome, Passage
from mtkit.formats.documents.tags import Piece
from mtkit.formats.po import Entry, parse_po, plural_forms, spell_field
from mtkit.formats.units import State, is_original
from mtkit.text.languages import base_language

_NUMBERED = {"c", "objc", "php", "perl", "awk", "javascript", "java-printf", "tcl", "gcc-internal"}
_DOUBLED = {
    **dict.fromkeys([*_NUMBERED, "python", "ruby", "lua", "boost", "elisp", "go"], "%"),
    **dict.fromkeys(["python-brace", "csharp", "c++", "rust"], "{}"),
    "java": "'",
}
_NOTE = "# mtkit: "  # a translator's comment, since msgmerge replaces the other kinds
_OF_THE_PROGRAM = ("#.", "#:")


class Po(TextDocument):
    ENCODING = r'(?m)^"Content-Type:[^\n]{0,40}charset=([\w.-]+)'
    UPDATES_BY = "name"
    UNSEEN = r'(?m)^#[.:].*\n|"\n"'

    def _read(self, text: str) -> None:
        self._catalogue = catalogue = parse_po(text, self.name)
        where = f"{self.name}, line {catalogue.header.line if catalogue.header else 1}"
        self.is_bilingual = not is_original(catalogue.languages, self.languages, where)
        forms = self._update_header()
        for entry in catalogue.messages:
            self._read_entry(entry, forms)

    def _read_entry(self, entry: Entry, forms: list[list[int]]) -> None:
        text, known = self._text_of(entry), len(self.units)
        name = repr((entry.context, entry.source, entry.plural))
        passage = Passage(text, text, entry.line, (), f"{name} {entry.targets}", name)
        texts, is_fuzzy = self._catalogue.by_number(entry), entry.state is State.UNCONFIRMED
        if entry.source == "translator-credits":
            pass
        elif not self.is_bilingual:
            originals = [target or source for source, target in texts]
            passage.write = self._filled(entry, originals[0], originals[-1], forms)
        elif entry.state is State.UNTRANSLATED or (is_fuzzy and self.context.redo_fuzzy):
            passage.write = self._filled(entry, entry.source, entry.plural, forms)
        elif is_fuzzy:
            passage.fuzzy = 1
        else:
            self.confirmed += texts
        passage.units, passage.adopt = range(known, len(self.units)), partial(_adopted, text)
        passage.is_open = passage.write is not text
        self._passages.append(passage)
        self.template.replace(entry.start, entry.targets_span[1], passage)

    def _text_of(self, entry: Entry) -> str:
        return self.template.text[entry.start : entry.targets_span[1]]

    def _update_header(self) -> list[list[int]]:
        """State the target's language and plural rule, and return the numbers of each form.

        An update keeps the earlier output's header, whose rule its translations follow.
        """
        earlier, place = self.context.earlier, self._catalogue.header
        model = earlier if isinstance(earlier, Po) and earlier._catalogue.header else self
        catalogue, from_targets = model._catalogue, not model.is_bilingual
        old = catalogue.metadata
        language = "" if from_targets else old.get("Language")
        new = old | {
            "Language": language or self.target.replace("-", "_"),
            "Content-Type": old.get("Content-Type", "text/plain; charset=UTF-8"),
        }
        counts = {
            len(entry.targets)
            for entry in catalogue.messages
            if entry.plural and entry.state is not State.UNTRANSLATED and not from_targets
        }
        if not ((counts or language) and catalogue.plural_forms):  # a template has the source's
            codes = filter(localedata.exists, (new["Language"], base_language(self.target), "en"))
            # Existing translations may have been made for gettext's default, English's rule.
            rule = max(map(get_plural, codes), key=lambda rule: rule.num_plurals in counts)
            new["Plural-Forms"] = str(rule)
        header = spell_field("msgstr", "".join(f"{key}: {value}\n" for key, value in new.items()))
        if entry := catalogue.header:
            start = model.template.text[entry.start : entry.targets_span[0]]
            header = model._text_of(entry) if new == old else start + header
        else:
            header = f'msgid ""\n{header}'
        if place:
            self.template.replace(place.start, place.targets_span[1], header)
        else:
            self.template.replace(0, 0, f"{header}\n\n")
        return plural_forms(new["Plural-Forms"])

    def _filled(self, entry: Entry, singular: str, plural: str, forms: list[list[int]]) -> Piece:
        formats = {flag.removesuffix("-format") for flag in entry.flags}
        doubled = "".join(sorted({_DOUBLED.get(name, "") for name in formats}))
        syntax = Syntax(doubled, is_numbered=bool(formats & _NUMBERED))
        messages = {}
        for form, numbers in enumerate(forms if entry.plural else []):
            source = singular if _takes_singular(numbers, singular, plural) else plural
            count = min(filter(None, numbers), default=0)
            messages[f"msgstr[{form}]"] = Message(self, source, entry.line, syntax, count)
        messages = messages or {"msgstr": Message(self, singular, entry.line, syntax)}
        units = [index for message in messages.values() for index in message.units]

        def write() -> str:
            start = self.template.text[entry.start : entry.targets_span[0]]
            texts = (_with_ends_of(entry.source, each.write()) for each in messages.values())
            start = _for_review(start, entry, self.summary(units), len(units) == 1)
            return start + "\n".join(map(spell_field, messages, texts))

        return write


def _for_review(start: str, entry: Entry, outcome: Outcome, is_whole: bool) -> str:
    """Mark an entry as fuzzy, with notes. A near match is its previous source, as for msgmerge."""
    notes, previous = list(outcome.warnings), ""
    if outcome.entry:
        source, _, origin = outcome.entry
        notes.insert(0, f"{outcome.match}% match in {origin or 'the memory'}")
        if is_whole and outcome.match < 100:
            previous = f"#| {spell_field('msgid', source)}\n"
    # What was said about an old translation does not hold for the new one.
    outdated = (_NOTE, "#|") if previous or entry.state is State.UNCONFIRMED else (_NOTE,)
    lines = [x for x in _lines(start) if not x.startswith(outdated)]
    at = next(i for i, x in enumerate(lines) if re.match(r"#[,|]|\s*msg", x))
    if not lines[at].startswith("#,"):
        lines.insert(at, "#, fuzzy\n")
    elif "fuzzy" not in entry.flags:
        lines[at] = "#, fuzzy," + lines[at].removeprefix("#,")
    lines[at] += previous
    return "".join([f"{_NOTE}{note}\n" for note in notes] + lines)


def _adopted(text: str, kept: list[Passage]) -> str:
    """Keep an earlier entry, with the program's references and comments as they are now."""
    lines = [x for x in _lines(kept[0].text) if not x.startswith(_OF_THE_PROGRAM)]
    at = next(i for i, x in enumerate(lines) if re.match(r"#[,|]|\s*msg", x))
    lines[at:at] = [x for x in _lines(text) if x.startswith(_OF_THE_PROGRAM)]
    return "".join(lines)


def _lines(text: str) -> list[str]:
    return re.findall(r".*\n|.+", text)


def _takes_singular(numbers: list[int], singular: str, plural: str) -> bool:
    """Russian's first form is also for 21, so it cannot come from "One file"."""
    one, many = (len(re.findall("[%{]", source)) for source in (singular, plural))
    return 1 in numbers and (max(numbers) == 1 or (2 not in numbers and one == many))


def _with_ends_of(source: str, text: str) -> str:
    """msgfmt wants a line break at either end only where the source has one."""
    text = text if source.startswith("\n") else text.lstrip("\n")
    return text if source.endswith("\n") else text.rstrip("\n")
