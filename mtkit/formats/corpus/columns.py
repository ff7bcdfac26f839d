"""Which of a file's names (headers, JSON keys, xml:lang) mean the source and the target."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

from mtkit.text.languages import home_region, language_names, variant_tags
from mtkit.text.lines import normalize
from mtkit.util.errors import MtkitError

_ROLES = (
    {"source", "src", "original", "input"},
    {"target", "tgt", "trg", "translation", "translated", "output", "reference"},
)
_FILLERS = {"text", "sentence", "sentences", "segment", "string", "term", *_ROLES[0], *_ROLES[1]}
_NUMBERING = ("id", "no")  # more often than they are Indonesian and Norwegian


class MissingLanguagesError(MtkitError):
    """A file is whole, but has no text in the wanted languages."""


class Fit(IntEnum):
    NONE = 0
    DOUBTFUL = 1
    ROLE = 2  # source
    VARIANT = 3  # en-US, when en is wanted
    LANGUAGE = 4
    EXACT = 5


@dataclass(frozen=True)
class Columns:
    languages: tuple[str, str]
    chosen: tuple[str, str] | None = None  # by the user: names, or numbers from 1
    unstated: tuple[str, str] = ("", "")  # a catalogue's languages, by its folder

    @property
    def numbers(self) -> tuple[int, int] | None:
        """The places of the two columns, counted from 0, if the user chose them by number."""
        if self.chosen and all(re.fullmatch(r"[1-9][0-9]{0,5}", name) for name in self.chosen):
            return int(self.chosen[0]) - 1, int(self.chosen[1]) - 1
        return None

    def find(self, names: Sequence[str], where: str) -> tuple[int, int] | None:
        """The places of source and target among `names`, if both are there."""
        best = self.best_fits(names)
        if not all(best):
            return None
        for places in best:
            if len(places) > 1:
                rivals = " and ".join(repr(names[place]) for place in places[:5])
                raise MtkitError(
                    f"{where}: {rivals} fit equally well. Name the variant, as in --langs "
                    "en-pt_BR, or choose with --columns SOURCE,TARGET."
                )
        return None if best[0] == best[1] else (best[0][0], best[1][0])

    def best_fits(self, names: Sequence[str]) -> list[list[int]]:
        """For each side, the places of the names that fit it best."""
        best = []
        for side in range(2):
            fits = {at: self.fit(name, side) for at, name in enumerate(names) if name}
            most = max(fits.values(), default=Fit.NONE)
            best.append([at for at, fit in fits.items() if most and fit == most])
        return best

    def completed(self, stated: tuple[str, ...]) -> tuple[str, ...]:
        """A catalogue may leave out its source or target language, which is then the other one."""
        if all(stated):
            return stated
        source, target = (own or other for own, other in zip(stated, self.unstated, strict=True))
        is_reversed = _fit(source, 1, self.languages) or _fit(target, 0, self.languages)
        is_forward = _fit(source, 0, self.languages) or _fit(target, 1, self.languages)
        assumed = self.languages[::-1] if is_reversed and not is_forward else self.languages
        return source or assumed[0], target or assumed[1]

    def fit(self, name: str, side: int) -> Fit:
        if not self.chosen or self.numbers:
            return _fit(name, side, self.languages)
        name, chosen = (normalize(each).casefold() for each in (name, self.chosen[side]))
        if name == f"translation.{chosen}":
            return Fit.EXACT
        return Fit.LANGUAGE if name == chosen else Fit(name.endswith(f".{chosen}"))

    def stated_languages(self, names: Sequence[str]) -> tuple[int, int] | None:
        """The places of columns such as source_lang and target_lang, which tell each row's own."""
        places = [
            index
            for roles in _ROLES
            for index, words in enumerate(map(_words, names))
            if len(words) == 2 and words[0] in roles and words[1] in ("lang", "language")
        ]
        return (places[0], places[1]) if len(places) == 2 and not self.chosen else None

    def places_to_read(self, names: Sequence[str], source: int, target: int) -> tuple[int, ...]:
        """Source and target, then each row's languages if the names only tell their roles."""
        is_role = names and self.fit(names[source], 0) is Fit.ROLE
        return source, target, *((is_role and self.stated_languages(names)) or ())

    def oriented(self, source: str, target: str, *stated: str) -> tuple[str, str]:
        """Order a row's texts by the languages that it states. With others, it has no text."""
        for texts, languages in (((source, target), stated), ((target, source), stated[::-1])):
            if all(_fit(name, side, self.languages) for side, name in enumerate(languages)):
                return texts
        return "", ""

    def not_found(self, where: str, names: Sequence[str]) -> MissingLanguagesError:
        sides = [side for side in range(2) if not any(self.fit(name, side) for name in names)]
        wanted = " and ".join(
            (self.chosen or self.languages)[side]
            for side in (sides if sides and not self.numbers else range(2))
        )
        shown = ", ".join(repr(name[:30]) for name in names[:12]) or "nothing"
        return MissingLanguagesError(
            f"{where}: cannot find {wanted} among {shown}. Correct --langs, or choose with "
            "--columns SOURCE,TARGET: two names, or two numbers from 1."
        )


def _words(name: str) -> list[str]:
    apart = re.sub(r"(?<=[a-z]{3})(?=[A-Z][a-z])", " ", normalize(name[:100]))  # sourceText
    return re.findall(r"[^\s_()\[\].:/,-]+", apart.casefold())


def _fit(name: str, side: int, languages: tuple[str, str]) -> Fit:
    words = _words(name)
    telling = [word for word in words if word not in _FILLERS]
    if not telling:  # in "source translation", the first role counts
        role = next((word for word in words if word in _ROLES[0] | _ROLES[1]), "")
        is_text = side == 0 and words == ["text"]
        return Fit.ROLE if role in _ROLES[side] or is_text else Fit.NONE
    known = language_names(languages[side], *languages)
    if " ".join(telling) in known:
        return Fit.DOUBTFUL if len(words) == 1 and words[0] in _NUMBERING else Fit.LANGUAGE
    # en-US or English (United States), but neither en_id nor "English is hard".
    language, *rest = telling
    if language not in known or not re.search(r"[_(\[-]", name):
        return Fit.NONE
    if rest[0] in known and (rest[1:] or not variant_tags(languages[side], rest)):
        rest = rest[1:]  # it is named twice, as in English (en-US)
        if not rest:
            return Fit.LANGUAGE
    if rest[-1] in _NUMBERING and rest[-1] != home_region(languages[side]):  # as in nb-NO
        return Fit.NONE
    tags, wanted = variant_tags(languages[side], rest), languages[side].lower().split("_")[1:]
    if tags and wanted:
        return Fit.EXACT if tags.issuperset(wanted) else Fit.NONE
    return Fit.VARIANT if tags else Fit.NONE
