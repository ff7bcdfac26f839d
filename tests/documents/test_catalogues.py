"""PO and XLIFF as documents."""

import pytest
from fakes import translate, units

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
        (count, " files", 18) for count in counts
    ]


def test_the_plural_rule_fits_existing_translations():
    file = 'msgid "a"\nmsgid_plural "b"\nmsgstr[0] "c"\nmsgstr[1] "d"\n'
    assert "nplurals=2;" in translate(file, "a.po", languages=("en", "ru"))


def test_a_terminals_colours_stay():
    result = translate('msgid "\\033[1mred\\033[0m\\\\033"\nmsgstr ""', "a.po")
    assert result.endswith('msgstr "\\033[1mRED\\033[0m\\\\033"')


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
            "<source>a b</source><seg-source><mrk mtype='seg'>a</mrk> </seg-source>{}",
            '<mrk mtype="seg">A</mrk> ',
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
