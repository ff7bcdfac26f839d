"""What must not change, through a backend whose word order and attention are known."""

import json
import re
from collections import Counter
from xml.etree import ElementTree

import pytest
from copying import WordBackend, reversing_translator
from hypothesis import given
from hypothesis import strategies as st
from support import ROOT, mtkit

from mtkit import MtkitError, Translator
from mtkit.text.casing import Truecaser, style_of, styled
from mtkit.text.subwords import Subwords, learn_subwords

MODEL = ROOT / "tests/released/0.1.0/adam/model"
BACKWARDS = reversing_translator(MODEL)
NOISY = reversing_translator(MODEL, is_noisy=True)
REAL = Translator.load(MODEL, device="cpu", beam=1)
LITERALS = [
    *("https://example.org/news?id=42&x=(a)", "www.example.org/a_b", "ann.lee+x@example.co.uk"),
    *("/usr/local/bin", "~/.config/app.toml", r"C:\Users\ann\a.txt", "docs/setup.md", "`ls -l`"),
    *(
        "%s",
        "%1$d",
        "%(name)s",
        "%-5.2f",
        "%1",
        "%@",
        "{name}",
        "{0}",
        "{{ name }}",
        "${x}",
        "%d/%d",
    ),
    *(r"C:\Program Files (x86)\App\a.ini", "MM/DD/YYYY"),
    *("48213", "555-0142-77", "AB-12345", "X200Z9", "1.2.3", "192.168.0.1", "--force", "max_size"),
    *("🐕", "👩‍👩‍👧", "👍🏽", "❤️", "🇩🇪"),
]


def backwards(line, translator=BACKWARDS, **options):
    return translator.translate([line], **options)[0]


@pytest.mark.parametrize("literal", LITERALS)
def test_a_literal_comes_out_exactly_at_its_words_place(literal):
    # An emoji is no word. It follows the word that it followed.
    expected = (
        f"today {literal} sees dog the." if literal.isascii() else f"today sees {literal} dog the."
    )
    assert backwards(f"the dog sees {literal} today.") == expected
    garbling = reversing_translator(MODEL, lambda word: word if word.isalpha() else "garbled")
    assert backwards(f"the dog sees {literal} today.", garbling) == expected


@pytest.mark.parametrize(
    "line", ["7", "2048", "555-0142-77", "🌻🌻", "***", "%s: {n}", "<br/>", "<b>1</b> &amp; 2"]
)
def test_a_line_without_words_is_copied(line):
    assert backwards(line, reversing_translator(MODEL, lambda _: "invented")) == line


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("the <b>old dog</b> sees a <i>cat</i>.", "<i>cat</i> a sees <b>dog old</b> the."),
        ('<a href="x y">the <b>dog</b></a> runs.', 'runs <a href="x y"><b>dog</b> the</a>.'),
        ("<p>The dog runs. A <b>cat</b> sleeps.</p>", "<p>runs dog The. sleeps <b>cat</b> A.</p>"),
        ("use <code>a &lt; b</code> now.", "now <code>a &lt; b</code> use."),
        ("type <name> here.", "here <name> type."),
        ("<b>cats</b> &amp; dogs &copy; now.", "now &copy; dogs &amp; <b>cats</b>."),
        ("<b>cats</b> & dogs.", "dogs & <b>cats</b>."),
        ("• the dog runs 🐕", "• runs dog the 🐕"),
        ("The dog runs.<br>A cat sleeps.", "runs dog The.<br>sleeps cat A."),
        ("the dog[1] sees a <a/>cat now.", "now <a/>cat a sees dog[1] the."),
        ("<b>the dog runs", "<b>runs dog the"),
        ("%s runs. %d sleep.", "runs %s. sleep %d."),
    ],
)
@pytest.mark.parametrize("translator", [BACKWARDS, NOISY], ids=["exact", "noisy"])
def test_tags_wrap_the_words_that_correspond(line, expected, translator):
    assert backwards(line, translator) == expected


def test_a_mark_inside_a_word_goes_before_that_word():
    assert backwards("the do<x/>g runs.") == "runs <x/>dog the."


def test_what_the_model_adds_to_a_tagged_line_is_no_markup():
    adding = reversing_translator(MODEL, lambda word: "<i>&" if word == "dog" else word)
    assert backwards("the dog <b>runs</b>.", adding) == "<b>runs</b> &lt;i&gt;&amp; the."


WORDS = st.sampled_from(
    [
        "dog",
        " ",
        " cat ",
        "Runs",
        ". ",
        ", ",
        "%s",
        " 🐕",
        "<x/>",
        "<br/>",
        "&amp;",
        "&#160;",
        "猫",
        "BIG ",
        "\t",
        "7",
        "{% x %}",
    ]
)
TREES = st.recursive(
    WORDS,
    lambda inner: st.builds(
        lambda tag, parts: f"<{tag}>{''.join(parts)}</{tag}>",
        st.sampled_from("abc"),
        st.lists(inner, max_size=4),
    ),
    max_leaves=12,
)


@given(st.lists(TREES, max_size=6), st.integers(0, 2))
def test_any_well_formed_line_stays_so_with_any_model(parts, kind):
    line = f"<a>{''.join(parts)}</a> dog"
    translator = [BACKWARDS, reversing_translator(MODEL, lambda word: "a" * (len(word) < 4)), REAL][
        kind
    ]
    ((found,),) = translator.search([line], align=kind == 2)
    before, after = (ElementTree.fromstring(f"<line>{x}</line>") for x in (line, found.text))
    assert Counter((x.tag, y.tag) for x in after.iter() for y in x) == Counter(
        (x.tag, y.tag) for x in before.iter() for y in x
    )
    assert [found.text.count(x) for x in ("%s", "🐕")] == [line.count(x) for x in ("%s", "🐕")]
    if kind == 2:
        assert [j for _, j in found.alignment] == list(range(len(found.text.split())))
        assert all(i < len(line.split()) for i, _ in found.alignment)


def test_capitals_and_title_case_translate_as_ordinary_text(trained):
    translator, line = Translator.load(trained), "The old woman sees a big dog."
    plain, upper, title = translator.translate([line, line.upper(), line.title()])
    assert (upper.lower(), title) == (plain.lower(), plain)
    assert upper.isupper()
    assert translator.translate([line.upper()], protect=False) != [upper]
    assert re.fullmatch(r"[^a-z]+\{name\}[^a-z]*", backwards("THE WOMAN SEES {name}.", translator))


def test_a_name_in_a_short_sentence_keeps_its_capital():
    text = ["the bill for a dog that runs"] * 30 + ["Call Bill"] * 9
    truecase = Truecaser(Subwords(learn_subwords(text, 400)))
    assert truecase("Call Bill.", "title", "en") == "Call Bill."
    assert truecase("A Dog Runs.", "title", "en") == "A dog runs."
    assert truecase("The Bill For A Dog", "title", "en") == "The bill for a dog"
    assert not any(map(style_of, ["I am Bill.", "I use Windows.", "Der Hund und die Katze"]))
    assert style_of("The Man's Dog") == "title"


@pytest.mark.parametrize(
    "text", ["「SPIRITS」は優勝した。", "Visual Studio Code を使う", "شركة ACME"]
)
def test_capitals_in_a_script_without_case_are_no_style(text):
    assert style_of(text) is None


def test_what_is_copied_is_aligned_with_itself():
    line = r'the dog 😀 sees "C:\My Files\a b.txt" and the cat 😎'
    ((found,),) = BACKWARDS.search([line], align=True)
    source, target = line.split(), found.text.split()
    links = {target[j]: source[i] for i, j in found.alignment}
    copied = [word for word in source if not word.isalpha()]
    assert [links[word] for word in copied] == copied


def test_a_stop_before_a_literal_ends_its_sentence():
    assert backwards("The dog runs. 12345. A cat.").startswith("runs dog The. ")


def test_styles():
    texts = [
        "SAVE ALL",
        "Save All Changes to the File",
        "OK",
        "Anna sees Ben",
        "The SAP system",
        "猫",
    ]
    assert list(map(style_of, texts)) == ["upper", "title", None, None, None, None]
    assert [styled(*x) for x in (("straße", "upper", "de"), ("iki", "upper", "tr"))] == [
        "STRAẞE",
        "İKİ",
    ]
    assert [styled(x, "title", y) for x, y in (("file", "en"), ("of", "en"), ("neu", "de"))] == [
        "File",
        "of",
        "neu",
    ]


def test_no_protect_gives_the_bare_model():
    assert backwards("the <b>dog</b> runs", protect=False) == "runs <b>dog</b> the"
    assert backwards("<b>the dog</b> runs", protect=False) == "runs dog</b> <b>the"


def test_warnings_come_in_line_order_and_in_the_json(trained):
    lines = [
        "The dog sees 4711 cats.",
        "The dog sees a cat.",
        "the dog " * 200,
        ">>xx<< The dog.",
        "The\0dog.",
    ]
    result = mtkit("translate", "--model", trained, "--json", "--beam", 1, stdin="\n".join(lines))
    kinds = [
        [x.partition(":")[0] for x in json.loads(row)["warnings"]]
        for row in result.out.splitlines()
    ]
    assert kinds[0]
    assert "4711" in json.loads(result.out.splitlines()[0])["text"]
    assert [each[:1] for each in kinds[1:4]] == [[], ["long"], ["language"]]
    numbers = re.findall(r"Warning: Line (\d)", result.err)
    assert numbers == sorted(numbers)
    assert set(numbers) >= {"1", "3", "4"}
    assert "line 5: a zero byte" in result.err


def test_each_speakers_dash_stays():
    assert re.fullmatch(r"- \w[^-]+ - \w[^-]+", REAL.translate(["- A dog runs. - A cat runs."])[0])


def test_a_path_in_quotes_may_hold_spaces():
    assert "/home/My Documents/new file.txt" in backwards(
        'open "/home/My Documents/new file.txt" now'
    )


def test_tags_around_a_lone_literal_stay_with_it_even_if_the_model_drops_it():
    forgetful = reversing_translator(MODEL, lambda word: word if word.islower() else "")
    link = '<b><a href="x">https://example.org</a></b>'
    assert link in backwards(f"the dog sees {link} near the house", forgetful)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("the dog\tsees a\t\tbig cat", "dog the\ta sees\t\tcat big"),
        ("\t7\tthe <b>old dog</b>\t", "\t7\t<b>dog old</b> the\t"),
        ("<ul><li>a dog</li><li>the cat</li></ul>", "<ul><li>dog a</li><li>cat the</li></ul>"),
        (
            "a dog {% if x %}runs fast{% else %}sleeps well{% endif %}!",
            "dog a {% if x %}fast runs{% else %}well sleeps{% endif %}!",
        ),
    ],
)
def test_no_word_crosses_a_tab_a_block_or_a_templates_tag(line, expected):
    assert backwards(line) == expected


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("the dog<sup><a>1</a></sup> sees cats", "cats sees dog<sup><a>1</a></sup> the"),
        ("it has 10<sup>6</sup> cells", "cells 10<sup>6</sup> has it"),
        ("it is H<sub>2</sub>O now", "now H<sub>2</sub>O is it"),
        ("the 1<sup>st</sup> dog", "dog 1<sup>st</sup> the"),
        ("it has <b>5</b> cells", "cells <b>5</b> has it"),
        ('see <i class="icon"></i>the dog', 'dog <i class="icon"></i>the see'),
    ],
)
def test_a_pair_without_letters_keeps_its_content(line, expected):
    assert backwards(line) == expected


def test_two_pairs_share_a_compound():
    class Compounding(WordBackend):
        def _translate(self, source):
            pieces = super()._translate(source)
            return [x for x in pieces if self._subwords.names(x[:1]) != ["▁"]]

    backend = Compounding(BACKWARDS.model.subwords, {"red": "Qqqq", "car": "Xxxx"}.get)
    translator = Translator(BACKWARDS.model, [lambda: backend], BACKWARDS.options)
    assert backwards("<b>red</b> <i>car</i>", translator) == "<i>Xxxx</i><b>Qqqq</b>"


def test_keep_protects_what_only_the_user_knows():
    shouting = reversing_translator(MODEL, str.upper)
    line = "the Acme Cloud has a dog"
    assert backwards(line, shouting, keep=["Acme Cloud", "d.g"]) == "dog A HAS Acme Cloud THE"
    assert backwards(line, shouting, keep="Acme") == "DOG A HAS CLOUD Acme THE"
    with pytest.raises(MtkitError, match="is no regular expression"):
        backwards(line, keep="(")
    with pytest.raises(MtkitError, match="leave out --no-protect"):
        backwards(line, keep="a", protect=False)


def test_links_count_the_words_of_tags_and_of_a_language_tag():
    line = '>>de<< the <a href="x y">old dog</a> sees %s now'
    ((found,),) = NOISY.search([line], align=True)
    assert found.text == 'now %s sees <a href="x y">dog old</a> the'
    assert [source for source, _ in found.alignment] == [8, 7, 6, 2, 3, 5, 4, 1]
