import csv
import json
import os
import re
from pathlib import Path

import polib
import pytest
from copying import CopyingBackend
from support import error_of, mtkit

from mtkit import MtkitError, Translator
from mtkit.api.documents import translate_files
from mtkit.config.options import Options
from mtkit.config.prompt import Direction
from mtkit.store.model import ModelSpec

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
    assert re.search("page.html, line 5: .*4711", result.err)
    assert re.search("--update.*--force.*discards", error_of("translate-file", "page.html"))
    translator = Translator.load()
    translator.translate_file("page.html", "same.html")
    assert Path("same.html").read_text("utf-8") == page
    with pytest.raises(MtkitError, match="exists"):
        translator.translate_file("page.html", "same.html")
    Path("same.html").write_text(edited := page.replace("Hund", "Dackel"), "utf-8")
    translator.translate_file("page.html", "same.html", update=True)
    assert Path("same.html").read_text("utf-8") == edited


def test_a_folder_gives_a_folder_and_a_bad_file_stops_no_other():
    files = {
        "a/b.md": "# The dog sees a cat.\n",
        "c.pot": 'msgid "The dog sees %s."\nmsgstr ""\n',
        "messages.json": "{",
    }
    copied = {"logo.png": "bytes", "package.json": '{"name": "The dog"}'}
    for name, text in (files | copied | {".git/x.md": "The dog."}).items():
        Path("site", name).parent.mkdir(parents=True, exist_ok=True)
        Path("site", name).write_text(text)
    assert "messages.json, line 1" in error_of("translate-file", "site", "--output", "out")
    written = {
        str(x.relative_to("out")): x.read_text("utf-8")
        for x in Path("out").rglob("*")
        if x.is_file() and x.parent.name != ".mtkit"
    }
    (entry,) = polib.pofile(written.pop("c.po"))
    assert (entry.fuzzy, entry.msgstr.count("%s")) == (True, 1)
    assert written == {"a/b.md": "# Der Hund sieht eine Katze.\n", **copied}
    assert "outside" in error_of("translate-file", "site", "--output", "site/de", status=2)


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def mode(path):
    return Path(path).stat().st_mode & 0o777


def test_a_folders_copy_has_its_access_rules_and_says_what_it_lacks():
    kept = ["admin/.htaccess", "admin/.htpasswd", ".well-known/a.html", "robots.txt", "a.png"]
    write({f"site/{name}": "The dog." for name in [*kept, ".env", ".git/config", "a.md"]})
    write({"shared/b.mdx": "The dog sees a cat.", f"site/{'x' * 250}.md": "A cat."})
    Path("site/linked").symlink_to("../shared")
    Path("site/loop").symlink_to(".")
    Path("site/broken").symlink_to("nowhere")
    result = mtkit("translate-file", "site", "--output", "out")
    written = {
        str(x.relative_to("out"))
        for x in Path("out").rglob("*")
        if x.is_file() and x.parent.name != ".mtkit"
    }
    assert written == {*kept, "a.md", "linked/b.mdx", f"{'x' * 250}.md"}
    assert {Path("out", name).read_text() for name in kept} == {"The dog."}
    assert Path("out/linked/b.mdx").read_text() == "Der Hund sieht eine Katze."
    assert "Copied 5 files untranslated: 1 .html, 1 .png, 1 .htaccess," in result.err
    assert "Left out 4 paths: site/.env, site/.git, site/broken, site/loop." in result.err


def test_links_to_a_heading_on_another_page_still_lead_there():
    write({"docs/a.md": "[The dog](b.md#the-dog-sees-a-cat)", "docs/b.md": "# The dog sees a cat."})
    translate_files("docs", output="out")
    expected = '# <a id="the-dog-sees-a-cat"></a>Der Hund sieht eine Katze.'
    assert Path("out/b.md").read_text() == expected


def test_an_output_is_no_more_readable_than_its_source_and_keeps_its_mode():
    modes = {"site/a.md": 0o600, "site/in/b.png": 0o600, "site/run.sh": 0o700, "site/in": 0o700}
    write(dict.fromkeys([*list(modes)[:3], "site/c.md"], "The dog."))
    for name, bits in (modes | {"site": 0o700}).items():
        Path(name).chmod(bits)
    translate_files("site")
    assert {name: mode(name.replace("site", "site.de")) for name in modes} == modes
    assert mode("site.de") == 0o700
    Path("site.de/c.md").chmod(0o640)
    translate_files("site", force=True)
    assert mode("site.de/c.md") == 0o640


def test_no_source_is_ever_replaced():
    write({"page.de.html": PAGE, "site/a.md": "The dog.", "out/x": ""})
    Path("soft.html").symlink_to("page.html")
    os.link("page.html", "hard.html")
    Path("out/a.md").symlink_to("../site/a.md")
    calls = [("page.html", x) for x in ("page.html", "soft.html", "hard.html", ".")]
    for files, output in [*calls, ("site", "out"), (["page.html", "page.de.html"], None)]:
        with pytest.raises(MtkitError, match="is read by this command"):
            translate_files(files, output=output, force=True)
    with pytest.raises(MtkitError, match="is read by this command"):
        Translator.load().translate_file("page.html", "soft.html", force=True)
    assert Path("page.html").read_text() == Path("page.de.html").read_text() == PAGE
    assert Path("site/a.md").read_text() == "The dog."


def test_a_link_or_a_pipe_is_written_through():
    write({"a.txt": "The dog sees a cat.\n", "real.txt": ""})
    Path("link.txt").symlink_to("real.txt")
    translate_files("a.txt", output="link.txt", force=True)
    assert Path("link.txt").is_symlink()
    assert Path("real.txt").read_text() == "Der Hund sieht eine Katze.\n"
    os.mkfifo("pipe")
    with os.fdopen(os.open("pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as pipe:
        translate_files("a.txt", output="pipe")
        assert pipe.read() == b"Der Hund sieht eine Katze.\n"


def test_in_a_folder_json_that_is_data_is_copied():
    data = {
        "config.json": '{"enabled": "true", "timezone": "Europe/Vienna"}',
        "map.json": '{"type": "Point", "coordinates": [1, 2]}',
    }
    write({f"site/{name}": text for name, text in data.items()})
    write({"site/locales/en.json": r'{"a": "The dog sees a cat.", "b": "The dog\ud83d"}'})
    assert "Copied 2 files untranslated: 2 .json." in mtkit("translate-file", "site").err
    assert {name: Path("site.de", name).read_text() for name in data} == data
    messages = json.loads(Path("site.de/locales/en.json").read_text())
    assert (messages["a"], messages["b"][-1]) == ("Der Hund sieht eine Katze.", "\ud83d")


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
    Path("a.txt").write_text("The dog.\n")
    assert "translate-file" not in mtkit("translate", "a.txt").err
    assert "translate-file" not in mtkit("translate", stdin="The <b>dog</b>.\n").err


def test_an_update_of_a_folder_touches_only_what_has_changed():
    pages = {"site/a.md": "The dog sees a cat.\n\nA cat.\n", "site/b.md": "The dog.\n"}
    write(pages | {"site/logo.png": "old", "site/a.css": "old", "site/b.css": "old"})
    mtkit("translate-file", "site")
    edited = Path("site.de/a.md").read_text().replace("Hund", "Dackel")
    write({"site.de/a.md": edited, "site.de/logo.png": "German", "site.de/b.css": "mine"})
    write({"site/a.md": "The dog sees a cat.\n\nThe cat sees a dog.\n"})
    write({"site/a.css": "new", "site/b.css": "new"})
    inode = Path("site.de/b.md").stat().st_ino
    result = mtkit("translate-file", "site", "--update")
    names = ["a.md", "logo.png", "a.css", "b.css"]
    page = "Der Dackel sieht eine Katze.\n\nDie Katze sieht einen Hund.\n"
    assert [Path("site.de", x).read_text() for x in names] == [page, "German", "new", "new"]
    assert Path("site.de/b.md").stat().st_ino == inode
    assert "a.md, with 1 passage translated.\nFound 2 files up to date." in result.err
    (backup,) = re.findall(r"Warning: .*site.de/b.css: .* is now (.*)\.", result.err)
    assert Path(backup).read_text() == "mine"
    assert "one of the two" in error_of("translate-file", "site", "--update", "--force", status=2)


def test_a_stopped_folder_goes_on(monkeypatch):
    write({f"site/{name}.md": "The dog sees a cat." for name in "abc"} | {"site/a.png": ""})
    translate_units = Translator.translate_units

    def stopping(self, document, *others):
        if document.name.endswith("b.md"):
            raise KeyboardInterrupt
        translate_units(self, document, *others)

    with monkeypatch.context() as patch:
        patch.setattr(Translator, "translate_units", stopping)
        mtkit("translate-file", "site", "--report", "first.jsonl", status=130)
    write({"site.de/.b.md.1.2.mtkit-tmp": "half a file"})
    assert "goes on where a run stopped" in error_of("translate-file", "site")
    assert [x.name for x in translate_files("site", update=True).translated] == ["b.md", "c.md"]
    assert {x.name for x in Path("site.de").iterdir()} == {
        ".mtkit",
        "a.md",
        "a.png",
        "b.md",
        "c.md",
    }
    assert json.loads(Path("first.jsonl").read_text())["file"] == "site/a.md"


CATALOGUE = """msgid "The dog sees a cat."
msgstr "Der Dackel erblickt eine Mieze."

msgctxt "again"
msgid "The dog sees a cat."
msgstr ""

#, fuzzy
#| msgid "A cat sees a bird."
msgid "The cat sees a dog."
msgstr "Falsch."
"""


def test_a_catalogues_own_translations_count_and_its_fuzzy_ones_are_told_of():
    write({"a.po": CATALOGUE, "memory.tsv": "en\tde\nThe dog sees a cat.\tAus der Datei.\n"})
    result = mtkit("translate-file", "a.po", "--memory", "memory.tsv")
    assert "Skipped 1 fuzzy translation in a.de.po. --redo-fuzzy" in result.err
    _, again, fuzzy = polib.pofile("a.de.po")
    assert (again.msgstr, fuzzy.msgstr) == ("Der Dackel erblickt eine Mieze.", "Falsch.")
    assert again.tcomment == "mtkit: 100% match in a.po"
    assert "Skipped" not in mtkit("translate-file", "a.po", "--redo-fuzzy", "--update").err
    assert "Katze" in polib.pofile("a.de.po")[2].msgstr
    assert "bird" not in Path("a.de.po").read_text()
    arguments = "a.po", "--memory", "memory.tsv", "--force"
    for option in ("--output", "--report"):
        assert "is read by" in error_of("translate-file", *arguments, option, "memory.tsv")


def test_the_report_lists_the_worst_first_and_its_cells_stay_text():
    write({"=a.txt": "The dog sees a cat.\n=A cat sees 4711 dogs.\n"})
    for report in ("report.jsonl", "report.csv"):
        Path("=a.txt").chmod(0o600)
        mtkit("translate-file", "=a.txt", "--force", "--report", report)
        assert mode(report) == 0o600
    worst, best = map(json.loads, Path("report.jsonl").read_text().splitlines())
    assert (worst["file"], worst["line"], worst["match"]) == ("=a.txt", 2, 0)
    assert "4711" in " ".join(worst["warnings"])
    assert (best["translation"], best["warnings"]) == ("Der Hund sieht eine Katze.", [])
    assert 0 <= worst["confidence"] <= best["confidence"] <= 1
    row, _ = csv.DictReader(Path("report.csv").read_text("utf-8-sig").splitlines(True))
    assert (row["file"], row["source"]) == ("'=a.txt", "'=A cat sees 4711 dogs.")
    assert "exists" in error_of("translate-file", "page.html", "--update", "--report", "report.csv")


@pytest.fixture
def copier(trained, monkeypatch):
    """A model with two directions, which copies."""

    def load(_, **options):
        return Translator(model, [CopyingBackend], Options(**options))

    model = ModelSpec.read(next(trained.glob("checkpoints/step-*")))
    prompt_for = ModelSpec.prompt_for
    monkeypatch.setattr(
        ModelSpec,
        "prompt_for",
        lambda self, langs: (prompt_for(self, None)[0], Direction(*(langs or "en-de").split("-"))),
    )
    monkeypatch.setattr(Translator, "load", load)


def test_many_warnings_end_in_a_summary(copier):
    write({"a.txt": "The dog sees a small cat today.\n" * 30})
    *warnings, summary = re.findall("Warning: .*", mtkit("translate-file", "a.txt").err)
    assert (len(warnings), summary[:45]) == (30, "Warning: 30 warnings in all: 30 untranslated.")
    result = mtkit("translate-file", "a.txt", "--force", "--report", "all.csv")
    assert (result.err.count("a.txt, line"), "all.csv lists them" in result.err) == (20, True)


@pytest.mark.parametrize(
    ("output", "pattern"),
    [
        ([], "page.{}.html"),
        (["--output", "out"], "out/{}/page.html"),
        (["--output", "{lang}/a.html"], "{}/a.html"),
    ],
)
def test_each_language_is_written(output, pattern, copier):
    mtkit("translate-file", "page.html", "--langs", "en-de,en-fr", *output)
    for language in ("de", "fr"):
        assert f'<html lang="{language}">' in Path(pattern.format(language)).read_text()


def test_a_glossary_for_several_languages_must_name_them(copier):
    write({"bare.tsv": "dog\tHund\n", "named.tsv": "en\tde\tfr\ndog\tHund\tchien\n"})
    command = "translate-file", "page.html", "--langs", "en-de,en-fr", "--glossary"
    assert "does not name its languages" in error_of(*command, "bare.tsv", status=2)
    mtkit(*command, "named.tsv")
    assert "chien" in Path("page.fr.html").read_text()


@pytest.mark.parametrize(
    ("source", "target", "is_taken"),
    [
        ("The dog.  A cat.\n", "Hund und Katze.\n", True),
        ("The dog.\nA cat.", "Ein Dackel.\nEine Mieze.", True),
        (
            "{n, plural, one {# dog} other {# dogs}}",
            "{n, plural, one {# Wau} other {# Waus}}",
            True,
        ),
        ("The %s dog.  A %d cat.", "Mieze %d und Dackel %s.", False),
        ("The dog.\nA cat.", "Dackel und Mieze.", False),
    ],
)
def test_a_message_of_several_parts_is_found_whole_in_the_memory(source, target, is_taken, copier):
    memory = polib.POFile()
    memory.append(polib.POEntry(msgid=source, msgstr=target))
    memory.save("memory.po")
    write({"a.json": json.dumps({"a": source})})
    mtkit("translate-file", "a.json", "--langs", "en-de", "--memory", "memory.po")
    assert (json.loads(Path("a.de.json").read_text())["a"] == target) == is_taken
