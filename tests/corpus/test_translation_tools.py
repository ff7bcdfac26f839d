"""What translation tools and WMT export, and which of their targets are translations."""

from pathlib import Path

import polib
import pytest
from support import mtkit, write_corpus
from writers import tmx, xliff, zipped

from mtkit.formats.corpus.columns import Columns, MissingLanguagesError
from mtkit.formats.corpus.pairs import read_bilingual, read_translations
from mtkit.text.lines import Reading, normalize
from mtkit.util.errors import MtkitError


def read(content, languages=("en", "de")):
    Path("file").write_bytes(content if isinstance(content, bytes) else content.encode())
    found = read_bilingual(Path("file"), Columns(languages), Reading(languages))
    return [(normalize(pair.source), normalize(pair.target)) for pair in found]


def xliff_1(source="a", target="b", unit="", state="", extra="", header=""):
    return (
        f'<xliff version="1.2"><file source-language="en" target-language="de">{header}<body>\n'
        f"<trans-unit {unit}><source>{source}</source><target {state}>{target}</target>{extra}"
        "</trans-unit></body></file></xliff>"
    )


def xliff_2(state="", target="b", match=""):
    matches = f"<mtc:matches><mtc:match {match}><target>b</target></mtc:match></mtc:matches>"
    return (
        f'<xliff version="2.0" srcLang="en" trgLang="de"><file>\n<unit>{matches}<segment {state}>'
        f"<source>a</source><target>{target}</target></segment></unit></file></xliff>"
    )


def trados(status="", source="a", target="b", code=""):
    source, target = (f'<mrk mtype="seg" mid="1">{text}</mrk>' for text in (source, target))
    extra = f'<seg-source>{source}</seg-source><sdl:seg-defs><sdl:seg id="1" {status}/>'
    header = f'<header><tag-defs><tag id="7">{code}</tag></tag-defs></header>'
    return xliff_1(target=target, extra=f"{extra}</sdl:seg-defs>", header=header)


def catalogue(entries, header="Language: de"):
    return f'# A comment\nmsgid ""\nmsgstr "{header}\\n"\n\n{entries}\n'


CHANGED = (
    'Schließen Sie <mrk mtype="x-mq-tc" mq:tctype="del">den Hahn</mrk>'
    '<mrk mtype="x-mq-tc" mq:tctype="ins">das Ventil</mrk>.'
)
WMT = """<?xml version='1.0' encoding='utf-8'?>
<dataset id="mine"><collection id="general">
<doc id="1"><src lang="en"><p><seg id="1">A &amp; B.</seg><seg id="2">C.</seg></p></src>
<ref lang="de" translator="A"><p><seg id="2">Z.</seg><seg id="1">X &amp; Y.</seg></p></ref>
<ref lang="de" translator="B"><p><seg id="1">no</seg><seg id="2">no</seg></p></ref>
<hyp lang="de" system="S"><p><seg id="1">no</seg><seg id="2">no</seg></p></hyp></doc>
<doc id="2" testsuite="t"><src lang="en"><seg id="1">no</seg></src>
<ref lang="de"><seg id="1">no</seg></ref></doc>
<doc id="3"><src lang="en"><seg id="1">no</seg></src><ref lang="cs"><seg id="1">ne</seg></ref></doc>
</collection></dataset>"""
ENTRIES = """#: main.c:3
msgctxt "menu"
msgid "Open "
"\\"it\\""
msgstr "Öffne\u2028„es“\\n"

#, fuzzy, c-format
msgid "Close"
msgstr "Öffnen"

msgid "New"
msgstr ""

msgid "One file"
msgid_plural "%d files"
msgstr[0] "Eine Datei"
msgstr[1] "%d Dateien"

#~ msgid "Old"
#~ msgstr "Alt"
"""


@pytest.mark.parametrize(
    ("name", "content", "sources", "targets"),
    [
        (
            "export.mqxlz",
            zipped({"document.mqxliff": xliff_1("Close it.", CHANGED), "skeleton.xml": "<a/>"}),
            "Close it.",
            "Schließen Sie das Ventil.",
        ),
        ("test.en-de.xml", WMT, "A & B.\nC.", "X & Y.\nZ."),
        (
            "de.po",
            catalogue(ENTRIES),
            'Open "it"\nOne file\n%d files',
            "Öffne „es“\nEine Datei\n%d Dateien",
        ),
    ],
    ids=["memoq", "wmt", "po"],
)
def test_prepare_reads_it(name, content, sources, targets, demo_pairs):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    train = write_corpus("train", demo_pairs[:60])
    err = mtkit("prepare", "t", "--langs=en-de", "--train", train, "--test", name).err
    assert Path("data/t/test.en").read_text("utf-8") == f"{sources}\n"
    assert Path("data/t/test.de").read_text("utf-8") == f"{targets}\n"
    assert ("1 fuzzy, machine-made or rejected target, first at line 12" in err) == (".po" in name)


@pytest.mark.parametrize(
    "content",
    [
        xliff_1(state='state="needs-review-translation"'),
        xliff_1(state='state="needs-translation"'),
        xliff_1(state='state-qualifier="fuzzy-match"'),
        xliff_1(state='state="new" state-qualifier="mt-suggestion"'),
        xliff_1(state='state-qualifier="leveraged-mt"', unit='approved="no"'),
        xliff_1(unit='mq:status="MachineTranslated"'),
        xliff_1(unit='mq:status="PreTranslated" mq:percent="85"'),
        xliff_1(unit='mq:status="AssembledFromFragments"'),
        xliff_1(unit='mq:status="Rejected"'),
        xliff_1(unit='m:confirmed="0" m:trans-origin="mt"'),
        trados('conf="Draft" origin="nmt"'),
        trados('origin="tm" percent="99"'),
        trados('conf="RejectedTranslation" origin="interactive"'),
        xliff_2('state="translated" subState="tool:mt"'),
        xliff_2('state="translated" subState="mtkit:needs-review"'),
        xliff_2(match='type="mt"'),
        xliff_2('state="initial"', match='similarity="75.5"'),
    ],
    ids=lambda _: "",
)
def test_a_suggestion_is_no_translation(content, caplog):
    assert read(content) == [("a", "")]
    assert "1 fuzzy, machine-made or rejected target, first at line 2" in caplog.text


@pytest.mark.parametrize(
    "content",
    [
        xliff_1(state='state="new"'),
        xliff_1(state='state="translated" state-qualifier="fuzzy-match"'),
        xliff_1(state='state="needs-review-translation"', unit='approved="yes"'),
        xliff_1(state='state-qualifier="exact-match"'),
        xliff_1(unit='mq:status="ManuallyConfirmed" mq:percent="85"'),
        xliff_1(unit='mq:status="PreTranslated" mq:percent="101"'),
        xliff_1(unit='m:confirmed="1" m:trans-origin="mt"'),
        trados('conf="Translated" origin="mt"'),
        trados('conf="Draft" origin="interactive"'),
        trados('conf="Draft" origin="tm" percent="100"'),
        xliff_2(),
        xliff_2('state="final" subState="tool:mt"'),
        xliff_2('state="translated"', match='type="mt"'),
    ],
    ids=lambda _: "",
)
def test_a_confirmed_or_plain_target_is_one(content, caplog):
    assert read(content) == [("a", "b")]
    assert not caplog.text


def test_a_copy_of_the_source_counts_only_once_work_has_started():
    assert read(xliff_2(target="a")) == [("a", "")]
    assert read(xliff_1(target="a", unit='mq:status="NotStarted"')) == [("a", "")]
    assert read(trados('origin="source"', target="a")) == [("a", "")]
    assert read(xliff_2('state="final"', target="a")) == [("a", "a")]


@pytest.mark.parametrize(
    ("code", "text"),
    [
        ('<ph name="br">&lt;br&gt;</ph>', "x y"),
        ('<ph name="nonbreakhyphen">&lt;nonbreakhyphen/&gt;</ph>', "x-y"),
        ("<ph>&amp;nbsp;</ph>", "x y"),
        ("<ph>&amp;amp;</ph>", "x&y"),
        ('<ph name="bookmark">&lt;a/&gt;</ph>', "xy"),
    ],
)
def test_trados_says_in_its_header_what_a_code_is(code, text):
    assert read(trados(source='x<x id="7"/>y<x id="8"/>', code=code)) == [(text, "b")]


@pytest.mark.parametrize(
    ("code", "text"),
    [
        *((code, "HO") for code in (r"\nosupersub ", r"{\tx720 ", r"\pard\plain", r"\b0\ulnone")),
        *((code, "H O") for code in (r"\n", r"\r\n", r"\t", r"\tab ", r"\line ", r"{\par}", r"\~")),
    ],
)
@pytest.mark.parametrize("write", [tmx, xliff])
def test_only_a_code_for_a_break_splits_a_word(write, code, text):
    assert read(write([(f"H<ph>{code}</ph>O", "b")], quote=str)) == [(text, "b")]


def test_either_direction():
    assert read(WMT, ("de", "en")) == [("X & Y.", "A & B."), ("Z.", "C.")]
    content = catalogue('msgid "a"\nmsgstr "b"', "Language: de_DE@euro")
    assert read(content, ("de", "en")) == [("b", "a")]


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("0", [("many", "0")]),
        ("n==0 ? 0 : n==1 ? 1 : n==2 ? 2 : 3", [("one", "1"), ("many", "3")]),
        ("EXPRESSION", [("one", "0"), ("many", "1")]),
    ],
)
def test_plural_forms_follow_the_header(formula, expected):
    entry = 'msgid "one"\nmsgid_plural "many"' + "".join(f'\nmsgstr[{i}] "{i}"' for i in range(4))
    assert read(catalogue(entry, f"Plural-Forms: nplurals=4; plural={formula};")) == expected


def test_a_catalogue_may_declare_its_encoding():
    content = catalogue('msgid "a"\nmsgstr "příliš"', "Content-Type: text/plain; charset=latin2")
    assert read(content.encode("latin2"), ("en", "cs")) == [("a", "příliš")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (catalogue('msgid "a"\nmsgstr "b"', "Language: fr"), "cannot find de among 'en', 'fr'"),
        (catalogue('msgid "a"\nmsgstr "cut sho'), "file, line 6: this is not valid PO"),
        (catalogue('msgid "a"\nmsgtsr "b"'), "file, line 6: this is not valid PO"),
        (catalogue('msgid "a"\nmsgstr "b"\n\n# c\nmsgstr "d"'), "line 9: this is not valid PO"),
        (catalogue('msgid "\\374"\nmsgstr "b"'), "line 5: its escapes spell no text"),
        (WMT.replace('ref lang="de"', 'ref lang="fr"'), "cannot find de among 'en', 'fr', 'cs'"),
        (zipped({"document.mqxliff": xliff_1()}), "If it is an archive, unpack it"),
    ],
    ids=lambda _: "",
)
def test_bad_files_get_a_message_with_the_cause(content, message):
    with pytest.raises(MtkitError, match=message):
        read(content)


def test_a_compiled_catalogue_gives_the_same_pairs():
    header = "Language: de\\nContent-Type: text/plain; charset=UTF-8"
    compiled = polib.pofile(catalogue(ENTRIES.replace("\u2028", " "), header)).to_binary()
    expected = [pair for pair in read(catalogue(ENTRIES)) if pair[1]]
    assert sorted(read(compiled)) == sorted(expected)
    assert sorted(read(compiled, ("de", "en"))) == sorted(pair[::-1] for pair in expected)
    with pytest.raises(MissingLanguagesError, match="cannot find fr"):
        read(compiled, ("en", "fr"))
    with pytest.raises(MtkitError, match="not a whole MO file"):
        read(compiled[:40])


def test_translations_for_scoring_keep_their_order_and_need_no_confirmation():
    def translations(content, language=None):
        Path("file").write_text(content, "utf-8")
        return read_translations(Path("file"), language)

    assert translations(catalogue(ENTRIES))[1:3] == [("Close", "Öffnen"), ("New", "")]
    assert translations(trados('origin="mt"')) == translations(tmx([("a", "b")])) == [("a", "b")]
    three = tmx([("a", "b")]).replace("<note>", '<tuv xml:lang="fr"><seg>c</seg></tuv><note>')
    assert translations(three, "de") == [("a", "b")]
    with pytest.raises(MtkitError, match="has EN-US, fr, de-DE"):
        translations(three)
    assert translations("a\tb\n") is None
