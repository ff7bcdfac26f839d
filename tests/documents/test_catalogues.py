"""PO, XLIFF and JSON."""

import json

import pytest
from fakes import reverse, saying, translate, units

from mtkit.formats.documents.formats import open_document
from mtkit.util.errors import MtkitError

TEMPLATE = r"""# A comment
msgid ""
msgstr ""
"Language: \n"
"Content-Type: text/plain; charset=CHARSET\n"
"Plural-Forms: nplurals=INTEGER; plural=EXPRESSION;\n"

#: a.c:1   a.c:2
msgid "Old"
msgstr  "Alt"

#| msgid "Before"
msgctxt "menu"
msgid "_Open \"it\"\n"
msgstr ""

#, c-format
msgid "One file"
msgid_plural "%d files"
msgstr[0] ""
msgstr[1] ""

#~ msgid "Gone"
#~ msgstr ""
"""


def test_a_template_becomes_a_catalogue():
    changes = {
        "Language: ": "Language: de",
        "CHARSET": "UTF-8",
        "INTEGER; plural=EXPRESSION": "2; plural=(n != 1)",
        "#| msgid": "#, fuzzy\n#| msgid",
        'n"\nmsgstr ""': 'n"\nmsgstr "_OPEN \\"IT\\"\\n"',
        "#, c-format": "#, fuzzy, c-format",
        '[0] ""': '[0] "ONE FILE"',
        '[1] ""': '[1] "%d FILES"',
    }
    expected = TEMPLATE
    for old, new in changes.items():
        expected = expected.replace(old, new)
    assert translate(TEMPLATE, "a.pot") == expected


@pytest.mark.parametrize(("language", "counts"), [("ru", ["1", "2", "5"]), ("ja", ["1"])])
def test_each_plural_form_shows_the_model_a_number_of_its_own(language, counts):
    found = open_document(TEMPLATE.encode(), "a.pot", ("en", language)).units[1:]
    assert [(x.markup[0].text, x.markup[1], x.line) for x in found] == [
        (count, " files", 20) for count in counts
    ]


@pytest.mark.parametrize(
    ("flag", "source", "expected"),
    [
        ("c", "%s is 5%% of %d", "%2$d is 5%% of %1$s"),
        ("python", "%s of %d", "%s of %d"),
        ("python", "%(a)s of %(b)d", "%(b)d of %(a)s"),
        ("python-brace", "{a} and {{ {b}", "{b} and {{ {a}"),
    ],
)
def test_arguments_that_change_places_still_get_their_values(flag, source, expected):
    result = translate(f'#, {flag}-format\nmsgid "{source}"\nmsgstr ""\n', "a.po", reverse)
    assert result.endswith(f'msgstr "{expected}"\n')


def test_the_plural_rule_fits_existing_translations():
    file = 'msgid "a"\nmsgid_plural "b"\nmsgstr[0] "c"\nmsgstr[1] "d"\n'
    assert "nplurals=2;" in translate(file, "a.po", languages=("en", "ru"))


def test_a_terminals_colours_stay():
    result = translate('msgid "\\033[1mred\\033[0m\\\\033"\nmsgstr ""', "a.po")
    assert result.endswith('msgstr "\x1b[1mRED\x1b[0m\\\\033"')


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("Copy a\nfile.\n\n  -a, --all   show all", ["Copy a¶file.", "-a, --all", "show all"]),
        ("Usage: cp <file> <b>now</b>", ["Usage: cp □ ‹now›"]),
        ("E&xit, save _as or a_b", ["E·xit, save ·as or a_b"]),
        ("Hi {{name}}, $t(a) <0>is</0> 50% of %count%", ["Hi □, □ ‹is› 50% of □"]),
        ("See {n, plural, =1 {one cat} other {# cats}}.", ["one cat", "□ cats", "See □."]),
    ],
)
def test_the_units_of_a_message(message, expected):
    assert units(json.dumps({"key": message}), "a.json") == expected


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


def xliff_1(body, target=""):
    return f"<xliff version='1.2'><file source-language='en'{target}>{body}</file></xliff>"


REVIEW = 'state="needs-review-translation" state-qualifier="mt-suggestion"'


@pytest.mark.parametrize(
    ("unit", "target"),
    [
        (
            "<source>a <g id='1'>b</g> <ph id='2'>&lt;x></ph> &amp; %s</source>{}<note>n</note>",
            "A <g id='1'>B</g> <ph id='2'>&lt;x></ph> &amp; %s",
        ),
        (
            "<source>a b</source><seg-source><mrk mtype='seg'>a</mrk> b</seg-source>{}",
            "<mrk mtype='seg'>A</mrk> B",
        ),
        (
            "<source>{{N, plural, other {{<x id='n'/> cats}}}}</source>{}",
            "{N, plural, other {<x id='n'/> CATS}}",
        ),
    ],
)
@pytest.mark.parametrize("old", ["", "<target/>"])
def test_xliff_1_gets_targets_to_review(unit, target, old):
    source, expected = (
        f"<trans-unit>{unit.format(x)}</trans-unit>"
        for x in (old, f"<target {REVIEW}>{target}</target>")
    )
    assert translate(xliff_1(source), "a.xlf") == xliff_1(expected, ' target-language="de"')


def test_xliff_leaves_what_is_translated_or_locked():
    body = (
        "<trans-unit><source>done</source><target>fertig</target></trans-unit>"
        "<group translate='no'><trans-unit><source>locked</source></trans-unit></group>"
        "<trans-unit><source>copy</source><target state='new'>copy</target></trans-unit>"
        "<trans-unit><source>a <bpt id='1'>[</bpt>b<ept id='1'>]</ept></source></trans-unit>"
    )
    assert units(xliff_1(body), "a.xlf") == ["copy", "a ‹b›"]


def test_xliff_2_marks_the_segment():
    file = (
        "<x:xliff xmlns:x='u' version='2.0'{}><x:unit><x:segment state={}>\n"
        "  <x:source>a <x:pc id='1'>b</x:pc></x:source>{}\n</x:segment></x:unit></x:xliff>"
    )
    assert translate(file.format("", "'initial'", ""), "a.xlf") == file.format(
        ' trgLang="de"',
        '"translated" subState="mtkit:needs-review"',
        "\n  <x:target>A <x:pc id='1'>B</x:pc></x:target>",
    )


@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("a.po", 'msgid ""\nmsgstr "Language: {}\\n"\n'),
        ("a.xlf", xliff_1("", " target-language='{}'")),
    ],
)
def test_a_file_for_another_language_is_refused(name, file):
    assert "de_AT" in translate(file.format("de_AT"), name)
    with pytest.raises(MtkitError, match=f"{name}, line .: its target language is fr, not de"):
        translate(file.format("fr"), name)
