from pathlib import Path

import polib
import pytest
from support import error_of, mtkit

from mtkit import MtkitError, Translator

PAGE = """<html lang="en">
<body>
<p>The <b>dog</b> sees a cat.</p>
<pre>The dog.</pre>
<p>A cat sees 4711 dogs.</p>
"""


@pytest.fixture(autouse=True)
def model(trained, monkeypatch):
    monkeypatch.setenv("MTKIT_MODEL", str(trained))
    Path("page.html").write_text(PAGE)


def test_a_file_goes_beside_its_source_and_python_gives_the_same():
    result = mtkit("translate-file", "page.html")
    page = Path("page.de.html").read_text("utf-8")
    assert page.startswith(
        '<html lang="de">\n<body>\n<p>Der <b>Hund</b> sieht eine Katze.</p>\n<pre>The dog.</pre>'
    )
    assert "page.html, line 5: the translation lacks the number 4711" in result.err
    assert "--force" in error_of("translate-file", "page.html")
    translator = Translator.load()
    translator.translate_file("page.html", "same.html")
    assert Path("same.html").read_text("utf-8") == page
    with pytest.raises(MtkitError, match="exists"):
        translator.translate_file("page.html", "same.html")


def test_a_folder_gives_a_folder_and_a_bad_file_stops_no_other():
    files = {
        "a/b.md": "# The dog sees a cat.\n",
        "c.pot": 'msgid "The dog sees %s."\nmsgstr ""\n',
        "bad.json": "{",
    }
    copied = {"logo.png": "bytes", "package.json": '{"name": "The dog"}'}
    for name, text in (files | copied | {".git/x.md": "The dog."}).items():
        Path("site", name).parent.mkdir(parents=True, exist_ok=True)
        Path("site", name).write_text(text)
    assert "bad.json, line 1" in error_of("translate-file", "site", "--output", "out")
    written = {
        str(x.relative_to("out")): x.read_text("utf-8")
        for x in Path("out").rglob("*")
        if x.is_file()
    }
    (entry,) = polib.pofile(written.pop("c.po"))
    assert (entry.fuzzy, entry.msgstr.count("%s")) == (True, 1)
    assert written == {"a/b.md": "# Der Hund sieht eine Katze.\n", **copied}
    assert "outside" in error_of("translate-file", "site", "--output", "site/de", status=2)


@pytest.mark.parametrize(
    ("name", "text", "message"), [("a.html", "<b>" * 999 + "a", "256"), ("a.rtf", "a", "suffix")]
)
def test_a_refused_file_leaves_no_output(name, text, message):
    Path(name).write_text(text)
    assert message in error_of("translate-file", name, "--output", "out/x")
    assert not Path("out").exists()


def test_plain_translate_warns_of_a_document():
    assert "translate-file" in mtkit("translate", "page.html").err
    assert (
        "translate-file"
        in mtkit("translate", stdin="1\n00:00:01,000 --> 00:00:02,000\nThe dog.\n").err
    )
    assert "translate-file" not in mtkit("translate", stdin="The <b>dog</b>.\n").err
