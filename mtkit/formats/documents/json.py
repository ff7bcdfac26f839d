"""JSON message files: nested as for i18next, Chrome's messages.json, and Flutter's ARB."""

import json
import re
from collections.abc import Callable, Iterator

from mtkit.formats.documents.base import MAX_DEPTH, TextDocument
from mtkit.formats.documents.messages import Message, Syntax, plural_numbers

_TOKEN = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"?|[{}\[\]:,]')
_TEXT_KEYS = {"message", "defaultMessage"}
_Path = tuple[str, ...]


class Json(TextDocument):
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
        for path, key, value in strings:
            if path == ("@@locale",):
                self.template.replace(*value.span(), json.dumps(self.target.replace("-", "_")))
            elif is_described:
                if len(path) == 2 and path[1] in _TEXT_KEYS:
                    self._read_value(value, syntax)
            elif not any(name.startswith(("@", "$schema")) for name in path):
                stem, _, category = path[-1].rpartition("_") if path else ("", "", "")
                if category == "other" and not stem.endswith("_ordinal"):
                    self._add_plurals((*path[:-1], stem), paths, key, value)
                self._read_value(
                    value, syntax, plural_numbers(self.target).get(category, [None])[0]
                )

    def _strings(self, text: str) -> Iterator[tuple[_Path, re.Match[str], re.Match[str]]]:
        """Each string that is a value, with its keys and the last key's token."""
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

    def _read_value(self, value: re.Match[str], syntax: Syntax, count: int | None = None) -> None:
        known, write = len(self.units), self._message(value, syntax, count)
        if len(self.units) > known:
            self.template.replace(*value.span(), write)

    def _message(
        self, value: re.Match[str], syntax: Syntax, count: int | None
    ) -> Callable[[], str]:
        line = self.template.line(value.start())
        message = Message(self, json.loads(value[0]), line, syntax, count)
        return lambda: json.dumps(message.write(), ensure_ascii=False)

    def _add_plurals(
        self, stem: _Path, paths: set[_Path], key: re.Match[str], value: re.Match[str]
    ) -> None:
        """i18next has a key for each plural category, and falls back on no other."""

        def has(category: str) -> bool:
            return (*stem[:-1], f"{stem[-1]}_{category}") in paths

        before = key.string[max(key.start() - 200, 0) : key.start()]
        indent, colon = before[len(before.rstrip()) :], key.string[key.end() : value.start()]
        numbers = plural_numbers(self.target) if has("one") or "{{count" in value[0] else {}
        new = {x: self._message(value, Syntax(), numbers[x][0]) for x in numbers if not has(x)}

        def write() -> str:
            return "".join(f'"{stem[-1]}_{x}"{colon}{new[x]()},{indent}' for x in new)

        self.template.replace(key.start(), key.start(), write)


def _is_described(value: object) -> bool:
    """Chrome's form, in which a message stands beside notes for its translator."""
    notes = {"description", "placeholders"}
    return isinstance(value, dict) and len(rest := set(value) - notes) == 1 and rest < _TEXT_KEYS
