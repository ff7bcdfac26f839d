"""Glossary files as people have them."""

import csv
import os
import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from release import RELEASED
from support import mtkit
from writers import delimited, tbx, tmx, xlsx

from mtkit.formats.corpus.glossary import Entry, read_glossary
from mtkit.text.lines import normalize
from mtkit.util.errors import MtkitError

TERMS = [("bike", "Velo"), ('5" disk, old', "Diskette; alt"), ("#tag", "Größe")]
OMEGAT = "# Project terms -*- coding: utf-8 -*-\nbike\tVelo\tSwiss usage\ndog\tKöter\n"


def entries(content):
    Path("terms").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_glossary(Path("terms"), ("en", "de"))


def read(content):
    return [(entry.source, *entry.targets) for entry in entries(content)]


@pytest.mark.parametrize(
    "content",
    [
        *(
            delimited(TERMS, header, delimiter=separator, quoting=quoting)
            for separator in "\t,;|"
            for header in (None, ("English", "German"))
            for quoting in (csv.QUOTE_MINIMAL, csv.QUOTE_ALL)
        ),
        delimited(TERMS, ("Term", "Translation")).encode("utf-16"),
        delimited([(*each, "wiki") for each in TERMS], ("Term", "Translation", "Source")),
        "Our terms\n\n"
        + delimited([(7, t, s, "") for s, t in TERMS], ("#", "de-CH", "EN", "Note")),
        "# One comment\n# and another\n" + delimited(TERMS, None, delimiter=";"),
        delimited([each[::-1] for each in TERMS], ("Deutsch", "Englisch"), delimiter="\t"),
        xlsx([["Our terms"], [], [None, "German", "English"], *((None, t, s) for s, t in TERMS)]),
        xlsx(TERMS),
        *(tbx([{"de-DE": [t], "fr": ["x"], "en": [s]} for s, t in TERMS], v) for v in (2, 3)),
    ],
    ids=lambda _: "",
)
def test_every_format_gives_the_same_terms(content):
    assert read(content) == TERMS


def test_omegats_comments_are_no_terms(caplog):
    assert entries(f"{OMEGAT}cat\t\task the client\nbike \tRad\nbike\tVelo") == [
        Entry("terms, line 2", "bike", ("Velo", "Rad")),
        Entry("terms, line 3", "dog", ("Köter",)),
    ]
    assert "1 row with no source or no target term, first at line 4" in caplog.text


def test_translate_uses_the_terms():
    Path("terms").write_text(OMEGAT, "utf-8")
    model = RELEASED / "0.1.0/adam/model"
    assert "Velo" in mtkit("translate", "--model", model, "--glossary=terms", stdin="A bike.").out


def test_a_language_may_have_several_columns():
    content = "English,English,German,German\nbike,cycle,Velo,Rad\ndog,,,Hund\ncat,,,"
    assert read(content) == [("bike", "Velo", "Rad"), ("cycle", "Velo", "Rad"), ("dog", "Hund")]


@pytest.mark.parametrize(
    "banned",
    [
        '<termNote type="administrativeStatus">deprecatedTerm-admn-sts</termNote>',
        '<termNote type="normativeAuthorization">supersededTerm</termNote>',
        "<min:administrativeStatus>deprecatedTerm-admn-sts</min:administrativeStatus>",
        '<descripGrp><descrip type="Status">Forbidden</descrip></descripGrp>',
        '<termNote type="forbidden">true</termNote>',
    ],
)
def test_tbx_says_which_terms_to_use(banned):
    preferred = '<termNote type="administrativeStatus">preferredTerm-admn-sts</termNote>'
    allowed = '<termNote type="forbidden">false</termNote><note>Drahtesel is deprecated</note>'
    concepts = [
        {"en": ["dog"], "de": [f"Köter{banned}"]},
        {"en": ["bike"], "de": [f"Drahtesel{banned}", f"Rad{allowed}", f"Velo{preferred}"]},
        {"en": ["cat"]},
    ]
    assert entries(tbx(concepts)) == [Entry("terms, line 4", "bike", ("Velo", "Rad"))]


def as_0_1_0_read(content):
    rows = (re.split("\t+", line.strip()) for line in content.split("\n") if line.strip())
    return [tuple(map(normalize, cells)) for cells in rows]


@pytest.mark.parametrize(
    "content",
    [
        "",
        "source\tQuelle\ndog\tHund",
        "English\tEnglisch\nGerman\tDeutsch",
        "term\tBegriff\ntranslation\tÜbersetzung",
        "dog\tHund\nsource\ttarget\nEnglish\tGerman",
        "# of items\tAnzahl\n#tag\t#Schlagwort",
        '"Save" button\tTaste „Speichern“\n"open\t"offen\nclose"\tzu"',
        "source,target\tQuelle,Ziel\na, b\tc, d",
        "\tdog\t\t\tHund\t\nlong term\tlanger Begriff\n \t \n",
        '{"name"}\t{"Name"}',
        "<!-- note -->\t<!-- Notiz -->",
        "<dataset>\t<Datensatz>",
        "1\teins\n2\tzwei",
    ],
)
def test_what_0_1_0_read_keeps_its_terms(content):
    assert read(content) == as_0_1_0_read(content)


TERM = st.text("ab #,;|'<", min_size=1, max_size=5).filter(str.strip)


@given(
    st.lists(
        st.tuples(TERM, st.sampled_from(["\t", "\t\t"]), TERM),
        max_size=5,
        unique_by=lambda row: normalize(row[0]),
    )
)
def test_any_plain_list_keeps_its_terms(rows):
    content = "\n".join(map("".join, rows))
    assert read(content) == as_0_1_0_read(content)


def test_no_terms_get_a_warning(caplog):
    assert read("en,de\ndog,") == []
    assert "terms has no terms in both en and de" in caplog.text


def test_a_pipe():
    out, into = os.pipe()
    os.write(into, OMEGAT.encode())
    os.close(into)
    assert len(read_glossary(Path(f"/dev/fd/{out}"), ("en", "de"))) == 2
    os.close(out)


def test_a_first_row_that_may_be_a_header_gets_a_warning(caplog):
    assert read("English\tAngelsächsisch") == [("English", "Angelsächsisch")]
    assert "line 1: taking this row as terms" in caplog.text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("dog\tHund\ncat Katze", "terms, line 2: write a source term, a tab"),
        ("dog,Hund\ncat,Katze, die\na,b\nc,d\ne,f\ng,h", "line 2: 3 cells, and no header. Name"),
        ("1\tdog\tHund\n2\tcat\tKatze", "line 1: 3 cells, and no header"),
        ("English\tFrench\tNote\ndog\tchien", "line 1: this header lacks one of the model's"),
        ("en,fr\nprinter,imprimante", "line 1: this header lacks one of the model's"),
        ("English\tFrench\ndog\tchien", "line 1: this header lacks one of the model's"),
        ("en,de\ncat,Katze, die", "line 2: 3 cells, where the table has 2. Put the cell"),
        ('en,de\n"cat,Katze', "line 2: a quoted cell does not end"),
        (
            tbx([{"en": ["dog"], "fr": ["chien"]}]),
            "has terms in en, fr, but the model needs en and",
        ),
        (tbx([{"en": ["dog"]}])[:-5], "line 4: the XML is broken"),
        (tmx(TERMS), "terms is not a glossary. Save it as"),
    ],
    ids=lambda _: "",
)
def test_bad_files_get_a_message_with_the_cause(content, message):
    with pytest.raises(MtkitError, match=message):
        read(content)
