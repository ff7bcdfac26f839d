from decimal import Decimal

import pytest
from babel.numbers import format_decimal
from hypothesis import given
from hypothesis import strategies as st

from mtkit.text.numbers import changed_numbers, number_edits


def edited(source, translation, languages=("en", "de")):
    for start, end, new in reversed(number_edits(source, translation, languages)):
        translation = translation[:start] + new + translation[end:]
    return translation


@pytest.mark.parametrize(
    ("source", "translation", "expected"),
    [
        ("It costs $1,250.50.", "Es kostet $1,250,50.", "Es kostet $1.250,50."),
        ("It costs $1,250.", "Es kostet $1,250.", "Es kostet $1.250."),
        ("Take 2.5 mg or 1.250 l.", "2.5 mg oder 1.250 l", "2,5 mg oder 1,250 l"),
        ("About 3.5 hours, 4.5%", "Etwa 3.5 Stunden, 4.5 %", "Etwa 3,5 Stunden, 4,5 %"),
        ("Of 1.25 million, 12.5% left.", "1.25 Millionen, 12.5%", "1,25 Millionen, 12,5%"),
        ("It is 0.125 or 10,000.", "0.125 oder 10 000", "0,125 oder 10.000"),
        # A version or a label stays, also if the model has changed it.
        ("Python 3.10 supports it.", "Python 3,10 kann es.", "Python 3.10 kann es."),
        ("See section 4.2 in v1.5.", "Abschnitt 4,2 in v1,5", "Abschnitt 4.2 in v1.5"),
        # Where it may be either, the model chooses.
        ("It rose to 3.5 at 5.30 pm.", "3,5 um 5.30 Uhr", "3,5 um 5.30 Uhr"),
        ("Go to 0.9 or 1,2,3 in 2013.", "0.9 oder 1,2,3 in 2013", "0.9 oder 1,2,3 in 2013"),
        ("It has 1,250 or 1.250 kg.", "1.250 oder 1,250 kg", "1.250 oder 1,250 kg"),
    ],
)
def test_a_number_is_written_the_german_way(source, translation, expected):
    assert edited(source, translation) == expected
    assert changed_numbers(source, expected, ("en", "de")) == []


LANGUAGES = st.sampled_from(["en", "de", "fr", "es", "pt_PT", "ru", "hi", "ja", "pl"])


@given(st.integers(1, 10**12), st.integers(0, 3), LANGUAGES, LANGUAGES)
def test_a_copied_amount_becomes_what_babel_writes(digits, places, source, target):
    value = Decimal(digits).scaleb(-places)
    old, new = (f"{format_decimal(value, locale=x)} kg" for x in (source, target))
    assert edited(old, old, (source, target)) == new
    assert changed_numbers(old, new, (source, target)) == []


@pytest.mark.parametrize(
    ("language", "source", "translation", "changed"),
    [
        ("de", "Come at 5 p.m.", "Komm um 17 Uhr.", []),
        ("de", "From 9:00 to 5:30 pm", "Von 9 bis 17.30 Uhr", []),
        ("de", "the 3rd of 40, or 100", "der dritte von vierzig, oder hundert", []),
        ("de", "1 dog in the 1990s", "Ein Hund in den 90er Jahren", []),
        ("de", "in 2013-14, on 12/31/2015", "2013-2014, am 31.12.2015", []),
        ("de", "1.5 million or $2 billion", "1.500.000 oder 2 Mrd. $", []),
        ("fr", "the 20th century, 21 days", "le XXe siècle, vingt et un jours", []),
        ("ja", "1.5 million people", "150万人", []),
        ("ar", "in 2013", "في ٢٠١٣", []),
        ("gn", "3 dogs", "mbohapy jagua", []),
        ("de", "Take 5 tablets.", "Nehmen Sie Tabletten.", ["5"]),
        ("de", "Take 5 tablets.", "Nehmen Sie vier Tabletten.", ["5"]),
        ("de", "Take 5 mg.", "Nehmen Sie 17 mg.", ["5"]),
        ("de", "Take 1 mg.", "Nehmen Sie 2 mg.", ["1"]),
        ("de", "It makes 8.", "Es macht es.", ["8"]),
        ("de", "on 13 March 2013", "am 13. März", ["2013"]),
        ("de", "$1,250 or $1,250.50", "$1,250 oder $1,250,50", ["1,250", "1,250.50"]),
        ("de", "1.5 mg", "15 mg", ["1.5"]),
        ("de", "2 billion", "2 Billionen", ["2"]),
    ],
)
def test_numbers_are_compared_by_value(language, source, translation, changed):
    assert changed_numbers(source, translation, ("en", language)) == changed


def test_an_unknown_language_or_endless_digits_change_nothing():
    assert edited("1,250 kg", "1,250 kg", ("en", "xx")) == "1,250 kg"
    assert changed_numbers("1,250 kg", "1,250 kg", ("en", "xx")) == []
    assert changed_numbers("9" * 5000, "9" * 5000, ("en", "de")) == []
