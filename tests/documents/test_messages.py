"""What PO, XLIFF and JSON share, and JSON."""

import json
from pathlib import PurePath

import pytest
from fakes import reverse, saying, translate, units

from mtkit.formats.documents.formats import open_document
from mtkit.formats.documents.json import is_catalogue


def entry(flag, source):
    return f'#, {flag}-format\nmsgid "{source}"\nmsgstr ""\n'


@pytest.mark.parametrize(
    ("flag", "source", "expected"),
    [
        ("c", "%s is 5%% of %d", "%2$d is 5%% of %1$s"),
        ("c", "%d/%d at https://a.org/%s", "https://a.org/%3$s at %1$d/%2$d"),
        ("c", "%sfiles in %m", "%mfiles in %s"),
        ("python", "%(a)s of %(b)d", "%(b)d of %(a)s"),
        ("python-brace", "{a} and {{ {b}", "{b} and {{ {a}"),
    ],
)
def test_arguments_that_change_places_still_get_their_values(flag, source, expected):
    assert translate(entry(flag, source), "a.po", reverse).endswith(f'msgstr "{expected}"\n')


@pytest.mark.parametrize(
    ("name", "file", "source"),
    [
        ("a.po", entry("python", "%s of %d"), "%s of %d"),
        ("a.po", entry("c", "%*d of %s"), "%*d of %s"),
        ("a.po", entry("python-brace", "{} of {:d}"), "{} of {:d}"),
        ("a.json", '["%s of %d"]', "%s of %d"),
    ],
)
def test_arguments_that_can_get_no_number_keep_their_order(name, file, source):
    document = open_document(file.encode(), name, ("en", "de"))
    (unit,) = document.units
    assert unit.accepts(unit.markup)
    assert not unit.accepts(reverse(unit.markup))
    assert document.render([reverse(unit.markup)]).decode().rstrip('"]\n').endswith(source)
    assert "order of placeholders" in document.warnings[0][1]


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("Copy a\nfile.\n\n  -a, --all   show all", ["Copy a¶file.", "-a, --all", "show all"]),
        ("Usage: cp <file> <b>now</b>", ["Usage: cp □ ‹now›"]),
        ("E&xit, save _as or a_b", ["E·xit, save ·as or a_b"]),
        ("Hi {{name}}, $t(a) <0>is</0> 50% of %count%", ["Hi □, □ ‹is› 50% of □"]),
        ("Cu_t it, then see #2 of a<b", ["Cu·t it, then see #2 of a", "b"]),
        (
            "Do **not** read [the part](#a-b) or [[A:b|this]].",
            ["Do ‹not› read ‹the part› or ‹this›."],
        ),
        ("In :seconds seconds, %site goes to @:garden", ["In □ seconds, □ goes to □"]),
        ("Write to desk{'@'}example.org now", ["Write to □ now"]),
        ("Set ``a`` to ``3``, see :ref:`b <c>` and `d <http://e>`_.", ["Set □ to □, see □ and □."]),
        ("You planted %1$#@trees@ and %#@flowers@.", ["You planted □ and □."]),
        ("{0} No files|[1,*] :count files", ["No files", "□ files"]),
        ("{0} car | {0} cars", ["□ car", "□ cars"]),
        ("Mode 0%o takes %8ldK, $a or $(b) for $1,250", ["Mode 0□ takes □K, □ or $(b) for $1,250"]),
        ("Send <ID,...> to <bugs@example.org> now", ["Send □ to □ now"]),
        ("Go {% if a %}left{% else %}right{% endif %}", ["Go", "left", "right"]),
        ("Get {{PLURAL:$1|0=no|[[A|one]] cat|$1 cats}}.", ["no", "‹one› cat", "□ cats", "Get □."]),
        ("<a title='{n, select, a {b}}'>Go</a> *{n, select, a {up}} now*", ["up", "‹Go› ‹□ now›"]),
        ("See {n, plural, =1 {one cat} other {# cats}}.", ["one cat", "□ cats", "See □."]),
    ],
)
def test_the_units_of_a_message(message, expected):
    file = json.dumps({"key": message})
    assert translate(file, "a.json", lambda markup: markup, ("en", "ja")) == file
    assert units(file, "a.json") == expected


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (
            '{ "a" :{"b":["cat", 1.0, "\\u00a9"]},\n"c": "dog"}',
            '{ "a" :{"b":["CAT", 1.0, "\\u00a9"]},\n"c": "DOG"}',
        ),
        (
            '{"a": {"message": "hi $user$", "description": "no"}}',
            '{"a": {"message": "HI $user$", "description": "no"}}',
        ),
        (
            '{"@@locale": "en", "a": "hi {x}", "@a": {"description": "no"}}',
            '{"@@locale": "pl", "a": "HI {x}", "@a": {"description": "no"}}',
        ),
        (
            '{ "a_one": "cat", "a_other": "cats", "b_other": "rest"}',
            '{ "a_one": "CAT", "a_few": "CATS", "a_many": "CATS", "a_other": "CATS", '
            '"b_other": "REST"}',
        ),
        (
            '["{g, select, he {he} other {{n, plural, =1 {a} other {# b}}}}"]',
            '["{g, select, he {HE} other {{n, plural, =1 {A} few {# B} many {# B} other {# B}}}}"]',
        ),
    ],
)
def test_json_keeps_its_keys_and_gets_the_targets_plurals(source, expected):
    assert translate(source, "a.json", languages=("en", "pl")) == expected


def test_text_cannot_become_a_messages_syntax():
    assert translate('["a {b}"]', "a.arb", saying("{x} l'")) == '["(x) l’{b}"]'
    assert translate('["a %s"]', "a.json", saying("5%d ")) == '["5% d %s"]'
    assert translate('["a <b>b</b>"]', "a.json", saying("<i>")) == '["&lt;i><b>&lt;i></b>"]'
    assert "$$1" in translate('{"a": {"message": "b"}}', "a.json", saying("$1"))


def test_syntax_is_escaped_also_if_the_source_has_none():
    text = translate('["a"]', "a.json", saying("<img src=x> $t(key) @:key a|b, <5 or $5"))
    assert json.loads(text) == ["＜img src=x> ＄t(key) ＠:key a｜b, <5 or $5"]


LABELS = {"menu": {"open": "Open", "ok": "ok", "days": ["Monday"]}, "save": "Save as"}
SETTINGS = {"enabled": "true", "timezone": "Europe/Vienna", "title": "My site"}
PLACE = {"type": "Feature", "geometry": {"type": "Point", "coordinates": [16.4, 48.2]}}


@pytest.mark.parametrize(
    ("path", "content", "expected"),
    [
        *((x, LABELS, True) for x in ("app/en.json", "en-US/a.json", "i18n/a.json", "a.en.json")),
        ("app/a.json", {"a": "Try again in :n seconds", "b": "It is gone.", "c": "Open"}, True),
        ("app/a.json", {"a": {"message": "ok", "description": "A button"}}, True),
        ("app/a.arb", {"@@locale": "en", "a": "ok"}, True),
        ("app/a.json", LABELS, False),
        ("app/person.json", {"name": "Ann Lee", "city": "New York"}, False),
        ("en/people.json", {"people": [{"name": "Ann Lee"}]}, False),
        ("en/package.json", {"name": "a", "version": "1.0.0", "description": "It is a."}, False),
        *((x, SETTINGS, False) for x in ("app/config.json", "en/config.json")),
        *((x, PLACE, False) for x in ("app/vienna.json", "maps/de.json")),
        *(("en.json", x, False) for x in ({}, [], "A text.", None)),
    ],
)
def test_only_messages_are_a_catalogue(path, content, expected):
    assert is_catalogue(json.dumps(content).encode("utf-8-sig"), PurePath(path)) is expected


def test_broken_json_is_reported_only_where_a_catalogue_is_expected():
    assert is_catalogue(b'{"a": ', PurePath("locales/en.json"))
    assert not is_catalogue(b"[" * 100_000, PurePath("data/a.json"))
