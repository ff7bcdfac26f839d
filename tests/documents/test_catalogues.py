"""PO and XLIFF as documents."""

import re
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import polib
import pytest
from fakes import translate, units

from mtkit.formats.corpus.columns import Columns
from mtkit.formats.corpus.pairs import read_bilingual
from mtkit.formats.documents.formats import open_document
from mtkit.formats.documents.passages import Outcome
from mtkit.formats.documents.tags import plain
from mtkit.formats.xliff import read_xliff
from mtkit.text.lines import Reading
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


def pairs(content, languages=("en", "de")):
    Path("file").write_text(content, "utf-8")
    return [x[1:3] for x in read_bilingual(Path("file"), Columns(languages), Reading())]


def unit(source, target=None, attributes="", state=""):
    target = "" if target is None else f"<target {state}>{target}</target>"
    return xliff_1(f"<trans-unit {attributes}><source>{source}</source>{target}</trans-unit>")


def trados(*segments, has_target=True):
    """Each segment has a source, a target and the attributes of its status."""
    source, target = (
        " ".join(f'<mrk mtype="seg" mid="{i}">{x[side]}</mrk>' for i, x in enumerate(segments))
        for side in range(2)
    )
    target = f"<target>{target}</target>" * has_target
    statuses = "".join(f'<sdl:seg id="{i}" {x[2]}/>' for i, x in enumerate(segments))
    return xliff_1(
        f'<trans-unit xmlns:sdl="sdl"><source>all</source><seg-source>{source}</seg-source>{target}'
        f"<sdl:seg-defs>{statuses}</sdl:seg-defs></trans-unit>"
    )


def xliff_2(*sources, target=""):
    segments = "".join(f"<segment><source>{x}</source>{target}</segment>" for x in sources)
    return f'<xliff version="2.0" srcLang="en"><file><unit>{segments}</unit></file></xliff>'


DELETED = 'Close <mrk mtype="x-sdl-deleted">the tap</mrk><mrk mtype="x-sdl-added">it</mrk> now'
MEMOQ_DELETED = 'Close <mrk mtype="x-mq-tc" mq:tctype="del">the tap</mrk>it'


@pytest.mark.parametrize(
    ("file", "text", "state"),
    [
        (unit("a b"), "a b", "untranslated"),
        (unit("a b", " "), "a b", "untranslated"),
        (unit("a b", "a b", state="state='new'"), "a b", "untranslated"),
        (unit("a b", "a b", "mq:status='NotStarted'"), "a b", "untranslated"),
        (unit("a b", "", "m:confirmed='0' m:trans-origin='null'"), "a b", "untranslated"),
        (trados(("a b", "a b", "origin='source'")), "a b", "untranslated"),
        (trados(("a b", "", ""), has_target=False), "a b", "untranslated"),
        (xliff_2("a b", target="<target>a b</target>"), "a b", "untranslated"),
        (unit(DELETED), "Close it now", "untranslated"),
        (unit(MEMOQ_DELETED), "Close it", "untranslated"),
        (unit("a", '<mrk mtype="x-sdl-deleted">old</mrk>'), "a", "untranslated"),
        (unit("a&nbsp;b &#xD83D;&#xDE00;&#x1F;<![CDATA[c&lt]]>"), "a\xa0b 😀 c&lt", "untranslated"),
        ('msgid "caf\\303\\251 \\x41" "b"\nmsgstr ""', "café Ab", "untranslated"),
        ('#, fuzzy\nmsgid "a"\nmsgstr ""', "a", "untranslated"),
        (unit("a", attributes="translate='no'"), "a", "locked"),
        (unit("a", attributes="approved='yes'"), "a", "locked"),
        (unit("a", "", "mq:locked='locked'"), "a", "locked"),
        (unit("a", "", "m:locked='true'"), "a", "locked"),
        (trados(("a", "", "locked='true'")), "a", "locked"),
        (trados(("a", "a", "locked='true' origin='source'")), "a", "locked"),
        (trados(("a", "b", "origin='mt'")), "a", "unconfirmed"),
        (unit("a", "b", state="state='needs-translation'"), "a", "unconfirmed"),
        ('#, c-format, fuzzy\nmsgid "a"\nmsgstr "b"', "a", "unconfirmed"),
        (trados(("a", "b", "locked='true' conf='Translated'")), "a", "translated"),
        (unit("b", "b", state="state='final'"), "b", "translated"),
        ('#, fuzzy\n#~ msgid "x"\n#~ msgstr "y"\n\nmsgid "a"\nmsgstr "b"', "a", "translated"),
    ],
    ids=lambda _: "",
)
def test_prepare_and_translate_file_agree_on_text_and_state(file, text, state, caplog):
    name = "a.xlf" if file.startswith("<") else "a.po"
    to_translate = [plain(x.markup) for x in open_document(file.encode(), name, ("en", "de")).units]
    assert to_translate == [text] * (state == "untranslated")
    assert pairs(file) == {"locked": [], "translated": [(text, "b")]}.get(state, [(text, "")])
    assert ("1 fuzzy, machine-made" in caplog.text) == (state == "unconfirmed")

    # What mtkit wrote is neither learned from nor translated again.
    result = translate(file, name)
    assert (units(result, name), pairs(result)) == ([], pairs(file))
    assert ("1 fuzzy, machine-made" in caplog.text) == (state in ("unconfirmed", "untranslated"))


@pytest.mark.parametrize("has_target", [True, False])
def test_each_of_trados_segments_has_its_own_state(has_target):
    done = "fertig" * has_target
    segments = ("one", "", "locked='true'"), ("two", "", ""), ("done", done, "conf='Translated'")
    Path("a").write_text(translate(trados(*segments, has_target=has_target), "a.sdlxliff"))
    assert [(x.texts[1], x.state.name) for x in read_xliff(Path("a"), Reading())] == [
        ("", "LOCKED"),
        ("TWO", "UNCONFIRMED"),
        ("fertig", "TRANSLATED") if has_target else ("DONE", "UNCONFIRMED"),
    ]


def test_a_segment_that_the_target_lacks_is_added():
    file = trados(("a", "x", "conf='Translated'"), ("b", "?", ""))
    result = translate(file.replace(' <mrk mtype="seg" mid="1">?</mrk>', ""), "a.xlf")
    assert '>x</mrk> <mrk mtype="seg" mid="1">B</mrk></target>' in result


START, END = '<sm id="m" translate="no"/>', '<em startRef="m"/>'


@pytest.mark.parametrize(
    ("sources", "expected"),
    [
        ([f"a {START}x &amp; y{END} b"], [f"A {START}x &amp; y{END} B"]),
        ([f"a {START}x.", "y.", f"z{END} b"], [f"A {START}x.", "y.", f"z{END} B"]),
        ([f"<pc>a {START}x</pc> y{END} b"], [f"<pc>A {START}x</pc> y{END} B"]),
        (
            ['a <mrk translate="no">x <pc>y</pc></mrk> b'],
            ['A <mrk translate="no">x <pc>y</pc></mrk> B'],
        ),
        ([f'a <sm id="m" type="term"/>b{END}'], [f'A <sm id="m" type="term"/>B{END}']),
    ],
)
def test_marked_text_is_not_translated(sources, expected):
    assert re.findall("<target>(.*?)</target>", translate(xliff_2(*sources), "a.xlf")) == expected


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (
            "Click [START_LINK]here[CLOSE_LINK] or [START_LINK_1]there[CLOSE_LINK].",
            ["Click ‹here› or ‹there›."],
        ),
        ("Hi [INTERPOLATION], [START_TAG_STRONG]go[CLOSE_TAG_STRONG] on", ["Hi □, ‹go› on"]),
        (
            "Two: [START_LIST_ITEM]a[CLOSE_LIST_ITEM][START_LIST_ITEM]b[CLOSE_LIST_ITEM]",
            ["Two:", "a", "b"],
        ),
        ("One[LINE_BREAK]Two", ["One", "Two"]),
    ],
)
def test_angulars_tags_are_pairs(source, expected):
    assert units(unit(re.sub(r"\[(\w+)]", r'<x id="\1"/>', source)), "a.xlf") == expected


def test_codes_that_hold_html_tags_are_pairs():
    source = "Go <ph>&lt;b></ph>on<ph>&lt;/b></ph> to <x equiv-text='&lt;img>'/> now"
    assert units(unit(source), "a.xlf") == ["Go ‹on› to □ now"]


def test_a_broken_declaration_is_refused():
    with pytest.raises(MtkitError, match="line 1: the XML is broken"):
        units('<?xml version="1.0>' + unit("a"), "a.xlf")


def test_a_variable_named_like_a_break_is_a_word():
    source = 'Open <x id="INTERPOLATION" equiv-text="{{ tab.name }}"/> Now'
    assert units(unit(source), "a.xlf") == ["Open □ Now"]


def test_an_xliff_file_in_the_source_language_is_translated_from_its_targets():
    body = (
        "<trans-unit approved={}><source>a.key</source><target {}>{}</target></trans-unit>"
        "<trans-unit translate='no'><source>b.key</source><target>name</target></trans-unit>"
    )
    file = xliff_1(body.format("'yes'", "xml:lang='en'", "a <g>b</g>"), " target-language='en'")
    expected = body.format('"no"', f'xml:lang="de" {REVIEW}', "A <g>B</g>")
    assert translate(file, "a.xlf") == xliff_1(expected, ' target-language="de"')
    with pytest.raises(MtkitError, match="its target language is en, not de"):
        translate(file.replace("source-language='en'", "source-language='de'"), "a.xlf")


def test_a_po_file_in_the_source_language_is_translated_from_its_targets():
    file = (
        'msgid ""\nmsgstr "Language: en\\nPlural-Forms: nplurals=2; plural=n != 1;\\n"\n\n'
        'msgid "a.key"\nmsgstr "hello"\n\nmsgid "no key"\nmsgstr ""\n\n'
        'msgid "b"\nmsgid_plural "c"\nmsgstr[0] "cat"\nmsgstr[1] "cats"\n'
    )
    result = polib.pofile(translate(file, "a.po", languages=("en", "pl")))
    assert result.metadata["Language"] == "pl"
    assert [(x.msgid, x.msgstr or list(x.msgstr_plural.values()), x.fuzzy) for x in result] == [
        ("a.key", "HELLO", True),
        ("no key", "NO KEY", True),
        ("b", ["CAT", "CATS", "CATS"], True),
    ]


@pytest.mark.skipif(not shutil.which("msgfmt"), reason="needs gettext's msgfmt")
@pytest.mark.parametrize(
    "string",
    [r"caf\303\251 \xc3\xa4 ok", r"\x1b[1mred\33[0m", r"a\a\b\f\v\1z", r"a \\101 \101 \x41" '" "1'],
)
def test_gettext_reads_the_same_escapes(string):
    result = translate(f'msgid "{string}"\nmsgstr ""\n', "a.po", lambda markup: markup)
    Path("a.po").write_text(result, "utf-8")
    subprocess.run(["msgfmt", "--use-fuzzy", "-o", "a.mo", "a.po"], check=True)
    (entry,) = polib.mofile("a.mo")
    assert entry.msgstr == entry.msgid


def noted(file, name, match, warnings=("number: 5 <is>\nlost.",)):
    document = open_document(file.encode(), name, ("en", "de"), redo_fuzzy=True)
    entry = ('an "old"\none', "ein <alter>", "a&b.tmx") if match else ()
    for index in range(len(document.units)):
        document.accept(index, Outcome(["neu"], warnings, 0.5, match, entry))
    return document.write().decode()


def test_po_has_its_warnings_as_comments_and_a_near_match_as_its_previous_source():
    file = '# Mine\n#: a.c:1\n#, c-format\nmsgid "a new one"\nmsgstr ""\n'
    (entry,) = polib.pofile(result := noted(file, "a.po", 80))
    notes = ["mtkit: 80% match in a&b.tmx", "mtkit: number: 5 <is> lost.", "Mine"]
    assert (entry.tcomment.split("\n"), entry.previous_msgid) == (notes, 'an "old" one')
    (entry,) = polib.pofile(noted(result, "a.po", 0, ()))
    assert (entry.tcomment, entry.previous_msgid) == ("Mine", None)
    assert entry.flags == ["fuzzy", "c-format"]


@pytest.mark.parametrize(
    ("match", "qualifier", "status"),
    [
        (100, "exact-match", {"origin": "tm", "percent": "100"}),
        (99, "fuzzy-match", {"origin": "tm", "percent": "99"}),
        (80, "mt-suggestion", {"origin": "mt"}),
    ],
)
def test_xliff_1_has_notes_and_the_origin_of_a_match(match, qualifier, status):
    file = trados(("a", "b", "origin='tm' percent='70'"))
    (result,) = ElementTree.fromstring(noted(file, "a.xlf", match)).iter("trans-unit")
    *_, target, note, other, statuses = result
    assert target.get("state-qualifier") == qualifier
    assert (note.tag, note.get("from"), note.text) == ("note", "mtkit", "number: 5 <is> lost.")
    assert other.attrib == {"origin": "a&b.tmx", "match-quality": str(match), "mid": "0"}
    assert (other.tag, other.findtext("target")) == ("alt-trans", "ein <alter>")
    assert statuses[0].attrib == {"id": "0", "conf": "Draft", **status}


@pytest.mark.parametrize("notes", ["", "<notes><note>Mine</note></notes>"])
def test_xliff_2_has_its_matches_and_notes_before_its_segments(notes):
    file = xliff_2("a").replace("<unit>", f"<unit>{notes}")
    result = noted(noted(file, "a.xlf", 80), "a.xlf", 80)
    (match,), written, segment = ElementTree.fromstring(result).find(".//unit")
    assert match.tag == "{urn:oasis:names:tc:xliff:matches:2.0}match"
    assert (match.get("similarity"), match.get("ref")) == ("80", f"#{segment.get('id')}")
    assert [x.text for x in written] == ["number: 5 <is> lost."] + ["Mine"] * bool(notes)
    assert ("<notes" in noted(result, "a.xlf", 0, ())) == bool(notes)


def test_only_confirmed_translations_are_a_documents_memory():
    body = (
        "<trans-unit><source>a <ph id='1'>{}</ph></source><target><ph id='1'>{}</ph> b</target>"
        "</trans-unit><trans-unit><source>c</source><target state='needs-l10n'>d</target>"
        "</trans-unit>"
    )
    document = open_document(xliff_1(body).encode(), "a.xlf", ("en", "de"))
    assert document.confirmed == [('a <x id="1"/>', '<x id="1"/> b')]
