"""What tells a model its languages: a text prefix, a source token, or a forced first output."""

import re
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import chain, product
from typing import NamedTuple

from pydantic import BaseModel, ConfigDict

from mtkit.text.languages import (
    closest_language,
    english_name,
    language_groups,
    language_tag,
    split_pair,
    subtags,
)
from mtkit.text.subwords import Subwords
from mtkit.util.errors import UsageError

SEVERAL = "mul"  # stands for source and target where a model or dataset has no single direction
ANY = "*"
TAG = ">>{target}<<"  # OPUS-MT's way, and ours


class Direction(NamedTuple):
    source: str
    target: str

    def __str__(self) -> str:
        return f"{self.source}-{self.target}"


class Prompt(BaseModel):
    """The templates start each source and each output. Their languages are written by `names`."""

    model_config = ConfigDict(frozen=True)

    source: str = ""  # such as "translate {source} to {target}:"
    target: str = ""
    names: dict[str, str] = {}  # by language code: German, deu_Latn, __de__
    directions: tuple[str, ...] = ()  # en-de. In en-*, the star is any language that has a name

    @classmethod
    def of_tags(cls, subwords: Subwords, source: str) -> "Prompt | None":
        """From a vocabulary's pieces such as >>deu<<."""
        names = subwords.names(range(len(subwords)))
        codes = [name[2:-2] for name in names if re.fullmatch(r">>\w+<<", name)]
        directions = (f"{source}-{ANY}",)
        return (
            cls(source=TAG, names={x: x for x in codes}, directions=directions) if codes else None
        )

    def find(self, source: str, target: str) -> Direction | None:
        """The model's own codes for a direction that is given in any usual ones."""
        pairs = [each.split("-") for each in self.directions]
        if [source, target] in pairs:
            return Direction(source, target)
        source = next((first for first, _ in pairs), source) if source == SEVERAL else source
        sources = [x for first, _ in pairs for x in self._expand(first, source, "{source}")]
        # A model for a group of languages is not told which of them it reads.
        found = closest_language(source, sources) or min(language_groups() & {*sources}, default="")
        seconds = [second for first, second in pairs if found and first in (found, ANY)]
        other = closest_language(
            target, [y for x in seconds for y in self._expand(x, target, "{target}")]
        )
        return Direction(found, other) if found and other else None

    def direction(self, langs: str) -> Direction:
        try:
            found = self.find(*split_pair(langs))
        except ValueError as error:
            raise UsageError(f"--langs: {error}") from None
        if not found:
            raise UsageError(f"This model does not translate {langs}. {self.describe()}")
        return found

    def usual_code(self, code: str) -> str:
        """Give one of the model's own codes as documents and people spell it: de for deu_Latn."""
        if len(code) == 2:  # the common case needs none of CLDR's data, which is slow to load
            return code
        # Each of mBART's codes has a region that means nothing, as in de_DE and fr_XX.
        is_mbart = any(name.endswith("_XX") for name in (code, *self.names))
        return subtags(code).language if is_mbart else language_tag(code).replace("-", "_")

    def usual_direction(self, own: Direction, langs: str | None) -> Direction:
        """Give the usual codes for the model's `own`, which it has found for `langs`."""
        codes = []
        for code, asked in zip(own, split_pair(langs) if langs else own, strict=True):
            # The model's code may be that of a group or a dialect: zle for ru, or pbt for ps.
            is_same = asked in (code, SEVERAL) or subtags(code).language == subtags(asked).language
            codes.append(self.usual_code(code if is_same else asked))
        return Direction(*codes)

    def all_directions(self) -> list[Direction]:
        """List the directions in their usual codes, with each star spelt out."""
        pairs = (each.split("-") for each in self.directions)
        sides = (product(*(list(self.names) if x == ANY else [x] for x in pair)) for pair in pairs)
        usual = cache(self.usual_code)
        directions = (Direction(*map(usual, pair)) for pair in chain(*sides))
        return [each for each in dict.fromkeys(directions) if each.source != each.target]

    def describe(self) -> str:
        if not self.directions:
            return "It knows no direction yet: fine-tune it, or import it with --langs."
        shown = f"Give --langs one of: {', '.join(self.directions)}."
        if any(ANY in each for each in self.directions):
            shown += f" The star stands for: {' '.join(sorted(self.names))}."
        return shown

    def pieces(self, subwords: Subwords, direction: Direction) -> tuple[list[int], list[int]]:
        """Those that start the source, and those that start the output."""
        source, target = (
            [
                piece
                for word in words
                for piece in subwords.control(word) or subwords.encode([word])[0]
            ]
            for words in self.words(direction)
        )
        return source, target

    def words(self, direction: Direction) -> tuple[list[str], list[str]]:
        source, target = (self.names.get(code, code) for code in direction)
        starts = (
            x.format(source=source, target=target).split() for x in (self.source, self.target)
        )
        return next(starts), next(starts)

    @property
    def uses_tokens(self) -> bool:
        """Whether a language is one piece, and not a word of the text."""
        return " " not in self.source

    def extended(self, pairs: Sequence[tuple[str, str]]) -> tuple["Prompt", list[Direction]]:
        """With these directions too, and names for their new languages."""
        names, directions = dict(self.names), []
        for pair in pairs:
            codes = [closest_language(code, names) or code for code in pair]
            for code, role in zip(codes, ("{source}", "{target}"), strict=True):
                if code not in names and role in self.source + self.target:
                    names[code] = self._new_name(code)
            directions.append(Direction(*codes))
        known = tuple(dict.fromkeys([*self.directions, *map(str, directions)]))
        return self.model_copy(update={"names": names, "directions": known}), directions

    def only(self, directions: Sequence[Direction]) -> "Prompt":
        codes = {code for direction in directions for code in direction}
        names = {code: name for code, name in self.names.items() if code in codes}
        return self.model_copy(update={"names": names, "directions": tuple(map(str, directions))})

    def _new_name(self, code: str) -> str:
        if not self.uses_tokens:
            return english_name(code)
        is_m2m = any(name.startswith("__") for name in self.names.values())
        return f"__{code}__" if is_m2m else code

    def _expand(self, pattern: str, wanted: str, role: str) -> Iterable[str]:
        """A model that is not told one of its languages takes any."""
        if pattern != ANY:
            return [pattern]
        return self.names if role in self.source + self.target else [wanted]
