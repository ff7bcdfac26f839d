import re
import time
from types import SimpleNamespace

import pytest

from mtkit.text.markup import Tag
from mtkit.text.placeables import (
    PLACEABLES,
    StandIns,
    check_pattern,
    copied_kinds,
    is_ordered,
    pattern_of,
    with_placeables,
)

# Each is one placeable, by its name.
EXAMPLES = {
    "template_tag": ["{% else %}", "{# a note #}", "{{< tip >}}", "<% end %>", "<?php f(); ?>"],
    "template_value": ["{{ user.name | upper }}", "{{{raw}}}", "<%= name %>"],
    "role": [":ref:`the soil <soil>`", ":py:func:`open`"],
    "code_span": ["`ls -l`", "``a `b` c``", "`the list <https://example.org/a>`_", "`name`__"],
    "substitution": ["|release|"],
    "footnote": ["[#note]_", "[1]_", "[^a]"],
    "wiki_page": ["[[Main Page]]"],
    "emoji_code": [":tada:", ":+1:", ":one::two:"],
    "url": ["https://example.org/a%20b?id=42&x=(a)", "www.example.org/{id}"],
    "email": ["ann.lee+x@example.co.uk", "desk{'@'}example.org"],
    "xcode_plural": ["%#@pears@", "%1$#@trees@"],
    "percent_name": ["%site", "%count%", "%PATH%"],
    "printf_named": ["%(name)s", "%1$d", "%<name>s", "%(size)dpx"],
    "qt_argument": ["%1", "%L2"],
    "percent_sign": ["%%"],
    "printf": ["%s", "%-5.2f", "%@", "%lld", "%d/%d", "%dpx", "%<PRIu64>", "%s.conf", "%5d"],
    "empty_braces": ["{}", "{:>8}"],
    "braces": ["{name}", "{0, number}", "{ $user }", "${x}", "%{count}", "{a}-{b}"],
    "i18next_link": ["$t(menu.open)"],
    "vue_link": ["@:garden", "@.lower:menu.open", "@:(a.b)"],
    "dollar_name": ["$name", "$USER$"],
    "colon_name": [":seconds"],
    "at_name": ["@user"],
    "fenced_name": ["#NAME1#", "%%site%%", "@@name@@"],
    "windows_path": [r"C:\Users\ann\a.txt", r"C:\Program Files (x86)\App\a.ini"],
    "unix_path": ["/usr/local/bin", "~/.config/app.toml"],
    "file_or_host": ["docs/setup.md", "example.com"],
    "date_format": ["MM/DD/YYYY"],
    "option": ["--force"],
    "identifier": ["max_size", "__init__", "open()", "Python_"],
    "serial_number": ["48213", "555-0142-77"],
    "version": ["1.2.3", "192.168.0.1"],
    "part_number": ["AB-12345", "X200Z9"],
    "emoji": ["🐕", "👩‍👩‍👧", "❤️", "🇩🇪"],
    "escaped_space": [r"\n"],
}


def shown(text, keep=()):
    signs = {"open": "‹{}|", "close": "|{}›", "word": "⟦{}⟧", "mark": "⟨{}⟩", "space": "⟨{}⟩"}
    markup = with_placeables(text, keep)
    return "".join(x if isinstance(x, str) else signs[x.kind].format(x.text) for x in markup)


@pytest.mark.parametrize(("name", "text"), [(x, y) for x in EXAMPLES for y in EXAMPLES[x]])
def test_a_placeable_is_found_whole(name, text):
    before, tag, after = with_placeables(f"Use {text}, please.")
    assert (before, tag.text, tag.placeable.name, after) == ("Use ", text, name, ", please.")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Read [the *first* part](a/b-c).", "Read ‹[|the ‹*|first|*› part|](a/b-c)›."),
        ("**Never** use _my %s_.", "‹**|Never|**› use ‹_|my ⟦%s⟧|_›."),
        ("See [[Help:All|the help]].", "See ‹[[Help:All||the help|]]›."),
        ("Set ``a`` to ``3``::", "Set ⟦``a``⟧ to ⟦``3``⟧⟨::⟩"),
        ("Cannot copy `%s' to `%s'", "Cannot copy `⟦%s⟧' to `⟦%s⟧'"),
        (":bulb: Click :menu: to see %s_LOG_DIR", "⟨:bulb:⟩ Click ⟦:menu:⟧ to see ⟦%s_LOG_DIR⟧"),
        ("%sHello%s", "⟦%s⟧Hello⟦%s⟧"),
        ("The river¹ is 5 m² wide.²", "The river⟨¹⟩ is 5 m² wide.⟨²⟩"),
        ('# Open "/my files/a" now[1][2]', '⟨#⟩ Open "⟦/my files/a⟧" now⟨[1][2]⟩'),
    ],
)
def test_the_words_around_placeables_stay_text(text, expected):
    assert shown(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        *("and/or", "50% off", "100%sure", "a 20-year-old in the 1990s", "1,000,000 or 3.14159"),
        *("U.S. troops", "$5 or US$ 6", "2013-14", "COVID", "e.g. this", "at 10:30:15", "# 8 runs"),
        *("Note:this", "2 * 3 * 4", "one|two|three", "[sic] (really)", "f*** and s***"),
    ],
)
def test_ordinary_text_is_left_to_the_model(text):
    assert with_placeables(text) == [text]


@pytest.mark.parametrize(
    ("text", "keep", "expected"),
    [
        ("Open Garden Pro now", ["Garden Pro"], "Open ⟦Garden Pro⟧ now"),
        ("A max_size Pro is", [r"\w+ Pro", "(?i)SIZE PRO IS"], "A ⟦max_size Pro is⟧"),
        ("See https://a.org/Acme/b", ["Acme"], "See ⟦https://a.org/Acme/b⟧"),
        ("See [my Acme](a) now", [re.compile("Acme")], "See ‹[|my ⟦Acme⟧|](a)› now"),
        ("Nothing here", ["x*", " "], "Nothing here"),
    ],
)
def test_a_users_pattern_is_kept_whole(text, keep, expected):
    assert shown(text, keep) == expected


def test_a_broken_pattern_is_refused():
    with pytest.raises(ValueError, match=r"'a\(' is no regular expression"):
        check_pattern("a(")


def test_only_what_has_no_name_or_number_keeps_its_order():
    tags = with_placeables("%s %1$s {} {0} %(a)s %site {a}/%d %% {% if a %}")[1::2]
    assert [x.text for x in tags if is_ordered(x)] == ["%s", "{}", "{a}/%d", "{% if a %}"]


@pytest.mark.parametrize(
    ("pieces", "expected"),
    [
        ({"▁URL", "▁www"}, "Y 36 37 www.x.com 5 www.y.com"),
        ({"▁X"}, "Y 36 37 Z 5 Q"),
        (set(), "36 37 38 39 5 40"),
    ],
)
def test_a_stand_in_fits_its_kind_and_the_model_and_is_no_word_of_the_line(pieces, expected):
    stand_ins = StandIns("X is 35", copied_kinds(SimpleNamespace(pieces_named=pieces.intersection)))
    tags = with_placeables("%s %d {count} https://a.org")[1::2]
    tags += [Tag("word", "5"), Tag("word", "ann@example.org")]  # as a document shows them
    assert " ".join(map(stand_ins, tags)) == expected


def test_names_are_distinct_and_patterns_can_be_combined():
    names = [placeable.name for placeable in PLACEABLES]
    assert len(set(names)) == len(names)
    assert re.compile(pattern_of(*names)).groups == 0


@pytest.mark.parametrize(
    "run", ["a", "{", "{%", "[", "*a ", "`", "a.", "/a", "1-", "%", ":a", "a_"]
)
def test_time_grows_in_line_with_the_length(run):
    start = time.process_time()
    with_placeables(run * (20_000 // len(run)) + "é=")
    assert time.process_time() - start < 2
