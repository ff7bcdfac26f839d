"""What holds for every format."""

import codecs
import io
import json
import re
import shutil
import subprocess
import sys
import unicodedata
import zipfile
from xml.etree import ElementTree

import lxml.html
import polib
import pysubs2
import pytest
from fakes import docx, reverse, saying, translate, upper
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from support import ROOT

from mtkit.formats.documents.formats import format_of, looks_like_document, open_document
from mtkit.util.errors import MtkitError

SYNTAX = [
    *"<>&*_[]()#|`~\\\"'{}%$!-+=:.\n\0 aü1\ud800\uffff",
    *["<b>", "</p>", "&amp;", "1. ", "-->", "]]>", "<!--", "{\\an8}", "%s", "](x)", "[r]", "```"],
]
TEXTS = st.lists(st.sampled_from(SYNTAX), min_size=1, max_size=8).map("".join)
TIMING = "00:00:01.000 --> 00:00:02.000"


def visible(text):
    return re.sub("[\0- \ud800\uffff]", "", text)


def read(root):
    return sorted(x.tag for x in root.iter()), visible("".join(root.itertext()))


def read_html(text):
    return read(lxml.html.fragment_fromstring(text, create_parent="div"))


def read_markdown(text):
    return read_html(MarkdownIt().enable(["table", "strikethrough"]).render(text))


def read_xml(text):
    return read(ElementTree.fromstring(f"<r>{text}</r>"))


def read_target(text):
    return read(ElementTree.fromstring(text).find(".//target"))


# Each @ is a string that the translator replaces.
FILES = [
    ("html", "<p>@<b>@</b><br>@</p>", read_html),
    ("xml-fragment", "@<b>@</b><x/>@", read_xml),
    ("markdown", "@\n\n[r]: /u", read_markdown),
    ("markdown", "# @\n\n@\n===\n> - @  \n>   @", read_markdown),
    ("markdown", "@ *@* @ [@](u) @ `1` @ **@**", read_markdown),
    ("markdown", "|@| @ |\n|-|-|\n@ | @", read_markdown),
    ("vtt", f"WEBVTT\n\n{TIMING}\n@ <i>@</i> @", lambda x: read_html(x.split(TIMING)[1])),
]


@pytest.mark.parametrize(("format", "file", "reader"), FILES)
@settings(max_examples=60)
@given(text=TEXTS.filter(visible))
def test_any_text_stays_text(format, file, reader, text):
    text = text.replace("{\\", "{ ").replace(":", "") or "a" if format == "vtt" else text
    source = file.replace("@", "x")
    result = translate(source, "x", lambda x: saying(text)(reverse(x)), format=format)
    tags, before = reader(source)
    assert reader(result)[0] == tags
    assert sorted(reader(result)[1]) == sorted(before.replace("x", visible(text)))


@given(TEXTS.filter(visible))
def test_any_text_stays_text_in_an_attribute_and_in_word(text):
    image = lxml.html.fromstring(translate("<img alt=x>", "a.html", saying(text)))
    assert [(key, visible(x)) for key, x in image.items()] == [("alt", visible(text))]
    document = open_document(docx("<w:p><w:r><w:t>x</w:t></w:r></w:p>"), "a.docx", ("en", "de"))
    xml = zipfile.ZipFile(io.BytesIO(document.render([[text]]))).read("word/document.xml")
    assert read(ElementTree.fromstring(xml)) == (["{w}p", "{w}r", "{w}root", "{w}t"], visible(text))


@settings(max_examples=60)
@given(TEXTS.filter(visible))
def test_any_text_stays_text_in_a_message(text):
    xliff = "<xliff><file><trans-unit><source>x</source></trans-unit></file></xliff>"
    found = [
        json.loads(translate('["x"]', "a.json", saying(text)))[0],
        polib.pofile(translate('msgid "x"\nmsgstr ""', "a.po", saying(text)))[0].msgstr,
        read_target(translate(xliff, "a.xlf", saying(text)))[1],
    ]
    found = {visible(unicodedata.normalize("NFKC", each)) for each in found}  # syntax is defused
    assert found == {visible(text).replace("{", "(").replace("}", ")")}


@given(TEXTS.filter(visible))
def test_no_text_adds_a_cue_or_a_style_to_srt(text):
    result = translate(f"1\n{TIMING}\nx\ny\n\n2\n{TIMING}\nz\n", "a.srt", saying(f"a {text} a a"))
    assert len(pysubs2.SSAFile.from_string(result, "srt")) == result.count("-->") == 2
    assert not re.search(r"</?[a-z]|\{\\|\n\n\D", result)


@pytest.mark.skipif(not shutil.which("msgfmt"), reason="needs gettext's msgfmt")
@settings(max_examples=30)
@given(TEXTS)
def test_no_text_fails_msgfmt(text):
    sources = {
        "c": "a %s b\\nc %5.2f%%",
        "python": "a %(x)s b %(y)d\\n",
        "python-brace": "a {x} {{b}}",
        "php": "a %s b %d",
        "java": "a {0} it''s",
        "qt": "a %1 b",
        "sh": "a $x b",
    }
    entries = (f'#, {x}-format\nmsgid "{sources[x]}"\nmsgstr ""\n' for x in sources)
    result = translate("\n".join(entries), "a.po", lambda x: saying(text)(reverse(x)))
    command = ["msgfmt", "-c", "--use-fuzzy", "-"]
    checked = subprocess.run(command, input=result, capture_output=True, encoding="utf-8")
    assert checked.returncode == 0, checked.stderr


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_line_ends_and_a_byte_order_mark_stay(encoding):
    document = open_document("ä\r\n\r\n- b\r\n".encode(encoding), "a.md", ("de", "en"))
    assert [unit.line for unit in document.units] == [1, 3]
    result = document.render([upper(unit.markup) for unit in document.units])
    assert result == codecs.BOM_UTF8 + "Ä\r\n\r\n- B\r\n".encode()


def test_an_empty_translation_leaves_the_source():
    assert translate("- item", "a.md", saying(" ")) == "- item"


def zip_bomb():
    content = bytearray(docx("<w:p/>"))
    size = content.rindex(b"PK\x01\x02") + 24
    content[size : size + 4] = (10**9).to_bytes(4, "little")
    return bytes(content)


WIDE_RUN = f"<w:p><w:r><w:rPr>{' ' * 10**6}</w:rPr>{'<w:br/>' * 99}</w:r></w:p>"
REFUSED = [
    ("a.html", "\n" + "<div>" * 100_000, ", line 2: more than 256 nested elements"),
    ("a.html", "<p>a\n<!-- b", ", line 2: a tag, comment or script is never closed"),
    ("a.html", b"<p>\n\x81\x8d", ", line 2: byte 0x81 does not fit"),
    ("a.md", "> " * 100_000 + "a", ", line 1: more than 50 levels"),
    ("a.md", "".join("  " * i + "- a\n" for i in range(51)), ", line 51: more than 50 levels"),
    ("a.md", "[" * 200_001, ", line 1: more than 200,000 characters"),
    ("a.md", "[" * 99_999, ", line 1: more than 50 nested brackets"),
    ("a.md", "a" + "\0" * 3 + "b" * 99, ": it has zero bytes"),
    ("a.json", "[" * 100_000, ", line 1: more than 50 nested values"),
    ("a.json", '{"a":\n"b",}', ", line 2: the JSON is broken"),
    ("a.json", json.dumps("{n, select, a {" * 999), ", line 1: more than 50 nested choices"),
    ("a.json", json.dumps("<b>" * 999 + "a" + "</b>" * 999), ", line 1: more than 256 nested"),
    ("a.json", '"{n, plural, one {a}"', ", line 1: a message's plural or select is broken"),
    ("a.xlf", '<!DOCTYPE x [<!ENTITY a "b">]><xliff/>', ", line 1: it declares a in a DTD"),
    ("a.xlf", "<xliff>\n<file>", ", line 2: the XML is broken"),
    ("a.xlf", "<tmx/>", ", line 1: its root is <tmx>"),
    ("a.po", 'msgid "a"\nmsgstr "b', ", line 2: this is not valid PO"),
    ("a.po", 'msgid "a"\nnonsense', ", line 2: this is not valid PO"),
    ("a.po", 'msgid "a"\n\nmsgid "b"\nmsgstr ""', ", line 3: this is not valid PO"),
    ("a.srt", "Just text", ": it has no timings"),
    ("a.srt", "1\n00:00:01,000 --> 00", ", line 2: this timing cannot be read"),
    ("a.vtt", TIMING, ", line 1: it does not start with WEBVTT"),
    ("a.docx", docx("<w:p/>")[:-30], ": it is damaged"),
    ("a.docx", zip_bomb(), ": more than 300,000,000 bytes unpacked"),
    (
        "a.docx",
        docx("<w:p>" * 300 + "</w:p>" * 300),
        " (word/document.xml), line 1: more than 256 nested",
    ),
    ("a.docx", docx(WIDE_RUN), " (word/document.xml): more than 60,000,000 characters"),
    ("a.rtf", "a", " has no suffix of a known format"),
]


@pytest.mark.parametrize(("name", "content", "message"), REFUSED, ids=[x[2] for x in REFUSED])
def test_a_damaged_or_outsized_file_is_refused(name, content, message):
    with pytest.raises(MtkitError, match=re.escape(name + message)):
        open_document(content.encode() if isinstance(content, str) else content, name, ("en", "de"))


def test_a_huge_file_is_refused():
    with pytest.raises(MtkitError, match="more than 30,000,000 bytes"):
        open_document(bytes(30_000_001), "a.srt", ("en", "de"))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("<!DOCTYPE html>", "html"),
        ("<?xml version='1.0'?>\n<xliff>", "xliff"),
        ('# c\nmsgid ""\nmsgstr ""', "po"),
        (f"1\n{TIMING}\nHi", "srt"),
        ("WEBVTT", "vtt"),
        ('{\n  "a": "b"', "json"),
        ("# Title\n\nText", "markdown"),
        ("<b>Use</b> the <html> tag.\n<p>Hi</p>", None),
        ("{name} is # 1\n1\n2", None),
    ],
)
def test_a_document_is_known_by_its_first_lines(text, expected):
    assert looks_like_document("stdin", text.split("\n")) == expected


def test_a_document_is_known_by_its_name_without_a_library():
    assert (format_of("dir/A.POT"), format_of("po"), format_of("a.en")) == ("po", None, None)
    code = "import sys, mtkit.formats.documents.formats as f\n"
    code += "print(f.looks_like_document('a.md', []))\n"
    code += "print({'babel', 'markdown_it', 'polib', 'pysubs2', 'regex'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT) == b"markdown\nset()\n"
