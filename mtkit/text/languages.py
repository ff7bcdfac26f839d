"""Language codes and names, and language identification."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

PARSING = ("words", "trees")  # what a parser has in place of languages
COMPRESSED_SUFFIXES = (".gz", ".bz2", ".xz", ".zst")
_CODE = r"[A-Za-z]{2,3}(?:_[A-Za-z0-9]{2,8})*"
_FILE_TYPES = "txt ref hyp out tok raw tsv csv sgm src tgt trg po pot mo tmx xlf"
# Other spellings of a language or a script. pob is OPUS's own, and latin is gettext's.
_SYNONYMS = {"no": "nb", "tl": "fil", "iw": "he", "pob": "pt_BR", "hang": "Kore", "latin": "Latn"}
_WESTERN = (
    "af br ca da de en es eu fi fo fr ga gd gl id is it la lb ms nb nl nn no oc pt sq sv sw tl"
)


def split_pair(pair: str) -> tuple[str, str]:
    if pair == "-".join(PARSING):
        return PARSING
    match = re.fullmatch(f"({_CODE})-({_CODE})", pair)
    if not match or match[1].lower() == match[2].lower():
        raise ValueError(f"{pair!r} is not two different language codes, as in en-de or en-pt_BR.")
    return match[1], match[2]


@lru_cache(1024)
def base_language(code: str) -> str:
    """Give a code's bare language: `pt` for `pt_BR`, `PT-br` or `por`."""
    base = re.split("[-_]", code)[0].lower()
    return _aliases().get(base, base).partition("_")[0] if len(base) == 3 else base


@cache
def _aliases() -> dict[str, str]:
    from babel.core import get_global  # slow to import

    return dict(get_global("language_aliases"))


class Subtags(NamedTuple):
    """The parts of a language's code. All but the language may be empty."""

    language: str
    script: str = ""
    region: str = ""
    variant: str = ""

    def __str__(self) -> str:
        return "-".join(filter(None, self))

    @property
    def likely_script(self) -> str:
        """The stated script, or else the usual one, if CLDR knows the language."""
        from babel.core import get_global

        likely = get_global("likely_subtags")
        full = likely.get(f"{self.language}_{self.region}") or likely.get(self.language, "_")
        return self.script or str(full.split("_")[1])


@lru_cache(4096)
def subtags(code: str) -> Subtags:
    """Take apart a code such as deu_Latn, pt-BR, sr@latin or ca_valencia."""
    from babel import Locale

    parts = (_SYNONYMS.get(part.lower(), part) for part in re.split("[-_@.]", code))
    first, *rest = "_".join(parts).split("_")
    script = next((tag.title() for tag in rest if tag.title() in Locale("en").scripts), "")
    region = next((tag.upper() for tag in rest if re.fullmatch(r"[A-Za-z]{2}|\d{3}", tag)), "")
    variant = "-".join(tag for tag in rest if tag.title() != script and tag.upper() != region)
    return Subtags(base_language(first), script, region, variant)


def language_tag(code: str) -> str:
    """Give the usual BCP 47 tag: de for deu_Latn, zh-Hant for zho_Hant, pt-BR for pob."""
    parts = subtags(code)
    shorter = parts._replace(script="")
    return str(shorter if shorter.likely_script == parts.script else parts)


def is_same_script(one: str, other: str) -> bool:
    return len({subtags(one).likely_script, subtags(other).likely_script} - {""}) < 2


def closest_language(code: str, known: Iterable[str]) -> str | None:
    """Find the one of `known` that means `code`: deu_Latn for de, zho_Hant for zh_TW."""
    known = list(known)
    if code in known:
        return code
    wanted = subtags(code)
    known = [each for each in known if is_same_script(each, code)]
    fits = [each for each in known if subtags(each).language == wanted.language]
    if not fits:
        members = [x for x in known if _macrolanguage(subtags(x).language) == wanted.language]
        return members[0] if len(members) == 1 else None

    def distance(each: str) -> tuple[int, bool, bool, bool]:
        """Among equals, a code that states its script is the one that a model was trained with."""
        from langcodes import tag_distance

        other = subtags(each)
        by_cldr = tag_distance(str(Subtags(*wanted[:3])), str(Subtags(*other[:3])))
        is_alike = (other.region, other.variant) == (wanted.region, wanted.variant)
        return by_cldr, not is_alike, bool(other.region or other.variant), not other.script

    return min(fits, key=distance) if fits[1:] else fits[0]


@cache
def _macrolanguage(language: str) -> str | None:
    """Give ps for pbt, Southern Pashto. A language with a locale of its own stands for no other."""
    from babel import localedata
    from langcodes.data_dicts import MACROLANGUAGES

    macrolanguage = MACROLANGUAGES.get(language)
    return macrolanguage if macrolanguage and not localedata.exists(language) else None


@cache
def language_groups() -> frozenset[str]:
    """List the codes that stand for several languages, such as zle for the East Slavic ones."""
    from langcodes.registry_parser import parse_registry

    return frozenset(x["Subtag"] for x in parse_registry() if x.get("Scope") == "collection")


def english_name(code: str) -> str:
    from babel import Locale

    return str(Locale("en").languages.get(base_language(code), code))


def is_language_name(text: str) -> bool:
    """Whether a text names a language, as fr and French do."""
    from babel import Locale

    names = Locale("en").languages
    return (len(text) == 2 and text.lower() in names) or text.title() in names.values()


def variant_tags(code: str, words: Sequence[str]) -> set[str]:
    """Give the script and region that lower-case words name: cn and hans, for zh and "china"."""
    from babel.core import get_global

    by_name = _variants(base_language(code))
    joined = by_name.get(" ".join(words))
    named = [joined] if joined else [by_name[word] for word in words if word in by_name]
    if not joined and len(named) < len(words):
        return set()
    likely, base = get_global("likely_subtags"), base_language(code)
    full = likely.get(f"{base}_{named[-1]}") or likely.get(base, "")
    implied = [] if any(len(tag) == 4 for tag in named) else full.split("_")[1:2]
    return {tag.lower() for tag in (*named, *implied)}


def home_region(code: str) -> str:
    """Give the region where a language is most spoken, in lower case: no, for nb."""
    from babel.core import get_global

    return str(get_global("likely_subtags").get(base_language(code), "")).split("_")[-1].lower()


@cache
def _variants(language: str) -> dict[str, str]:
    """Map the tags of regions and scripts, and their names in English and `language`, to tags."""
    from babel import Locale, localedata

    names = {"UK": "GB"}
    for locale in map(Locale, filter(localedata.exists, (language, "en"))):
        for tag, name in (*locale.territories.items(), *locale.scripts.items()):
            names |= {name: tag, tag: tag}
    return {name.lower(): tag for name, tag in names.items()}


def fits_windows_1252(code: str) -> bool:
    return base_language(code) in _WESTERN.split()


@cache
def language_names(code: str, *spoken: str) -> frozenset[str]:
    """List what people call a language, in lower case: de, deu, ger, german, deutsch.

    Its name is given in English, in itself, and in each of the languages `spoken`.
    """
    from babel import Locale, UnknownLocaleError

    base = base_language(code)
    names = {base, *(alias for alias, meant in _aliases().items() if meant == base)}
    for speaker in {"en", base, *map(base_language, spoken)}:
        with suppress(UnknownLocaleError, ValueError, KeyError):
            names.add(Locale.parse(speaker).languages[base].lower())
    return frozenset(names)


def space_of(code: str) -> str:
    """Give what stands between two words or sentences."""
    return "" if base_language(code) in ("zh", "ja") else " "


def language_of_file(path: Path) -> str | None:
    """Give `de` for test.de, test.de.gz or test.de.txt. A pair, as in test.en-de, gives None."""
    for suffix in reversed(path.suffixes):
        code = suffix[1:]
        if suffix not in COMPRESSED_SUFFIXES and code.lower() not in _FILE_TYPES.split():
            is_code = re.fullmatch(_CODE, code.replace("-", "_"))
            is_pair = re.fullmatch("[a-z]{2,3}-[a-z]{2,3}", code)
            return base_language(code) if is_code and not is_pair else None
    return None


@cache
def known_as(language: str) -> str | None:
    """Give the language identifier's code for a language, if it has one."""
    return min(language_names(language) & set(_identifier().labels), default=None)


def odds(text: str, code: str) -> float:
    """Divide a language's probability by the likeliest one's. A short text is never far from 1."""
    ranked = _identifier().rank(text)
    return float(dict(ranked)[code] / ranked[0][1])


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier  # takes a second, and 100 MB

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)


def identify(text: str) -> dict[str, float]:
    """Give each language's probability, the likeliest first."""
    return {code: float(probability) for code, probability in _identifier().rank(text)}


def likeliest_language(text: str, among: Iterable[str]) -> str | None:
    """Choose the text's language among these, or else a close relative of it."""
    codes = {known_as(each): each for each in among}
    return next((codes[code] for code, _ in _identifier().rank(text) if code in codes), None)
