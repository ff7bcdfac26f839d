"""Files as people have them."""

import bz2
import csv
import gzip
import importlib
import lzma
import sys
import unicodedata
from functools import cache
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import error_of, mtkit, peak_memory, write_corpus
from writers import delimited, json_lines, parquet, po, raw_tsv, tmx, xliff, xlsx, zipped

from mtkit.formats.corpus.columns import Columns
from mtkit.formats.corpus.pairs import File, read_bilingual, read_one_file
from mtkit.store.prepared import read_meta
from mtkit.text.lines import Reading, normalize
from mtkit.util.errors import MtkitError

zstd = importlib.import_module(
    "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
)

PAIRS = [
    ('"Hello," she said; and left.', "„Hallo“, sagte sie; und ging."),
    ('A 5" disk | <b> & more', 'Eine 5"-Diskette für 3,50 €'),
    ('"An open quote', "NA"),
    ('closes here"', "007"),
]
WRITERS = {
    "raw.tsv": raw_tsv,
    "quoted.tsv": lambda pairs: delimited(pairs, delimiter="\t"),
    "all-quoted.tsv": lambda pairs: delimited(pairs, delimiter="\t", quoting=csv.QUOTE_ALL),
    "comma.csv": delimited,
    "semicolon.csv": lambda pairs: delimited(pairs, delimiter=";"),
    "flat.jsonl": json_lines,
    "nested.jsonl": lambda pairs: json_lines(pairs, nested=True),
    "a.tmx": tmx,
    "1.xliff": xliff,
    "2.xlf": lambda pairs: xliff(pairs, 2),
    "de.po": po,
    "a.xlsx": lambda pairs: xlsx([("English", "German"), *pairs]),
    "flat.parquet": parquet,
    "nested.parquet": lambda pairs: parquet(pairs, nested=True),
}
TEXT_FORMATS = [name for name in WRITERS if not name.endswith(("xlsx", "parquet"))]


def as_bytes(content):
    return content if isinstance(content, bytes) else content.encode()


@cache
def saved(name):
    return as_bytes(WRITERS[name](PAIRS))


def read(content, chosen=None, languages=("en", "de")):
    Path("file").write_bytes(as_bytes(content))
    found = read_bilingual(Path("file"), Columns(languages, chosen), Reading(languages))
    return [pair.fault or (normalize(pair.source), normalize(pair.target)) for pair in found]


def test_one_corpus_in_every_format_prepares_to_identical_arrays(demo_pairs):
    pairs = PAIRS + demo_pairs[:60]
    write_corpus("plain", pairs)
    files = {name: as_bytes(write(pairs)) for name, write in WRITERS.items()}
    for suffix, module in {"gz": gzip, "bz2": bz2, "xz": lzma, "zst": zstd}.items():
        files[f"a.tmx.{suffix}"] = module.compress(files["a.tmx"])
    sides = {f"Books.de-en.{x}": Path(f"plain.{x}").read_bytes() for x in ("en", "de")}
    files["de-en.txt.zip"] = zipped({"README": "", "Books.de-en.xml": "", **sides})
    files["memory.zip"] = zipped({"LICENSE": "", "a.tmx": files["a.tmx"]})
    for name, content in files.items():
        Path(name).write_bytes(content)
    for name in ("plain", *files):
        mtkit("prepare", name, "--langs", "en-de", "--train", name)
        assert read_meta(Path("data", name)).checksums == read_meta(Path("data/plain")).checksums


@pytest.mark.parametrize("name", TEXT_FORMATS)
@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.encode("cp1252"),
        lambda text: text.replace("\r\n", "\n").replace("\n", "\r\n"),
        lambda text: text.replace("\r\n", "\n").replace("\n", "\r"),
        lambda text: unicodedata.normalize("NFD", text),
        lambda text: "\n" + text.replace("\n", "\n\n"),
    ],
)
def test_every_way_to_save_it_reads_the_same(name, save):
    assert read(save(WRITERS[name](PAIRS))) == PAIRS


CELL = st.text(st.sampled_from("ab ü猫\"',;|\\<>&\t\n"), max_size=8).map(lambda text: f"x{text}")


@pytest.mark.parametrize("name", [name for name in WRITERS if name != "raw.tsv"])
@given(st.lists(st.tuples(CELL, CELL), min_size=1, max_size=4))
@settings(max_examples=40)
def test_any_text_survives(name, pairs):
    if name.endswith(".tsv"):  # a cell with a tab on each of its lines cannot be told from rows
        pairs = [tuple(x.replace("\t", " ") if "\n" in "".join(p) else x for x in p) for p in pairs]
    assert read(WRITERS[name](pairs)) == [tuple(map(normalize, pair)) for pair in pairs]


@given(st.lists(st.tuples(*[st.text('a "', max_size=5)] * 2), min_size=1, max_size=5))
def test_a_quote_mark_in_a_tsv_never_swallows_a_line(pairs):
    pairs = [*pairs, ('say "a"', "b")]
    assert read(raw_tsv(pairs)) == [tuple(map(normalize, p)) for p in pairs if "".join(p).strip()]


@pytest.mark.parametrize("name", WRITERS)
@given(st.integers(0, 10_000), st.integers(0, 30), st.binary(max_size=3))
@settings(max_examples=40)
def test_a_damaged_file_gives_pairs_or_a_message(name, start, length, damage):
    content = bytearray(saved(name))
    start %= len(content)
    content[start : start + length] = damage
    try:
        text = "".join(map("".join, read(bytes(content))))
    except MtkitError as error:
        text = str(error)
        assert text.startswith("file")
    assert "\0" not in text


@pytest.mark.parametrize(
    ("content", "chosen"),
    [
        ("DE;id;EN-us\nb;1;a", None),
        ("My memory, 2024\n\n,,\nid,Deutsch,English (US),note\n1,b,a,x\n,,,\n", None),
        ("sep=;\nSource;Target\na;b", None),
        ("source\tde\ten\nwiki\tb\ta", None),
        ("Source text (deu)|Target text (eng)\nb|a", None),
        ('text_en, text_de\n"a", "b"\ntext_en, text_de', None),
        ("Englisch\tGerman translation\na\tb", None),
        ("a\tb", None),
        ("Source: English,Target: German\nNr,Englisch (EN),Deutsch (DE),Status\n1,a,b,ok", None),
        ("English,German\nClient,ACME\nYear,2024\nID,Target,Source\n1,b,a", None),
        ("DE - Deutsch,English [en]\nb,a", None),
        ("English (en-US),Deutsch (Schweiz)\na,b", None),
        ("Source:,English,Target:,German\nID,Source,Target,Comment\n1,a,b,ok", None),
        ("en_id,de_id,en_len,sourceText,targetText\n1,2,3,a,b", None),
        ("source_lang,target_lang,source,target\nde,en,b,a", None),
        ('{"src_lang": "de", "tgt_lang": "en-GB", "src": "b", "tgt": "a"}', None),
        (xliff([("a", "b")]), ("source", "target")),
        ('"en"\t"de"\n"a"\t"b"', None),
        ("x,Was,Wird\n1,a,b", ("was", "WIRD")),
        ("0.9\tb\ta", ("3", "2")),
        ("score,de,en\n0.9,b,a", ("3", "2")),
        ('{"src": "a", "tgt": "b"}', None),
        ('{"q": {"x": "a", "y": "b"}}', ("x", "q.y")),
        (xlsx([["Notes"]], [["Title"], [], [None, "de", "en"], [None, "b", "a"], []]), None),
    ],
    ids=lambda _: "",
)
def test_how_columns_are_found(content, chosen):
    assert read(content, chosen) == [("a", "b")]


@pytest.mark.parametrize("above", [0, 20])
@pytest.mark.parametrize("pair", [("Source", "Quelle"), ("English", "Englisch")])
def test_a_row_of_data_is_not_taken_for_the_header(pair, above):
    pairs = [*[("a", "b")] * above, pair, ("c", "d")]
    rows = [(number, *each, "translated") for number, each in enumerate(pairs)]
    assert read(delimited(rows, ("Key", "English", "German", "Status"))) == pairs


def test_variants_of_a_language():
    content = "pt-PT,en,pt-BR\nx,a,b"
    assert read(content, languages=("en", "pt_BR")) == [("a", "b")]
    names = "Portuguese (Portugal),en,Portuguese (Brazil)\nx,a,b"
    assert read(names, languages=("eng", "pt_BR")) == [("a", "b")]
    assert read("zh-TW,en,zh-CN\nx,a,b", languages=("en", "zh_Hans")) == [("a", "b")]
    for content in ("id,source,target\n1,a,b", '{"translation": {"en": "a", "id": "b"}, "id": 1}'):
        assert read(content, languages=("en", "id")) == [("a", "b")]
    with pytest.raises(MtkitError, match="'pt-PT' and 'pt-BR' fit equally well"):
        read("pt-PT,en,pt-BR\nx,a,b", languages=("en", "pt"))


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ('en\tde\n"a"\t"b"\n"c, d"\te, f', [('"a"', '"b"'), ('"c, d"', "e, f")]),
        ('en\tde\n"a, b"\tc', [("a, b", "c")]),
        ('en\tde\n"a; b"\tc, d', [("a; b", "c, d")]),
        ('en\tde\n"a\tb\n\nc"\td', [('"a', "b"), ('c"', "d")]),
        ("a, b;c\nd, e;f", [("a, b", "c"), ("d, e", "f")]),
        (
            "en,de,note\na,b,\nc,d,\ne, f,g,",
            [("a", "b"), ("c", "d"), "4 cells, where the table has 3"],
        ),
        ("en\tde\nsay\t“AMANHÃ”".encode("cp1252"), [("say", "“AMANHÃ”")]),
        (
            tmx([("<f0>a</f0>", "b")]).replace("srclang", 'creationtool="OmegaT" srclang'),
            [("a", "b")],
        ),
        (tmx([("<x:1>a</x:1>", "b")], quote=str), [("a", "b")]),
        (tmx([("&#xD83D;&#xDE00;", "b")], quote=str), [("😀", "b")]),
        (xliff([("a", '<mrk mtype="x-sdl-deleted">old</mrk>b')], quote=str), [("a", "b")]),
        ('en\tde\n"a\tb\nc\td"\n', [('"a', "b"), ("c", 'd"')]),
        ('en\tde\na\t"b\nc"\nd\te', [("a", "b c"), ("d", "e")]),
        ("en,de\na, b,c\nd\ne,f,,", ["3 cells, where the table has 2", ("d", ""), ("e", "f")]),
        (
            xlsx([["en", "de"], [2024, 1.5], ["#N/A", "a_x000D_\nb"]], [["de", "en"], ["d", "c"]]),
            [("2024", "1.5"), ("", "a b"), ("c", "d")],
        ),
        (
            '{"en": 1.50, "de": null}\n{"en": "a"}\n{"de": "\\ud800", "en": "a\\nb"}',
            [("1.50", ""), ("", ""), ("a b", "\ufffd")],
        ),
        (tmx([("příliš", "b")], "windows-1250").encode("cp1250"), [("příliš", "b")]),
        (tmx([("für", "b")], "UTF-16"), [("für", "b")]),
        (
            xliff([("a", "b")]).replace('e="en" target-language="de', 'e="de" target-language="en'),
            [("b", "a")],
        ),
        (xliff([("a", "a")]).replace("<target>", '<target state="new">'), [("a", "")]),
        (
            xliff([("A. B.", "%")]).replace(
                "<target>%",
                '<seg-source><mrk mtype="seg" mid="1">A.</mrk> '
                '<mrk mtype="seg" mid="2">B.</mrk></seg-source>'
                '<target><mrk mtype="seg" mid="2">Y.</mrk><mrk mtype="seg" mid="1">X.</mrk>',
            ),
            [("A.", "X."), ("B.", "Y.")],
        ),
    ],
    ids=lambda _: "",
)
def test_particular_files(content, expected):
    assert read(content) == expected


@pytest.mark.parametrize(
    ("write", "markup"),
    [
        (
            tmx,
            'Press <bpt i="1">&lt;b></bpt>O<ept i="1">&lt;/b></ept>K<ph>&lt;br/></ph><hi>now</hi>',
        ),
        (tmx, "Press&nbsp;<ph>{1}<sub>note</sub></ph>OK&#x1F;<![CDATA[now]]>\x0b"),
        (
            xliff,
            'Press <g id="1">OK</g><x ctype="lb"/><bx/><mrk mtype="term">now</mrk><ex id="2"/>',
        ),
        (
            xliff,
            'Press <pc id="1">O<ph id="2"/>K</pc><cp hex="0009"/><sc id="3"/>now<ec startRef="3"/>',
        ),
    ],
)
def test_inline_tags_do_not_leak(write, markup):
    assert read(write([(markup, "b")], quote=str)) == [("Press OK now", "b")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("en,fr\na,b", "line 1: cannot find de among 'en', 'fr'"),
        ("1\ta\tb\n2\tc\td", "--columns"),
        ("l1,l2,s1,s2\nen,de,a,b\nen,de,c,d", "--columns"),
        ("text,translation,source\na,b,wiki", "'text' and 'source' fit equally well"),
        ("Prose, with commas\nor without\nand more, again", "--columns"),
        ("one column\nof text", "--columns"),
        ("en,de" + ",x" * 16_000 + "\na,b" + ",y" * 16_000, "line 1: more than 2,000 columns"),
        (xlsx([["en", "de", *[None] * 16_000, "x"]]), "line 1: more than 2,000 columns"),
        ("en,de,German\na,b,c", "'de' and 'German' fit equally well"),
        ('en,de\na,b\n"c,d\ne,f\n', "line 3: a quoted cell does not end"),
        ('en,de\n"a,b\n' + "c,d\n" * 40_000, "line 2: .* more than 131,072"),
        ('{"en": "a", "de": "b"}\n{"en": ', "line 2: not JSON"),
        ('[{"en": "a", "de": "b"}]', "jq -c"),
        ('{"en": ["a"], "de": "b"}', "line 1: en is not a string"),
        ('{"fr": "a", "de": "b"}', "among 'fr', 'de'"),
        (tmx(PAIRS).replace("de-DE", "fr"), "among 'EN-US', 'fr'"),
        (tmx(PAIRS)[:-30], "line 11: the XML is broken"),
        (tmx([("a & b", "c")], quote=str), "line 5: .*&amp;"),
        (tmx([("x" * 31_000_000, "b")]), "more than 30,000,000 characters"),
        (tmx([("<hi>" * 3000 + "</hi>" * 3000, "b")], quote=str), "line 5: .*depth"),
        (tmx([("<a:b/>" * 200 + "c & d;", "b")], quote=str), "line 5: the XML is broken"),
        (
            tmx([("&a;", "b")], quote=str).replace('SYSTEM "tmx14.dtd"', '[<!ENTITY a "aaaa">]'),
            "line 2: it declares a in a DTD",
        ),
        ('<?xml version="1.0"?><html/>', "neither TMX nor XLIFF"),
        (b"\xd0\xcf\x11\xe0 old", "Save it as .xlsx"),
        (xlsx([["en", "de"]])[:-40], "not a whole Excel workbook"),
        (parquet(PAIRS)[:-40], "not whole Parquet"),
        (zstd.compress(tmx(PAIRS).encode())[:-9], "cannot be read to its end"),
        (zstd.compress(tmx(PAIRS).encode())[:8] + bytes(range(200)), "cannot be read to its end"),
    ],
    ids=lambda _: "",
)
def test_bad_files_get_a_message_with_the_cause(content, message):
    with pytest.raises(MtkitError, match=message):
        read(content)


@pytest.mark.parametrize("name", ["quoted.tsv", "comma.csv", "flat.jsonl", "a.tmx", "2.xlf"])
def test_a_file_streams(name, monkeypatch):
    monkeypatch.setattr("mtkit.text.lines._CHUNK_BYTES", 1 << 13)
    Path(name).write_text(WRITERS[name]([("a " * 100, '"b" ' * 50)] * 4000))
    columns = Columns(("en", "de"))

    def read_through():
        assert sum(1 for _ in read_bilingual(Path(name), columns, Reading())) == 4000

    assert peak_memory(read_through) < Path(name).stat().st_size / 3


def test_a_missing_extra_is_named(monkeypatch):
    Path("a.xlsx").write_bytes(WRITERS["a.xlsx"](PAIRS))
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    assert "pip install -e '.[xlsx]'" in error_of("prepare", "a", "--langs=en-de", "--train=a.xlsx")


@pytest.mark.parametrize(
    ("language", "tag"), [("nb", "nb-NO"), ("nb_NO", "nb-NO"), ("nn", "nn_no"), ("id", "id-ID")]
)
def test_a_region_that_looks_like_a_column_of_numbers(language, tag):
    Path("memory").write_text(tmx([("a", "b")]).replace("de-DE", tag))
    (pair,) = read_bilingual(Path("memory"), Columns(("en", language)), Reading())
    assert (pair.source, pair.target) == ("a", "b")


def test_the_first_of_two_faults_in_an_encoding_is_reported():
    filler = b"en,de\na,gr\xf6\xdfer\n" + b"a,b\n" * 140_000  # into a second chunk
    with pytest.raises(MtkitError, match="line 140003: byte 0x81"):
        read(filler + b"a,\x81\n" + "a,größer\n".encode())


def test_xliff_2_keeps_its_line_breaks_beside_the_segment():
    codes = '<originalData><data id="d1">&lt;br/></data><data id="d2">{0}</data></originalData>'
    content = xliff([('O<ph id="1" dataRef="d2"/>K<ph id="2" dataRef="d1"/>now', "b")], 2, str)
    assert read(content.replace("<unit>", f"<unit>{codes}")) == [("OK now", "b")]


def test_an_audit_file_has_verdicts():
    rows = [('say "a"', "b", "kept"), ("c", "d", "")]
    Path("audit").write_text(delimited(rows, ("source", "target", "Verdict"), delimiter="\t"))
    Path("plain").write_text(delimited(PAIRS), "utf-8")
    (audit,), (plain,) = (
        read_one_file(File(Path(name), name), Columns(("en", "de")), False)
        for name in ("audit", "plain")
    )
    assert list(zip(audit.sources, audit.targets, audit.verdicts, strict=True)) == rows
    assert plain.verdicts == []
