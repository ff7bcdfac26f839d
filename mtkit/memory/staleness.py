"""Tell whether a translation has kept something of a near match that its own source lacks."""

import re
from collections import Counter

from mtkit.memory.index import Entry
from mtkit.memory.tokens import WORD, words_of
from mtkit.text.languages import base_language
from mtkit.text.numbers import NUMBER, Languages

_SHORT_TEXT = 5  # words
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


def traces(source: str, translation: str, entry: Entry, languages: Languages) -> set[str]:
    """Name all in a translation that may have come from the entry, and not from its source.

    Most such things may be right too, so the caller compares with the bare model's translation.
    """
    checks = (_old_numbers, _old_words, _missing_names, _repeats, _ignored_change)
    found = {trace for check in checks for trace in check(source, translation, entry)}
    return found | _negation(source, translation, entry, languages)


def _old_numbers(source: str, translation: str, entry: Entry) -> set[str]:
    own, written, old = (
        Counter(re.sub(r"\D", "", number) for number in NUMBER.findall(text))
        for text in (source, translation, f"{entry.source}; {entry.target}")
    )
    return {f"number {number}" for number in old & (written - own)}


def _old_words(source: str, translation: str, entry: Entry) -> set[str]:
    old = {*words_of(entry.source)}.difference(words_of(source)).intersection(words_of(translation))
    return {f"has {word}" for word in old if len(word) > 2}


def _missing_names(source: str, translation: str, entry: Entry) -> set[str]:
    """A first word counts only if the entry's was copied, since any word has a capital there."""
    old = words_of(entry.source)
    words = WORD.findall(source)[not set(old[:1]).intersection(words_of(entry.target)) :]
    names = {word.lower() for word in words if not word.islower()}
    return {f"lacks {name}" for name in names.difference(old, words_of(translation))}


def _repeats(source: str, translation: str, entry: Entry) -> set[str]:
    own, written, target = (
        Counter(zip(words, words[1:], words[2:], strict=False))
        for words in map(words_of, (source, translation, entry.target))
    )
    most = max(own.values(), default=1)
    return {f"repeats {x}" for x, count in written.items() if count > max(most, target[x])}


def _ignored_change(source: str, translation: str, entry: Entry) -> set[str]:
    """A new word needs one that the entry's target lacks, and an old one must take one along."""
    # An ending or a short word may change nothing in a long sentence.
    shortest = 4 if len(words_of(source)) > _SHORT_TEXT else 1
    own, old = (
        {word[:4] for word in words_of(text) if len(word) >= shortest}
        for text in (source, entry.source)
    )
    written, target = Counter(words_of(translation)), Counter(words_of(entry.target))
    is_ignored = (own - old and written <= target) or (old - own and target <= written)
    return {translation} if is_ignored else set()


def _negation(source: str, translation: str, entry: Entry, languages: Languages) -> set[str]:
    """Tell how often a translation negates, if its source does so otherwise than the entry's."""
    shared = {*words_of(source)} & {*words_of(entry.source)}
    own, old = (
        [
            sum(x in shared for x in words_of(part))
            for part in _between_negations(text, languages[0])
        ]
        for text in (source, entry.source)
    )
    if own[:-1] == old[:-1]:
        return set()
    if len(own) == len(old) or base_language(languages[1]) not in _PATTERNS:
        return {translation}  # to count them would tell nothing
    return {f"negates {len(_between_negations(translation, languages[1])) - 1} times"}


def _between_negations(text: str, language: str) -> list[str]:
    return re.split(_PATTERNS.get(base_language(language), "(?!)"), text.lower())
