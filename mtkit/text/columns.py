"""Which of a file's names (headers, JSON keys, xml:lang) mean the source and the target."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from mtkit.errors import MtkitError
from mtkit.text.languages import language_names
from mtkit.text.lines import normalize

_ROLES = (
    {"source", "src", "original", "input"},
    {"target", "tgt", "trg", "translation", "translated", "output", "reference"},
)
_FILLERS = {"text", "sentence", "sentences", "segment", "string", "term", *_ROLES[0], *_ROLES[1]}
_EXACT, _LANGUAGE, _ROLE = 3, 2, 1  # how well a name fits; 0 is not at all


@dataclass(frozen=True)
class Columns:
    languages: tuple[str, str]
    chosen: tuple[str, str] | None = None  # by the user: names, or numbers from 1

    @property
    def numbers(self) -> tuple[int, int] | None:
        """From 0, if the user chose by number."""
        if self.chosen and all(re.fullmatch(r"[1-9][0-9]{0,5}", name) for name in self.chosen):
            return int(self.chosen[0]) - 1, int(self.chosen[1]) - 1
        return None

    def find(self, names: Sequence[str], where: str) -> tuple[int, int] | None:
        """The places of source and target among `names`, if both are there."""
        fits = [[self.fit(name, side) for name in names] for side in range(2)]
        if not all(map(any, fits)):
            return None
        best = [[i for i, fit in enumerate(own) if fit == max(own)] for own in fits]
        for places in best:
            if len(places) > 1:
                rivals = " and ".join(repr(names[place]) for place in places)
                raise MtkitError(
                    f"{where}: {rivals} fit equally well. Choose with --columns SOURCE,TARGET."
                )
        return None if best[0] == best[1] else (best[0][0], best[1][0])

    def fit(self, name: str, side: int) -> int:
        name = normalize(name[:100]).casefold()
        if self.chosen and not self.numbers:
            return _EXACT * (name == normalize(self.chosen[side]).casefold())
        words = re.findall(r"[^\s_()\[\].:/,-]+", name)
        telling = [word for word in words if word not in _FILLERS]
        if not telling:  # in "source translation", the first role counts
            role = next((word for word in words if word in _ROLES[0] | _ROLES[1]), "")
            return _ROLE * (role in _ROLES[side])
        _, *wanted = self.languages[side].lower().split("_")
        known = language_names(self.languages[side], *self.languages)
        if " ".join(telling) in known:
            return _LANGUAGE
        # en-US or English (United States), but not a sentence that starts with "English".
        language, *variant = telling
        if language in known and re.search(
            rf"{re.escape(language)}([_-]\w{{2,4}}\b| ?[(\[])", name
        ):
            if wanted and variant == wanted:
                return _EXACT
            is_another = wanted and len(variant[0]) == len(wanted[-1]) and wanted[-1] not in variant
            return 0 if is_another else _LANGUAGE
        return 0

    def not_found(self, where: str, names: Sequence[str]) -> MtkitError:
        wanted = " and ".join(self.chosen or self.languages)
        shown = ", ".join(repr(name[:30]) for name in names[:12]) or "nothing"
        return MtkitError(
            f"{where}: cannot find {wanted} among {shown}. Correct --langs, or choose with "
            "--columns SOURCE,TARGET: two names, or two numbers from 1."
        )
