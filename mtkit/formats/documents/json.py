"""JSON message files: nested as for i18next, Chrome's messages.json, and Flutter's ARB."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import PurePath

from mtkit.formats.documents.base import MAX_DEPTH, TextDocument
from mtkit.formats.documents.messages import Message, Syntax, plural_numbers
from mtkit.formats.documents.passages import Passage
from mtkit.formats.documents.tags import joined
from mtkit.text.languages import is_language_name

_TOKEN = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"?|[{}\[\]:,]')
_TEXT_KEYS = {"message", "defaultMessage"}
_Path = tuple[str, ...]
_CATALOGUE_NAME = re.compile(r"_?(locales?|i18n|l10n|lang(uage)?s?|translations?|messages|strings)")
_LABEL = re.compile(r"\S \S|^[A-Z][a-z-]*[.:!?]*$|[^\0-\x7f]|\{\w")
_SENTENCE = re.compile(r"\w \w.*[.!?…]$|[。！？]$|\w (\{|%\w|:\w|@:)|[}] \w")
_NEUTRAL = re.compile(r"(?!true$|false$)[A-Za-z]*")  # a label, or a setting's value


def is_catalogue(content: bytes, path: PurePath) -> bool:
    """Whether a JSON file is recognisably a program's messages, and not data or settings.

    Its form may tell. Else its values must be labels if its path suggests messages, as
    locales/app.json and en.json do, and mostly sentences if not.
    """
    names = [x for part in path.with_suffix("").parts[-3:] for x in part.lower().split(".")]
    is_suggested = any(
        _CATALOGUE_NAME.fullmatch(x) or is_language_name(re.sub(r"^(\w\w)[-_]\w{2,4}$", r"\1", x))
        for x in names
    )
    try:
        root = json.loads(content)
        values = [x for x in _values(root) if x is not None]
    except (ValueError, RecursionError):
        return is_suggested  # so that the fault is reported
    if not (isinstance(root, dict) and root):
        return False
    if path.suffix.lower() == ".arb" or all(map(_is_described, root.values())):
        return True
    texts = [x for x in values if isinstance(x, str)]
    labels = sum(bool(_LABEL.search(x)) for x in texts)
    data = len(values) - sum(bool(_LABEL.search(x) or _NEUTRAL.fullmatch(x)) for x in texts)
    sentences = sum(bool(_SENTENCE.search(x[:200])) for x in texts)
    return labels > 4 * data and (is_suggested or (not data and 2 * sentences > len(values)))


def _values(value: object, is_in_list: bool = False) -> Iterator[object]:
    """Give the values that a JSON value holds. A record in a list counts as one."""
    if isinstance(value, list):
        yield from (x for each in value for x in _values(each, is_in_list=True))
    elif isinstance(value, dict) and not is_in_list:
        yield from (x for each in value.values() for x in _values(each))
    else:
        yield value


class Json(TextDocument):
    UPDATES_BY = "name"

    def _read(self, text: str) -> None:
        try:
            strings = list(self._strings(text))  # first, since it stops at the limit of depth
            root = json.loads(text, parse_int=str)
        except json.JSONDecodeError as error:
            message = f"the JSON is broken or cut short ({error.msg}). Correct it."
            raise self.error(error.lineno, message) from None
        is_described = isinstance(root, dict) and all(map(_is_described, root.values()))
        syntax = Syntax(doubled="$" * is_described)
        paths = {path for path, _, _ in strings}
        self._names: Counter[_Path] = Counter()
        for path, key, value in strings:
            if path == ("@@locale",):
                self.template.replace(*value.span(), json.dumps(self.target.replace("-", "_")))
            elif is_described:
                if len(path) == 2 and path[1] in _TEXT_KEYS:
                    self.template.replace(*value.span(), self._message(path, value, syntax))
            elif not any(name.startswith(("@", "$schema")) for name in path):
                stem, _, category = path[-1].rpartition("_") if path else ("", "", "")
                if category == "other" and not stem.endswith("_ordinal"):
                    self._add_plurals((*path[:-1], stem), paths, key, value)
                count = plural_numbers(self.target).get(category, [None])[0]
                self.template.replace(*value.span(), self._message(path, value, syntax, count))

    def _strings(self, text: str) -> Iterator[tuple[_Path, re.Match[str], re.Match[str]]]:
        """Give each string that is a value, with its keys and the last key's token."""
        keys: list[str] = []
        tokens = _TOKEN.finditer(text + ",")
        key = token = next(tokens)
        for following in tokens:
            if token[0] in "{[":
                keys.append("")
                self.limit(len(keys), MAX_DEPTH, "nested values", self.template.line(token.start()))
            elif token[0] in "}]":
                del keys[-1:]
            elif token[0][0] == '"' and following[0] == ":":
                key, keys[-1:] = token, [token[0][1:-1]]
            elif token[0][0] == '"':
                yield tuple(keys), key, token
            token = following

    def _message(
        self, path: _Path, value: re.Match[str], syntax: Syntax, count: int | None = None
    ) -> Passage:
        line, text = self.template.line(value.start()), json.loads(value[0])
        message = Message(self, text, line, syntax, count)

        def write() -> str:
            return json.dumps(message.write(), ensure_ascii=False) if message.units else value[0]

        self._names[path] += 1  # the strings of a list share their path
        name = repr((path, self._names[path]))
        self._passages.append(
            Passage(value[0], write, line, message.units, f"{count} {text}", name)
        )
        return self._passages[-1]

    def _add_plurals(
        self, stem: _Path, paths: set[_Path], key: re.Match[str], value: re.Match[str]
    ) -> None:
        """Add the target's plural categories: i18next has a key for each, and no fallback."""

        def path_of(category: str) -> _Path:
            return (*stem[:-1], f"{stem[-1]}_{category}")

        before = key.string[max(key.start() - 200, 0) : key.start()]
        indent, colon = before[len(before.rstrip()) :], key.string[key.end() : value.start()]
        is_plural = path_of("one") in paths or "{{count" in value[0]
        for category, numbers in plural_numbers(self.target).items() if is_plural else ():
            if (path := path_of(category)) not in paths:
                message = self._message(path, value, Syntax(), numbers[0])
                new = joined(f'"{path[-1]}"{colon}', message, f",{indent}")
                self.template.replace(key.start(), key.start(), new)


def _is_described(value: object) -> bool:
    """Whether it has Chrome's form, in which a message stands beside notes for its translator."""
    notes = {"description", "placeholders"}
    return isinstance(value, dict) and len(rest := set(value) - notes) == 1 and rest < _TEXT_KEYS
