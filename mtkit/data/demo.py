"""The demo corpus: English and German generated from a small grammar.

Word-for-word translation fails on it. German articles and adjectives agree in gender, number and
case; the verb comes second in a main clause and last after "weil"; a participle or infinitive
ends its clause; and time comes before place.
"""

import random
from dataclasses import dataclass
from pathlib import Path

SPLITS = {"train": 20_000, "valid": 200, "test": 500}

# English singular and plural, gender, German singular and plural
_BEINGS = [
    ("man", "men", "m", "Mann", "Männer"),
    ("teacher", "teachers", "m", "Lehrer", "Lehrer"),
    ("dog", "dogs", "m", "Hund", "Hunde"),
    ("king", "kings", "m", "König", "Könige"),
    ("woman", "women", "f", "Frau", "Frauen"),
    ("cat", "cats", "f", "Katze", "Katzen"),
    ("sister", "sisters", "f", "Schwester", "Schwestern"),
    ("child", "children", "n", "Kind", "Kinder"),
    ("girl", "girls", "n", "Mädchen", "Mädchen"),
    ("horse", "horses", "n", "Pferd", "Pferde"),
]
_THINGS = [
    ("ball", "balls", "m", "Ball", "Bälle"),
    ("letter", "letters", "m", "Brief", "Briefe"),
    ("key", "keys", "m", "Schlüssel", "Schlüssel"),
    ("flower", "flowers", "f", "Blume", "Blumen"),
    ("bag", "bags", "f", "Tasche", "Taschen"),
    ("book", "books", "n", "Buch", "Bücher"),
    ("picture", "pictures", "n", "Bild", "Bilder"),
]
_PLACES = [
    ("garden", "gardens", "m", "Garten", "Gärten"),
    ("forest", "forests", "m", "Wald", "Wälder"),
    ("city", "cities", "f", "Stadt", "Städte"),
    ("kitchen", "kitchens", "f", "Küche", "Küchen"),
    ("house", "houses", "n", "Haus", "Häuser"),
    ("village", "villages", "n", "Dorf", "Dörfer"),
]
_ADJECTIVES = [
    ("small", "klein"),
    ("big", "groß"),
    ("old", "alt"),
    ("beautiful", "schön"),
    ("quiet", "ruhig"),
    ("strange", "seltsam"),
]
# Plain form, third person and participle in English, then in German; the object's case
_VERBS = [
    ("see", "sees", "seen", "sehen", "sieht", "gesehen", "acc"),
    ("find", "finds", "found", "finden", "findet", "gefunden", "acc"),
    ("paint", "paints", "painted", "malen", "malt", "gemalt", "acc"),
    ("carry", "carries", "carried", "tragen", "trägt", "getragen", "acc"),
    ("hide", "hides", "hidden", "verstecken", "versteckt", "versteckt", "acc"),
    ("help", "helps", "helped", "helfen", "hilft", "geholfen", "dat"),
    ("thank", "thanks", "thanked", "danken", "dankt", "gedankt", "dat"),
]
# English singular and plural, German singular and plural
_AUXILIARIES = [
    ("has", "have", "hat", "haben"),
    ("can", "can", "kann", "können"),
    ("must", "must", "muss", "müssen"),
    ("wants to", "want to", "will", "wollen"),
]
_TIMES = [("today", "heute"), ("at night", "nachts"), ("on Monday", "am Montag")]
_CONJUNCTIONS = [("because", "weil"), ("although", "obwohl"), ("if", "wenn")]

# By case, for masculine, feminine, neuter and plural: article and the adjective's ending
_DEFINITE = {
    "nom": ["der e", "die e", "das e", "die en"],
    "acc": ["den en", "die e", "das e", "die en"],
    "dat": ["dem en", "der en", "dem en", "den en"],
}
_INDEFINITE = {
    "nom": ["ein er", "eine e", "ein es"],
    "acc": ["einen en", "eine e", "ein es"],
    "dat": ["einem en", "einer en", "einem en"],
}


def write_demo_corpus(folder: Path, seed: int) -> None:
    """Write train, valid and test. No sentence occurs twice among them."""
    rng = random.Random(seed)
    seen: set[str] = set()
    for split, size in SPLITS.items():
        pairs: list[tuple[str, str]] = []
        while len(pairs) < size:
            english, german = _sentence(rng)
            if english not in seen:
                seen.add(english)
                pairs.append((english, german))
        for language, lines in zip(("en", "de"), zip(*pairs, strict=True), strict=True):
            (folder / f"{split}.{language}").write_bytes(("\n".join(lines) + "\n").encode())


@dataclass(frozen=True)
class _Phrase:
    en: str = ""
    de: str = ""
    plural: bool = False


def _sentence(rng: random.Random) -> tuple[str, str]:
    if rng.random() < 0.3:
        english, german = rng.choice(_CONJUNCTIONS)
        main, dependent = _clause(rng, "plain", brief=True), _clause(rng, "dependent", brief=True)
        whole = _Phrase(
            f"{main.en} {english} {dependent.en}", f"{main.de}, {german} {dependent.de}"
        )
    else:
        whole = _clause(rng, rng.choice(["plain", "plain", "time first"]), brief=False)
    return f"{whole.en[0].upper()}{whole.en[1:]}.", f"{whole.de[0].upper()}{whole.de[1:]}."


def _clause(rng: random.Random, order: str, brief: bool) -> _Phrase:
    en_plain, en_third, en_participle, de_plain, de_third, de_participle, case = rng.choice(_VERBS)
    subject = _noun_phrase(rng, _BEINGS, "nom")
    thing = _noun_phrase(rng, _BEINGS if case == "dat" else _BEINGS + _THINGS, case)
    finite = _Phrase(en_plain, de_plain) if subject.plural else _Phrase(en_third, de_third)
    rest = time = place = _Phrase()
    if rng.random() < 0.5:
        auxiliary = rng.choice(_AUXILIARIES)
        finite = _Phrase(auxiliary[subject.plural], auxiliary[2 + subject.plural])
        is_perfect = auxiliary[0] == "has"
        rest = _Phrase(en_participle, de_participle) if is_perfect else _Phrase(en_plain, de_plain)
    if order == "time first" or (not brief and rng.random() < 0.4):
        time = _Phrase(*rng.choice(_TIMES))
    if not brief and rng.random() < 0.4:
        where = _noun_phrase(rng, _PLACES, "dat")
        place = _Phrase(f"in {where.en}", f"in {where.de}".replace("in dem", "im"))

    english = [subject, finite, rest, thing, place]
    english.insert(0 if order == "time first" else len(english), time)
    german = {
        "plain": [subject, finite, time, place, thing, rest],
        "time first": [time, finite, subject, place, thing, rest],
        "dependent": [subject, time, place, thing, rest, finite],
    }[order]
    return _Phrase(
        " ".join(part.en for part in english if part.en),
        " ".join(part.de for part in german if part.de),
    )


def _noun_phrase(
    rng: random.Random, nouns: list[tuple[str, str, str, str, str]], case: str
) -> _Phrase:
    en_singular, en_plural, gender, de_singular, de_plural = rng.choice(nouns)
    plural = rng.random() < 0.3
    definite = plural or rng.random() < 0.5
    english, german = (en_plural, de_plural) if plural else (en_singular, de_singular)
    if plural and case == "dat" and not german.endswith("n"):
        german += "n"
    forms = (_DEFINITE if definite else _INDEFINITE)[case]
    article, ending = forms[3 if plural else "mfn".index(gender)].split()
    if rng.random() < 0.4:
        en_adjective, de_adjective = rng.choice(_ADJECTIVES)
        english, german = f"{en_adjective} {english}", f"{de_adjective}{ending} {german}"
    en_article = "the" if definite else "an" if english[0] in "aeiou" else "a"
    return _Phrase(f"{en_article} {english}", f"{article} {german}", plural)
