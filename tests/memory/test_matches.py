"""The memory in a Translator, through a backend that copies its source or follows a script."""

import json
import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from copying import ScriptedBackend, reversing_translator
from hypothesis import given
from hypothesis import strategies as st
from support import ROOT, mtkit

from mtkit import MtkitError, Translator
from mtkit.backends.base import Hypothesis
from mtkit.config.options import Options
from mtkit.memory.adapt import adapted
from mtkit.memory.index import Entry, Match
from mtkit.store.model import ModelSpec
from mtkit.text.casing import Truecaser

FOLDER = ROOT / "tests/released/0.1.0/adam/model"
MODEL = ModelSpec.read(FOLDER)


class Misled(ScriptedBackend):
    """With an example it writes `steered`, and without one `bare`."""

    def __init__(self, steered, bare):
        super().__init__(MODEL.subwords, {})
        self._texts, self.examples = {True: steered, False: bare}, []

    def score(self, pairs):
        """A translation suits the source that has "blue", unless it says "alt"."""
        texts = (map(MODEL.subwords.decode, pair) for pair in pairs)
        return [[-50.0 * (("blue" in source) == ("alt" in target))] for source, target in texts]

    def search(self, batch, options):
        self.examples += [segment.example for segment in batch if segment.example]
        texts = [self._texts[bool(segment.example)] for segment in batch]
        return [[Hypothesis(pieces, -1.0)] for pieces in MODEL.subwords.encode(texts)]


def translator_with(*entries, backend=None):
    backend = backend or ScriptedBackend(MODEL.subwords, {})
    translator = Translator(MODEL, [lambda: backend], Options())
    for entry in entries:
        translator.remember(*entry)
    return translator


def best(translator, line, **options):
    return translator.search([line], **options)[0][0]


@pytest.mark.parametrize(
    ("source", "target"),
    [
        ("Midnight", "Mitternacht"),
        ("Take 12 eggs. Stir.", "Ein Dutzend Eier verrühren\xa0!"),
        ("<b>Q&amp;A</b> on %s", "<i>F&amp;A</i> & mehr"),
        ("404", "Nicht gefunden"),
    ],
)
def test_an_exact_match_comes_back_as_it_is(source, target):
    backend = ScriptedBackend(MODEL.subwords, {})
    found = best(translator_with((source, target), backend=backend), f" {source}")
    assert (found.text, found.match, found.confidence, found.warnings) == (target, 100, 1, ())
    assert (found.entry.source, found.entry.target, backend.batches) == (source, target, [])
    assert pickle.loads(pickle.dumps(found)) == found


def test_a_line_break_in_a_target_does_not_add_a_line():
    assert translator_with(("one\ntwo", "eins\r\n zwei")).translate(["one two"]) == ["eins zwei"]


@pytest.mark.parametrize(
    ("source", "target", "line", "expected"),
    [
        ("Take 2.5 mg", "2,5 mg nehmen", "Take 1,200.75 mg", "1.200,75 mg nehmen"),
        ("Add 1 to 2", "Zu 2 kommt 1", "Add 2 to 1", "Zu 1 kommt 2"),
        ("{a} has {b}", "{b} gehört {a}", "%(x)s has %(y)s", "%(y)s gehört %(x)s"),
        ("See www.a.org", "Siehe www.a.org", "See www.b.org", "Siehe www.b.org"),
        (
            "<b>A</b> or <i>b</i>",
            "<i>b</i>, <b>A</b>",
            "<u>A</u> or <q>b</q>",
            "<q>b</q>, <u>A</u>",
        ),
        ("Open <b>it</b>", "<b>Es</b> öffnen", "Open it", "Es öffnen"),
        ("Big street", "Große Straße", "BIG STREET", "GROẞE STRAẞE"),
        ("the dog", "der Hund", "The dog", "Der Hund"),
        ("Midnight", "Mitternacht", "midnight", "Mitternacht"),
        ("Take 5 mL", "5 mL nehmen", "Take 5 ml", "5 ml nehmen"),
        ("Done.", "Fertig.", "Done?", "Fertig?"),
        ("Name:", "Bezeichnung:", "Name", "Bezeichnung"),
        ("Number", "Nr.", "Number:", "Nr.:"),
    ],
)
def test_a_match_gets_the_sources_own_details(source, target, line, expected):
    found = best(translator_with((source, target)), line)
    assert (found.text, found.match) == (expected, 99)


@pytest.mark.parametrize(
    ("source", "target", "line"),
    [
        ("take 12 eggs", "nimm ein Dutzend Eier", "take 13 eggs"),
        ("2 mg in 2 ml", "in 2 ml sind 2 mg", "2 mg in 5 ml"),
        ("go 5 miles", "geh 5 Meilen (8 km)", "go 9 miles"),
        ("keep it < 5", "halte es < 5", "keep it > 5"),
        ("set it to 5", "setze es auf 5", "set it to -5"),
    ],
)
def test_a_number_that_cannot_be_replaced_safely_goes_to_the_model(source, target, line):
    found = best(translator_with((source, target)), line)
    assert (found.text, found.match) == (line, 98)


@pytest.mark.parametrize(("count", "expected"), [(3, "3 файла"), (5, "")])
def test_a_count_that_needs_another_plural_form_is_not_replaced(count, expected):
    match = Match(99, Entry("2 files", "2 файла"))
    found = adapted([f"{count} files"], match, ("en", "ru"), Truecaser(MODEL.subwords))
    assert "".join(found or ()) == expected


def test_tags_that_the_entry_lacks_are_placed_by_attention():
    translator = reversing_translator(FOLDER)
    translator.remember("the dog sees a cat", "cat a sees dog the")
    found = best(translator, "the <b>dog</b> sees a cat", align=True)
    assert (found.text, found.match) == ("cat a sees <b>dog</b> the", 99)
    assert found.alignment == ((4, 0), (3, 1), (2, 2), (1, 3), (0, 4))


def test_each_sentence_of_a_line_is_looked_up():
    translator = translator_with(("Ask %s now.", "Frag %s."), ("It is late.", "Es ist spät."))
    whole, partly = (best(translator, f"It is late. {x}") for x in ("Ask {me} now!", "Go home."))
    assert (whole.text, whole.match) == ("Es ist spät. Frag {me}!", 99)
    assert (partly.text, partly.entry.source) == ("Es ist spät. Go home.", "It is late.")
    assert 0 < partly.match < 99


def test_a_correction_changes_the_next_answer_and_no_unrelated_one():
    backend = Misled("steered", "bare")
    translator = translator_with(("the red dog", "erst"), backend=backend)
    translator.remember("the red dog", "dann")
    assert translator.translate(["the red dog", "a cat sleeps here"]) == ["dann", "bare"]
    assert not backend.examples
    with pytest.raises(MtkitError, match="blank"):
        translator.remember("the red dog", " ")


def test_threads_lose_no_correction():
    translator, words = translator_with(), [a + b for a in "abcdefgh" for b in "abcdefgh"]
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(translator.remember, words, map(str.upper, words)))
    assert translator.translate(words) == list(map(str.upper, words))
    assert len(translator.memory().parts) == 1


PARTS = [
    "dog",
    "Dog",
    "DOG",
    "ß",
    "猫",
    " ",
    " ",
    "2",
    "1,5",
    "%s",
    "{a}",
    "%%",
    "&amp;",
    "&",
    "\t",
]
TEXTS = st.lists(st.sampled_from([*PARTS, *".?:*²", "<b>", "</b>", "<br>", "\n"]), max_size=8)


@given(TEXTS, TEXTS, TEXTS, st.integers(0, 8))
def test_any_entry_gives_one_line(source, target, more, place):
    translator = translator_with(("dog" + "".join(source), "".join(target) + "Hund"))
    lines = ["dog" + "".join([*source[:place], *more[:2], *source[place + 1 :]]), "".join(more)]
    for line in lines:
        found = best(translator, line, align=True)
        assert "\n" not in found.text
        assert 0 <= found.confidence <= 1
        assert found.match == 100 or found.text.count("{a}") <= line.count("{a}")


ENTRY = ("then give Anna 5 red pills", "gib Anna dann 5 rote Pillen")


@pytest.mark.parametrize(
    ("line", "steered", "bare", "is_kept"),
    [
        ("then give Anna 5 blue pills", "gib Anna dann 5 blaue Pillen", "Anna 5", True),
        ("then give Anna 7 blue pills", "gib Anna 7 blaue 5 Pillen", "Anna 7", False),
        ("then give Berta 5 blue pills", "gib Anna Berta 5 blaue Pillen", "Berta 5", False),
        ("then give Berta 5 blue pills", "gib ihr 5 blaue Pillen", "Berta 5", False),
        ("then give Italy 5 blue pills", "gib Italien 5 blaue Pillen", "Italien 5", True),
        ("then give Anna no 5 blue pills", "gib Anna 5 blaue Pillen", "Anna nicht 5", False),
        ("then give Anna no 5 blue pills", "gib Anna keine 5 blauen", "Anna nicht 5", True),
        ("then give Anna 5 blue pills", "gib Anna dann 5 rote Pillen", "Anna 5", False),
        ("then give Anna 5 blue pills", "gib Anna dann 5 alte Pillen", "Anna 5", False),
        ("then give Anna 5 blue pills", "gib Anna dann 5 Pillen", "Anna 5", False),
        ("then give Anna 5 blue pills", "gib Anna die 5 da, gib Anna die", "Anna 5", False),
    ],
)
def test_the_bare_model_takes_over_from_a_misled_search(line, steered, bare, is_kept):
    found = best(translator_with(ENTRY, backend=Misled(steered, bare)), line)
    assert found.text == (steered if is_kept else bare)
    assert found.entry.target == ENTRY[1]


def test_the_example_has_the_sources_names_numbers_and_stand_ins():
    backend = Misled("a", "b")
    translator = translator_with(
        ("so {a} owes Anna some 5 {b}", "{b}: 5 an Anna von {a}"), backend=backend
    )
    translator.translate(["now {x} owes Berta some 7 {y}"])
    pair, _ = backend.examples[0]
    assert list(map(MODEL.subwords.decode, pair)) == [
        "so 35 owes Berta some 7 36",
        "36: 7 an Berta von 35",
    ]


@pytest.mark.parametrize("backend", ["native", "pytorch"])
def test_a_real_model_keeps_the_memorys_wording_and_translates_what_differs(trained, backend):
    translator = Translator.load(trained, backend=backend)
    old, new = "The king sees the dog.", "The king sees the cat."
    before = translator.translate([old, new])
    assert all("König" in text for text in before)
    translator.remember(old, before[0].replace("König", "Lehrer"))
    assert translator.translate([new]) == [before[1].replace("König", "Lehrer")]


def test_confidence_ranks_lines_whatever_their_length():
    class Unsure(ScriptedBackend):
        def search(self, batch, options):
            costs = (0.1 if len(x.source) > 9 else 0.7 for x in batch)
            pairs = zip(batch, costs, strict=True)
            return [[Hypothesis(x.source[::-1], -cost * len(x.source))] for x, cost in pairs]

    translator = translator_with(backend=Unsure(MODEL.subwords, {}))
    long, short = (best(translator, x, alpha=0) for x in ("the dog sees a cat " * 5, "the dog"))
    assert long.score < short.score
    assert 1 > long.confidence > short.confidence > 0


def test_the_command_takes_several_files_and_a_later_one_wins():
    Path("a.tsv").write_text("en\tde\nNoon\tMittagessen\nNight\tNacht\n")
    Path("b.po").write_text(
        'msgid "Noon"\nmsgstr "Mittag"\n\n#, fuzzy\nmsgid "Night"\nmsgstr "x"\n'
    )
    call = ["translate", "--model", FOLDER, "--memory", "a.tsv", "--memory", "b.po"]
    noon, night = map(json.loads, mtkit(*call, "--json", stdin="Noon\nNight\n").out.splitlines())
    assert noon["entry"] == {"source": "Noon", "target": "Mittag", "origin": "b.po"}
    assert (noon["text"], noon["match"], night["text"]) == ("Mittag", 100, "Nacht")
    assert "--memory" in mtkit(*call, "--output", "a.tsv", "--force", status=2).err
    assert Path("a.tsv").read_text().startswith("en\tde")
