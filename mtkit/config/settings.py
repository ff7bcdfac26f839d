"""YAML files that people write: `extends`, KEY=VALUE overrides, and errors that name the line."""

import difflib
import typing
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError

from mtkit.text.lines import Reading, read_lines
from mtkit.util.errors import MtkitError, UsageError

# A wheel holds the recipes inside the package, a checkout beside it.
_PACKAGE = Path(__file__).parents[1]
RECIPES = _PACKAGE / "recipes" if (_PACKAGE / "recipes").is_dir() else _PACKAGE.parent / "recipes"

_COMMAND_LINE = "the command line"
_WESTERN = Reading(("en",))  # keys are English; a garbled path would be an error later
_NULLS = ("", "~", "null")
_MOST_REPEATED = 100_000  # characters: aliases of aliases multiply without bound
Key = tuple[str | int, ...]


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    def flat(self) -> dict[str, Any]:
        """Every value, under its dotted key."""
        return dict(_flatten(self.model_dump(mode="json")))


S = TypeVar("S", bound=Settings)


def find_settings(name: str, built_in: Path, asked_by: Path | None = None) -> Path:
    """`name` is a file, or the name of one in `built_in`. A file that asks never means itself."""
    path = asked_by.parent / name if asked_by else Path(name)
    if path.exists() and not path.is_dir() and path != asked_by:
        return path
    known = {path.stem: path for path in sorted(built_in.glob("*.yaml"))}
    # `recipes/big.yaml` works outside a checkout too, so that documented commands do.
    for short, own in known.items():
        if name in (short, str(own.relative_to(RECIPES.parent))):
            return own
    raise MtkitError(
        f"{path} is neither a file nor a built-in name.{_suggestion(path.stem, list(known))} "
        f"Built in: {', '.join(known)}."
    )


def load_settings(schema: type[S], path: Path, built_in: Path, overrides: Sequence[str] = ()) -> S:
    tree = _Tree()
    tree.add_file(path, built_in)
    for override in overrides:
        tree.add_override(override)
    try:
        return schema.model_validate(tree.values)
    except ValidationError as error:
        # A misspelt key also makes a missing one, and is the better clue.
        problem = min(error.errors(), key=lambda found: found["type"] != "extra_forbidden")
        key = problem["loc"]
        origin = tree.origin(key) or str(path)
        if problem["type"] == "extra_forbidden":
            message = _unknown_key(schema, key)
        elif problem["type"] == "missing":
            message = f"the key {_dotted(key)} is missing. Add it."
        elif problem["type"] == "value_error":
            message = f"{problem['ctx']['error']}"
        elif problem["type"] == "model_type":
            message = f"{_dotted(key)} takes keys of its own, not {problem['input']!r}."
        else:
            message = f"{_dotted(key)} is {problem['input']!r}. {problem['msg']}."
        kind = UsageError if origin == _COMMAND_LINE else MtkitError
        raise kind(f"{origin}: {message}") from None


def written_keys(path: Path, built_in: Path) -> dict[str, str]:
    """The keys that a file and its parents set, each with its value as an override spells it."""
    tree = _Tree()
    tree.add_file(path, built_in)
    return {key: spelt(value) for key, value in _flatten(tree.values)}


def spelt(value: object) -> str:
    """A value as it stands after the `=` of an override."""
    return "null" if value is None else str(value).lower() if type(value) is bool else str(value)


@dataclass
class _Tree:
    """Nested values, and where each was written.

    Scalars stay strings for the schema to convert: YAML's own guesses read `1e-9` as text and
    Norwegian's `no` as false.
    """

    values: dict[str, Any] = field(default_factory=dict)
    origins: dict[Key, str] = field(default_factory=dict)
    _visited: set[yaml.Node] = field(default_factory=set)
    _repeated: int = 0

    def add_file(self, path: Path, built_in: Path, children: tuple[Path, ...] = ()) -> None:
        if path.resolve() in children:
            raise MtkitError(f"{path} extends itself. Remove an `extends`, or rename the file.")
        own = _Tree()
        try:
            root = yaml.compose("\n".join(read_lines(path, _WESTERN)))
            if not isinstance(root, yaml.MappingNode):
                raise MtkitError(f"{path} must hold lines of the form `key: value`.")
            values = own._convert(root, (), path)
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            raise MtkitError(
                f"{path}, line {line}: {error.problem}. Mend the YAML, and indent with spaces."
            ) from None
        except (yaml.YAMLError, RecursionError) as error:
            raise MtkitError(f"{path} cannot be read as YAML: {error}") from None
        if parent := values.pop("extends", None):
            parent_path = find_settings(str(parent), built_in, path)
            self.add_file(parent_path, built_in, (*children, path.resolve()))
        _merge(self.values, values)
        self.origins.update(own.origins)

    def add_override(self, override: str) -> None:
        name, equals, text = override.partition("=")
        if not (name and equals):
            raise UsageError(f"{override!r} is not KEY=VALUE, such as train.steps=1000.")
        key = _split(name)
        _merge(self.values, _nest(key, None if text in _NULLS else text))
        self._note(key, _COMMAND_LINE)

    def origin(self, key: Key) -> str | None:
        return self.origins.get(key) or (self.origin(key[:-1]) if key else None)

    def _note(self, key: Key, origin: str) -> None:
        self.origins.update({key[:depth]: origin for depth in range(1, len(key) + 1)})

    def _visit(self, node: yaml.Node, path: Path) -> None:
        if node in self._visited:
            self._repeated += 1 + len(node.value)
        self._visited.add(node)
        if self._repeated > _MOST_REPEATED:
            raise MtkitError(
                f"{path}, line {node.start_mark.line + 1}: aliases repeat this and other values "
                f"to more than {_MOST_REPEATED:,} characters. Use fewer aliases (*name)."
            )

    def _convert(self, node: yaml.Node, key: Key, path: Path) -> Any:
        self._visit(node, path)
        if isinstance(node, yaml.ScalarNode):
            return None if node.style is None and node.value in _NULLS else node.value
        if isinstance(node, yaml.SequenceNode):
            return [self._convert(item, (*key, i), path) for i, item in enumerate(node.value)]
        mapping: dict[str, Any] = {}
        seen = set()
        for name_node, value_node in node.value:
            origin = f"{path}, line {name_node.start_mark.line + 1}"
            if not isinstance(name_node, yaml.ScalarNode):
                raise MtkitError(f"{origin}: a list or mapping is no key. Write `key: value`.")
            self._visit(name_node, path)
            name = _split(name_node.value)
            if name in seen:
                raise MtkitError(f"{origin}: {_dotted((*key, *name))} is set twice. Keep one.")
            seen.add(name)
            _merge(mapping, _nest(name, self._convert(value_node, (*key, *name), path)))
            self._note((*key, *name), origin)
        return mapping


def _split(dotted: str) -> tuple[str, ...]:
    return tuple(dotted.split(".", maxsplit=9))  # no key is so deep, and nesting recurses


def _nest(key: tuple[str, ...], value: Any) -> dict[str, Any]:
    return {key[0]: _nest(key[1:], value) if key[1:] else value}


def _merge(base: dict[str, Any], update: dict[str, Any]) -> None:
    for name, value in update.items():
        if isinstance(value, dict) and isinstance(base.get(name), dict):
            _merge(base[name], value)
        else:
            base[name] = value


def _flatten(values: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in values.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def _dotted(key: Key) -> str:
    return ".".join(part for part in key if isinstance(part, str))


def _known_keys(schema: type[BaseModel], prefix: str = "") -> Iterator[str]:
    for name, info in schema.model_fields.items():
        yield prefix + name
        for kind in (info.annotation, *typing.get_args(info.annotation)):
            if kind in Settings.__subclasses__():
                yield from _known_keys(kind, f"{prefix}{name}.")


def _unknown_key(schema: type[BaseModel], key: Key) -> str:
    known = list(_known_keys(schema))
    elsewhere = [name for name in known if name.endswith(f".{key[-1]}")]
    siblings = [name for name in known if name.rpartition(".")[0] == _dotted(key[:-1])]
    advice = (
        (f" Did you mean {elsewhere[0]}?" if elsewhere else "")
        or _suggestion(_dotted(key), known)
        or f" The keys here are {', '.join(siblings)}."
    )
    return f"unknown key {_dotted(key)}.{advice}"


def _suggestion(word: str, known: list[str]) -> str:
    close = difflib.get_close_matches(word, known, n=1, cutoff=0.7)
    return f" Did you mean {close[0]}?" if close else ""
