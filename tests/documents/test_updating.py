"""An update translates what is new or changed, and keeps a reviewer's edits to the rest."""

import io
import json
import random
import re
import shutil
import subprocess
import zipfile
from pathlib import Path
from xml.etree import ElementTree

import polib
import pytest
from fakes import docx, upper

from mtkit.formats.documents.formats import SUFFIXES
from mtkit.formats.documents.passages import Outcome
from mtkit.formats.documents.tags import plain
from mtkit.formats.documents.updates.output import TranslatedOutput
from mtkit.util.errors import MtkitError


def update(name, content, languages=("en", "de"), **context):
    """Translate into capitals, as out/NAME, and list the texts that had to be translated."""
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    file = TranslatedOutput(Path(name), Path("out", name), languages, True, **context)
    units = file.document.units
    for index in file.wanted:
        file.document.accept(index, Outcome(upper(units[index].markup)))
    file.write()
    return [plain(units[index].markup) for index in file.wanted]


def output(name):
    content = Path("out", name).read_bytes()
    if name.endswith(".docx"):
        content = zipfile.ZipFile(io.BytesIO(content)).read("word/document.xml")
    return content.decode()


def review(name, *changes):
    text = output(name)
    for old, new in zip(changes[::2], changes[1::2], strict=True):
        assert old in text
        text = text.replace(old, new)
    is_word = name.endswith(".docx")
    content = docx(re.sub("</?w:root[^>]*>", "", text)) if is_word else text.encode()
    Path("out", name).write_bytes(content)
    return text


def each(pattern, separator="", frame="@"):
    """Make a format's writer of paragraphs, each of which has a number that stays with it."""
    return lambda texts: frame.replace("@", separator.join(pattern.format(*x) for x in texts))


CUE = "00:{0:02}:00.000 --> 00:{0:02}:59.000\n{1}\n"
V1 = "<xliff version='1.2'><file source-language='en' target-language='{}'>@</file></xliff>"
V2 = "<xliff version='2.0' srcLang='en' trgLang='de'><file>@</file></xliff>"
PAGES = {
    "a.html": each("  <p>{1}</p>", "\n", "<body>\n@\n</body>\n"),
    "minified.html": each("<div><p id='{0}'>{1}</p></div>"),
    "a.md": each("{1}", "\n\n", "<!-- a page -->\n\n@\n\n```\ncode\n```\n"),
    "list.mdx": each("- {1}\n"),
    "table.md": each("| {0} | {1} |\n", frame="| 1 | 2 |\n| - | - |\n@"),
    "html.md": each("<li>{1}</li>\n", frame="<ul>\n@</ul>\n"),
    "a.txt": each("{1}\n\n"),
    "a.srt": each("{0}\n" + CUE.replace(".", ",") + "\n"),
    "a.vtt": each(CUE + "\n", frame="WEBVTT\n\n@"),
}
FILES = PAGES | {
    "a.json": each('"{0}": "{1}"', ",\n", "{@}"),
    "list.json": each('"{1}"', ", ", "[@]"),
    "a.po": each('msgid "{1}"\nmsgstr ""\n', "\n"),
    "keys.po": each('msgid "{0}"\nmsgstr "{1}"\n', "\n", 'msgid ""\nmsgstr "Language: en"\n\n@'),
    "a.xlf": each("<trans-unit id='{0}'><source>{1}</source></trans-unit>", "", V1.format("de")),
    "keys.xlf": each(
        "<trans-unit id='{0}'><source>{0}</source><target>{1}</target></trans-unit>",
        frame=V1.format("en"),
    ),
    "2.xlf": each("<unit id='{0}'><segment><source>{1}</source></segment></unit>", "\n", V2),
    "a.docx": lambda x: docx(each('<w:p><w:r><w:t xml:space="preserve">{1}</w:t></w:r></w:p>')(x)),
}


def test_every_format_is_among_the_files():
    assert {SUFFIXES[Path(name).suffix] for name in FILES} == set(SUFFIXES.values())


@pytest.mark.parametrize("name", FILES)
def test_only_the_changed_paragraph_changes(name, caplog):
    texts = ["The dog runs.", "The cat sleeps.", "A bird sings.", "A fish swims."]
    assert update(name, FILES[name](enumerate(texts, 1))) == texts
    reviewed = review(name, "THE DOG RUNS.", "Der Hund läuft.", "A BIRD SINGS.", "Es singt.")
    assert update(name, FILES[name](enumerate(texts, 1))) == []
    assert output(name) == reviewed

    for old, new in [("The cat sleeps.", "The cat eats."), ("A fish swims.", "No fish swims.")]:
        texts[texts.index(old)] = new
        assert update(name, FILES[name](enumerate(texts, 1))) == [new]
        reviewed = reviewed.replace(old, new).replace(old.upper(), new.upper())
        assert output(name) == reviewed
    assert "not kept" not in caplog.text

    # Where both have changed, the source wins, and the edit can be found again.
    before, texts[0] = Path("out", name).read_bytes(), "The dog walks."
    assert update(name, FILES[name](enumerate(texts, 1))) == ["The dog walks."]
    assert ("THE DOG WALKS." in output(name), "Es singt." in output(name)) == (True, True)
    (backup,) = re.findall(r"the edits in line \d+ are not kept.* is now (.*)\.", caplog.text)
    assert Path(backup).read_bytes() == before


@pytest.mark.parametrize("name", PAGES)
def test_any_edits_merge_with_any_changes(name):
    """The expected file is made from lists of paragraphs, with no diff."""
    for seed in range(8):
        chance, write = random.Random(seed), PAGES[name]
        shutil.rmtree("out", ignore_errors=True)

        def words(count, chance=chance):
            return " ".join("".join(chance.choices("abcdefgh", k=5)) for _ in range(count)) + "."

        source = {number: words(8) for number in range(4, 56, 4)}
        update(name, write(source.items()))
        target, edited = {number: text.upper() for number, text in source.items()}, set()
        for round in (1, 2):
            for number in chance.sample(sorted(source.keys() - edited), 4):
                target[number] = target[number][:29] + " " + words(chance.randint(1, 5))
                edited.add(number)
            if round == 1:
                target[chance.choice(sorted(source)) + 1] = words(6)
            Path("out", name).write_text(write(sorted(target.items())))

            changed, gone, before = chance.sample(sorted(source), 3)
            new = {changed: words(8), before + 2 if before % 4 == 0 else 58: words(8)}
            source, target = source | new, target | {k: text.upper() for k, text in new.items()}
            del source[gone], target[gone]
            translated = update(name, write(sorted(source.items())))
            assert sorted(translated) == sorted(new.values()), seed
            assert output(name) == write(sorted(target.items())), seed


def test_edits_to_markup_stay_and_so_do_the_reviewers_line_ends():
    page = "---\ntitle: {}\nslug: a\n---\n[Home](/en) page\n\n```\n# old\n{}\n```\n\n{}\n"
    update("a.md", page.format("Dogs", "run", "One."))
    review("a.md", "slug: a", "slug: b", "/en", "/de", "# old", "# alt", "\n", "\r\n")
    assert update("a.md", page.format("Cats", "walk", "Two.")) == ["Cats", "Two."]
    expected = "---\ntitle: CATS\nslug: b\n---\n[HOME](/de) PAGE\n\n```\n# alt\nwalk\n```\n\nTWO.\n"
    assert output("a.md") == expected.replace("\n", "\r\n")


def test_a_paragraph_that_is_moved_or_wrapped_anew_keeps_its_edit():
    update("a.md", "One dog.\n\nTwo cats.\n\nThree birds.\n")
    review("a.md", "ONE DOG.", "Ein\nHund.")
    assert update("a.md", "Two cats.\n\nThree birds.\n\n- One\n  dog.\n") == []
    assert output("a.md") == "TWO CATS.\n\nTHREE BIRDS.\n\n- Ein\nHund.\n"


def test_a_deleted_paragraph_stays_deleted_until_its_source_changes():
    page = "<p>One dog.</p><p>{} cats.</p><p>{} birds.</p>"
    update("a.html", page.format("Two", "Three"))
    review("a.html", "<p>TWO CATS.</p>", "")
    update("a.html", page.format("Two", "Four"))
    assert output("a.html") == "<p>ONE DOG.</p><p>FOUR BIRDS.</p>"
    update("a.html", page.format("Ten", "Four"))
    assert output("a.html") == "<p>ONE DOG.</p><p>TEN CATS.</p><p>FOUR BIRDS.</p>"


@pytest.mark.parametrize(
    ("generator", "expected"),
    [("", '## <a id="a-dog"></a>Ein Hund'), ("hugo", "## Ein Hund {#a-dog}")],
)
def test_an_edited_heading_gets_the_anchor_of_a_new_link(generator, expected, caplog):
    start = "{{< toc >}}\n\n" * bool(generator)
    update("a.md", f"{start}## A dog\n")
    review("a.md", "A DOG", "Ein Hund")
    for _ in range(2):
        assert update("a.md", f"{start}## A dog\n", anchors=frozenset(["a-dog"])) == []
        assert output("a.md") == f"{start}{expected}\n"
    assert "not kept" not in caplog.text


def test_a_subtitles_sentence_is_translated_again_in_all_its_cues():
    texts = ["The dog runs", "to the cat.", "A bird sings."]
    update("a.srt", PAGES["a.srt"](enumerate(texts, 1)))
    review("a.srt", "THE DOG RUNS", "THE DOG\nläuft", "00:03:59", "00:03:58")
    texts[1] = "to the rat."
    assert update("a.srt", PAGES["a.srt"](enumerate(texts, 1))) == ["The dog runs to the rat."]
    expected = PAGES["a.srt"](enumerate(map(str.upper, texts), 1))
    assert output("a.srt") == expected.replace("00:03:59", "00:03:58")


def test_wrapped_text_is_found_again_though_its_lines_read_otherwise():
    text = "The first line of this sentence is long enough to\nbe wrapped {}.\nThe end.\n"
    update("a.txt", text.format("here"))
    review("a.txt", "HERE.", "HERE\nand more.", "END", "Ende")
    update("a.txt", text.format("there"))
    assert output("a.txt") == text.format("there").upper().replace("END", "Ende")


def test_json_is_matched_by_key_in_any_layout_and_with_its_plurals():
    messages = {"b": "Open", "a": "Open", "n_one": "{{count}} dog", "n_other": "{{count}} dogs"}
    update("a.json", json.dumps(messages), ("en", "ru"))
    edits = {"a": "Открыт", "n_few": "{{count}} собаки"}
    reviewed = json.loads(output("a.json")) | edits
    Path("out/a.json").write_text(json.dumps(reviewed, indent=4, sort_keys=True))
    assert update("a.json", json.dumps(messages | {"b": "Close"}), ("en", "ru")) == ["Close"]
    assert json.loads(output("a.json")) == reviewed | {"b": "CLOSE"}


HUMAN = """# The team
msgid ""
msgstr "Language: ru\\nLast-Translator: Someone\\nPlural-Forms: nplurals=2; plural=n != 1;\\n"

# Checked
#: old.c:1
msgid "Dog"
msgstr "Собака"

#, fuzzy
msgid "Cat"
msgstr "Кот"

msgid "Gone"
msgstr "Нет"
"""


@pytest.mark.parametrize("redo_fuzzy", [False, True])
def test_a_catalogue_needs_no_record(redo_fuzzy, caplog):
    Path("out").mkdir()
    Path("out/a.po").write_text(HUMAN, "utf-8")
    template = (
        '#: new.c:2\nmsgid "Dog"\nmsgstr ""\n\nmsgid "Cat"\nmsgstr ""\n\n'
        'msgid "bird"\nmsgid_plural "birds"\nmsgstr[0] ""\nmsgstr[1] ""\n'
    )
    update("a.po", template, ("en", "ru"), redo_fuzzy=redo_fuzzy)
    dog, cat, bird = result = polib.pofile("out/a.po")
    assert (result.header, result.metadata["Last-Translator"]) == ("The team", "Someone")
    assert (dog.msgstr, dog.fuzzy, dog.tcomment) == ("Собака", False, "Checked")
    assert dog.occurrences == [("new.c", "2")]
    assert (cat.msgstr, cat.fuzzy) == ("CAT" if redo_fuzzy else "Кот", True)
    assert bird.msgstr_plural == {0: "BIRD", 1: "BIRDS"}
    assert "the edits in line 14 are not kept" in caplog.text


@pytest.mark.skipif(not shutil.which("msgcat"), reason="needs gettext's msgcat")
def test_a_catalogue_may_be_sorted_and_wrapped_by_another_tool(caplog):
    texts = ["The dog runs. " * 9 + "Go.", "A cat sleeps. " * 9 + "Go."]
    update("a.po", FILES["a.po"](enumerate(texts)))
    review("a.po", "THE DOG RUNS. GO.", "Los.")
    subprocess.run(["msgcat", "--sort-output", "-o", "out/a.po", "out/a.po"], check=True)
    assert update("a.po", FILES["a.po"](enumerate([texts[0], "New"]))) == ["New"]
    assert [x.msgstr[-4:] for x in polib.pofile("out/a.po")] == ["Los.", "NEW"]
    assert "not kept" not in caplog.text


def test_a_unit_of_xliff_keeps_its_state_and_its_tools_attributes():
    update("a.xlf", FILES["a.xlf"]([(1, "Dog")]))
    changes = "<xliff", "<xliff xmlns:t='tool'", 'needs-review-translation"', 'final" t:by="x"'
    review("a.xlf", *changes)
    assert update("a.xlf", FILES["a.xlf"]([(1, "Dog"), (2, "Cat")]), redo_fuzzy=True) == ["Cat"]
    dog, _ = ElementTree.parse("out/a.xlf").iter("target")
    assert (dog.get("state"), dog.get("{tool}by")) == ("final", "x")


def word_file(paragraphs, links):
    relations = "".join(f'<Relationship Id="{x}" Target="{y}"/>' for x, y in links.items())
    content = io.BytesIO(docx("".join(f"<w:p>{x}</w:p>" for x in paragraphs)))
    with zipfile.ZipFile(content, "a") as archive:
        archive.writestr("word/_rels/document.xml.rels", f"<r>{relations}</r>")
    return content.getvalue()


def test_a_paragraph_that_word_saved_gets_the_ids_of_the_new_file(caplog):
    def run(text, more=""):
        return f'<w:r{more}><w:t xml:space="preserve">{text}</w:t></w:r>'

    def link(name, text):
        return f'<w:hyperlink r:id="{name}">{run(text)}</w:hyperlink>'

    def source(first, second, last):
        paragraph = run("See ") + link(first, "dogs") + run(" or ") + link(second, "cats")
        return word_file([paragraph, run(last)], {first: "/dogs", second: "/cats"})

    update("a.docx", source("r1", "r2", "The end."))
    note = '<w:commentRangeStart w:id="0"/><w:r><w:commentReference w:id="0"/></w:r>'
    edited = link("r8", "Katzen") + note + run(" oder ", ' w14:new="1"') + link("r9", "Hunde")
    paragraphs = [edited, run("Ein Zusatz."), run("THE ") + run("END.")]
    Path("out/a.docx").write_bytes(word_file(paragraphs, {"r8": "/cats", "r9": "/dogs"}))
    assert update("a.docx", source("r5", "r6", "The close.")) == ["The close."]
    first = link("r6", "Katzen") + "<w:r/>" + run(" oder ") + link("r5", "Hunde")
    expected = "</w:p><w:p>".join([first, run("Ein Zusatz."), run("THE CLOSE.")])
    assert output("a.docx") == f'<w:root xmlns:w="w"><w:p>{expected}</w:p></w:root>'
    assert "not kept" not in caplog.text


@pytest.mark.parametrize("name", ["a.md", "keys.po"])
def test_the_advice_for_an_output_with_no_record_helps(name):
    old, new = (FILES[name](enumerate(["The dog.", x])) for x in ("The cat.", "The rat."))
    update(name, old)
    reviewed = review(name, "THE DOG.", "Der Hund.")
    shutil.rmtree("out/.mtkit")
    with pytest.raises(MtkitError, match=r"no record.*move it away.*--force.*discards"):
        update(name, new)
    Path("out", name).rename("away")
    update(name, old)
    Path("away").replace(Path("out", name))
    assert update(name, new) == ["The rat."]
    assert output(name) == reviewed.replace("CAT", "RAT")


def test_a_record_holds_no_text_and_is_closed_to_others():
    update("a.md", "The zebra.")
    (path,) = Path("out/.mtkit").iterdir()
    assert "zebra" not in path.read_text().lower()
    assert path.parent.stat().st_mode & 0o007 == 0
    with pytest.raises(MtkitError, match="was translated en-de, not en-fr"):
        update("a.md", "The zebra.", ("en", "fr"))
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 99}))
    with pytest.raises(MtkitError, match="Upgrade mtkit"):
        update("a.md", "The zebra.")


@pytest.mark.parametrize("renames", range(3))
def test_a_kill_between_the_output_and_its_record_does_no_harm(renames, monkeypatch):
    update("a.md", "One.\n\nTwo.\n")
    replace, left = Path.replace, iter(range(renames))

    def dying(path, target):
        if next(left, None) is None:
            raise KeyboardInterrupt
        return replace(path, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(Path, "replace", dying)
        update("a.md", "One.\n\nNew.\n\nThree.\n")
    update("a.md", "One.\n\nNew.\n\nThree.\n")
    assert output("a.md") == "ONE.\n\nNEW.\n\nTHREE.\n"


@pytest.mark.parametrize("name", FILES)
def test_a_record_of_format_3_still_serves(name):
    """The records were stored when that format was new. Never make them again."""
    stored = json.loads(Path(__file__).with_name("records-3.json").read_text())[name]
    update(name, FILES[name]([(1, "The dog."), (2, "The cat.")]))
    review(name, "THE DOG.", "Der Hund.")
    for path in Path("out/.mtkit").iterdir():
        path.unlink()
    Path("out/.mtkit", stored["file"]).write_text(json.dumps(stored["record"]))
    assert update(name, FILES[name]([(1, "The dog."), (2, "The rat.")])) == ["The rat."]
    assert "Der Hund." in output(name)
