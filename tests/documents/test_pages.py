"""HTML, the server's fragments, Markdown and plain text."""

import pytest
from fakes import reverse, saying, translate, units, upper

from mtkit.formats.documents.formats import open_document

PAGE = """<!DOCTYPE html>
<html lang=en><head><meta charset="utf-8"><title>My page</title>
<meta name=description content='A "page"'><style>p > a { color: red }</style>
<script>if (a<b) alert("<p>Hi")</script></head>
<body><p CLASS=x>Press <b>the <a href="/?a=1&b=2" title=Help>red</a></b> <code>a &lt; b</code>.
<p translate=no>Acme <span translate=yes>rocks</span><p>Tom &amp; <span lang=fr>Jean</span>
<pre>keep  this</pre><img src=a.png alt="A cat"><div>&copy; 2020</div></body></html>
"""


def test_a_page_changes_only_in_its_text_and_language():
    changes = {
        "lang=en": 'lang="de"',
        "My page": "MY PAGE",
        "'A \"page\"'": '"A &quot;PAGE&quot;"',
        "Press <b>the": "PRESS <b>THE",
        "Help>red": '"HELP">RED',
        "rocks": "ROCKS",
        "Tom": "TOM",
        "A cat": "A CAT",
    }
    expected = PAGE
    for old, new in changes.items():
        expected = expected.replace(old, new)
    assert translate(PAGE, "a.html") == expected


@pytest.mark.parametrize(
    ("html", "expected"),
    [
        ("<li> <a href=x><b>Home</b></a> </li>", ["Home"]),
        ("<a href=x>Home</a> | <a href=y>About us</a>", ["Home", "About us"]),
        ("A <b>big</b> <kbd>Esc</kbd> key<!-- c -->.", ["A ‹big› □ key·."]),
        ("One long<br>line<br>Another", ["One long¶line", "Another"]),
        ("<b>One <div>two</div> three</b>", ["One", "two", "three"]),
        ("<b>One <i>two</b> three</i>", ["One", "two", "three"]),
        ("<textarea placeholder=Name>Text</textarea>", ["Name"]),
        ("<input type=submit value=Send><input value=Joe>", ["Send"]),
        ("<p class='a notranslate' title=No>No</p><![if x]>AT&T", ["AT&T"]),
        ("Do <b><a href=x>read it</a></b> now", ["Do ‹‹read it›› now"]),
        ("Built<sup><a href=#n>1</a></sup> by us", ["Built‹‹1›› by us"]),
        ("Since <my-time>May</my-time>, click <button>OK</button>.", ["Since ‹May›, click ‹OK›."]),
        ("<span>Do </span><a>this</a><span> now</span>", ["‹Do ›‹this›‹ now›"]),
        ("<my-tab>One</my-tab> <my-tab>Two</my-tab>", ["One", "Two"]),
        ("<span class=a>Report</span><!-- --><span class=b>new</span>", ["Report", "new"]),
        ("<b>Price:</b><span>Free</span><span>3 left</span>", ["Price:", "Free", "3 left"]),
        ("The report<span class=badge>New</span>", ["The report", "New"]),
        ("<b>W</b><i>elcome</i>", ["‹W›‹elcome›"]),
        ("<span>trans</span><span>lation</span>", ["‹trans›‹lation›"]),
        ("It is un<b>real</b>, H<sub>2</sub>O", ["It is un‹real›, H‹2›O"]),
        ("<a><i class=material-icons>home</i>Start</a><mat-icon>search</mat-icon>", ["Start"]),
        ("<span class=icon-label>Start page</span>", ["Start page"]),
        ("<td>$1,250.50<td>12<td>3.10.2", ["$1,250.50"]),
        ("<p>a" * 300 + "<div>" * 250 + "deep", ["a"] * 300 + ["deep"]),
    ],
)
def test_the_units_of_html(html, expected):
    assert units(html, "x", format="html-fragment") == expected


def test_a_form_sends_the_same_values():
    page = '<select><option> Dark\n"red" <option value=b>Blue<option>12</select>'
    assert translate(page, "a.html") == (
        '<select><option value="Dark &quot;red&quot;"> DARK "RED" '
        "<option value=b>BLUE<option>12</select>"
    )


def test_plain_text_keeps_its_layout():
    text = "a list\nof items\n\n  A sentence that is long enough to be wrapped\n  goes on.\tEnd\n"
    assert units(text, "a.txt") == [
        "a list",
        "of items",
        "A sentence that is long enough to be wrapped¶goes on.",
        "End",
    ]
    assert translate(text, "a.txt") == text.upper()


def test_a_page_says_how_to_read_the_new_text():
    result = translate("<html><head></head>Hi</html>", "a.html", saying("أهلا"), ("en", "ar"))
    assert result == '<html lang="ar" dir="rtl"><head><meta charset="utf-8"/></head>أهلا</html>'


def test_a_declared_encoding_is_read_and_becomes_utf8():
    page = '<meta charset="koi8-r"><p>привет'.encode("koi8-r")
    document = open_document(page, "a.html", ("ru", "uk"))
    result = document.render([upper(unit.markup) for unit in document.units])
    assert result.decode() == '<meta charset="UTF-8"><p>ПРИВЕТ'


def test_an_xml_fragment_keeps_each_tag_as_it_is_spelt():
    text = "Open <x id='0'></x> in <app>My App</app> &amp; <g>wait</g>"
    options = {"format": "xml-fragment", "ignore_tags": ["app"]}
    assert units(text, "x", **options) == ["Open □ in □ & ‹wait›"]
    expected = "<g>wait</g> &amp; <app>My App</app> in <x id='0'></x>Open"
    assert translate(text, "x", reverse, **options) == expected


def test_xml_with_no_words_between_elements_is_structure():
    text = '<?xml version="1.0"?><d><t>Tïtle</t> <p><![CDATA[a < b]]></p></d>'
    expected = '<?xml version="1.0"?><d><t>TÏTLE</t> <p>A &lt; B</p></d>'
    assert translate(text, "x", format="xml-fragment") == expected


NOTES = """---
title: Keep me
---
# A title # 

> [!NOTE]
> - [x] Two
>   lines, then\\
>   a break[^n]

Setext {#id}
======

| Name | a \\| `b\\|c` |
|--|--|
| a | a

    code

<div translate="no">

Keep *me*

</div>

See [docs], [this](<a b> "t"), ![a cat](c.png), <https://a.b> and <kbd>esc</kbd>.

[^n]: A note, $x$.
[^m]: Another one.

[docs]: /url
"""  # noqa: W291


def test_markdown_changes_only_in_its_text():
    changes = {
        "Keep me\n": "KEEP ME\n",
        "A title": "A TITLE",
        "Two\n>   lines, then": "TWO LINES, THEN",
        "a break": "A BREAK",
        "Setext": "SETEXT",
        "Name | a": "NAME | A",
        "| a | a": "| A | A",
        "See [docs], [this]": "SEE [DOCS][docs], [THIS]",
        "a cat": "A CAT",
        " and ": " AND ",
        "A note": "A NOTE",
        "Another one": "ANOTHER ONE",
    }
    expected = NOTES
    for old, new in changes.items():
        expected = expected.replace(old, new)
    assert translate(NOTES, "a.md") == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2 * 3 < a_b & [sic] #1 | C++!", "2 * 3 < a_b & [sic] #1 | C++!"),
        ("1. Mai", r"1\. Mai"),
        ("# a", r"\# a"),
        ("a *b* c_d", r"a \*b\* c_d"),
    ],
)
def test_markdown_is_escaped_only_where_it_must_be(text, expected):
    assert translate("Text", "a.md", saying(text)) == expected


def test_emphasis_that_asterisks_cannot_spell():
    def spell(change):
        return translate("a *b* c", "a.md", lambda x: change(x[1], x[3]))

    assert spell(lambda start, end: ["x", start, "(y)", end, "z"]) == "x<em>(y)</em>z"
