"""Tell whether a translation has kept something of a near match that its own source lacks."""

import re
from collections import Counter

from mtkit.memory.index import Entry
from mtkit.text.languages import base_language
from mtkit.text.numbers import NUMBER, Languages

_WORD = re.compile(r"[^\W\d_]+")
_NEGATIONS = {
    "ar": "لا لم لن ليس غير بدون",
    "cs": r"ne\w* bez nikdy žádn\w+",
    "da": "ikke ingen intet aldrig uden",
    "de": r"nichts? kein\w* nie niemals niemand\w* ohne weder",
    "en": r"no not non never none nothing nobody neither nor without cannot unless \w+n['’]t",
    "es": r"no ni nunca jamás nada nadie ning[uú]n\w* sin tampoco",
    "fi": "ei en et emme ette eivät älä älkää ilman",
    "fr": r"ne n(?=['’]) non pas jamais aucun\w* rien ni sans",
    "it": r"no non né mai nessun\w* niente senza",
    "nl": "niet geen nooit niets niemand zonder",
    "pl": r"nie bez nigdy żad\w+",
    "pt": r"não nem nunca nada ninguém nenhum\w* sem",
    "ro": r"nu nici\w* fără",
    "ru": "не нет ни без нельзя никогда",
    "sv": "inte ej ingen inget inga aldrig utan",
    "uk": "не ні немає без ніколи",
}
_PATTERNS = {code: rf"\b(?:{'|'.join(words.split())})\b" for code, words in _NEGATIONS.items()}
_PATTERNS |= {"ja": "(?:ない|なかっ|ません|[ず不無非未])", "zh": "[不没沒无無未非别別勿]"}


def doubtful_negation(
    source: str, translation: str, entry: Entry, languages: Languages
) -> set[str]:
    """Describe how a translation negates, if its source does so otherwise than the entry's."""
    own, old = (_negated(text, languages[0]) for text in (source, entry.source))
    if own == old:
        return set()
    if len(own) == len(old) or base_language(languages[1]) not in _PATTERNS:
        return {translation}  # to count them would tell nothing
    return {f"{len(_negated(translation, languages[1]))} negations"}


def _negated(text: str, language: str) -> list[str]:
    """List the first letters after each negation."""
    negation = _PATTERNS.get(base_language(language), "(?!)")
    return re.findall(rf"{negation}(?=\W*(\w?\w?))", text.lower())


def stale_numbers(source: str, translation: str, entry: Entry) -> set[str]:
    """Find the entry's numbers that a translation has more often than its source has."""
    own, written = _numbers(source), _numbers(translation)
    old = {*_numbers(entry.source), *_numbers(entry.target)}
    return {number for number in old if written.count(number) > own.count(number)}


def doubtful_words(source: str, translation: str, entry: Entry) -> set[str]:
    """Find the entry's own words that a translation has, and the source's new names that it lacks.

    Either may be right, since two languages share words and some names are translated.
    """
    own, old, written = _words(source), _words(entry.source), _words(translation)
    names = {word.lower() for word in _WORD.findall(source) if not word.islower()}
    return {word for word in ((old - own) & written) | (names - old - written) if len(word) > 2}


def doubtful_changes(source: str, translation: str, entry: Entry) -> set[str]:
    """Tell whether the source's changes have left no trace, or a phrase now stands twice."""
    own, old, written, target = map(_stems, (source, entry.source, translation, entry.target))
    doubts = _repeats(translation) - _repeats(entry.target) if not _repeats(source) else set()
    if (own - old and written <= target) or (old - own and target <= written):
        doubts.add(translation)
    return doubts


def _stems(text: str) -> set[str]:
    return {word[:5] for word in _words(text) if len(word) > 3}


def _repeats(text: str) -> set[str]:
    words = _WORD.findall(text.lower())
    phrases = Counter(map(" ".join, zip(words, words[1:], words[2:], strict=False)))
    return {phrase for phrase, count in phrases.items() if count > 1}


def _words(text: str) -> set[str]:
    return set(_WORD.findall(text.lower()))


def _numbers(text: str) -> list[str]:
    return [re.sub(r"\D", "", number) for number in NUMBER.findall(text)]
