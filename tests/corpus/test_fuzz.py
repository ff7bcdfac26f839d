"""Damaged copies of good input: a reader accepts each, or refuses it with an MtkitError.

A few seeded cases each, or as many as fit in FUZZ_SECONDS. A failing input is left in `input`.
"""

import gzip
import itertools
import logging
import os
import random
import re
import time
from pathlib import Path

import pytest
import writers
from release import RELEASED
from treebank import trees

from mtkit.config.recipe import load_recipe
from mtkit.config.settings import RECIPES
from mtkit.data.description import DATASETS, load_description
from mtkit.formats.corpus.columns import Columns
from mtkit.formats.corpus.pairs import File, read_bilingual
from mtkit.parsing.evalb import count_brackets
from mtkit.parsing.trees import (
    as_penn,
    as_sequence,
    from_sequence,
    read_trees,
    simplified,
    words_of,
)
from mtkit.store.header import FORMAT_VERSION, read_header
from mtkit.store.model import ModelConfig
from mtkit.store.prepared import Meta
from mtkit.text.lines import Reading, normalize, read_lines
from mtkit.text.sentences import split_sentences
from mtkit.translate.glossary import Glossary
from mtkit.util.errors import MtkitError

CASES, SECONDS = 200, float(os.environ.get("FUZZ_SECONDS", 0))
PAIRS = [("A dog, a cat.", 'Ein "Hund"; größer.'), ("Dr. X & Y <b>", "3 m² 猫。"), ("", "a\nb")] * 2
PROSE = "Dr. No came. „Ja!“ He left (z.B. at 3 p.m.). 猫だ。Größe…\r\nThe red dog\n\nend"
_MARKS = (
    '( ) (( )) (ROOT -NONE- " "" \' , ; | : - = . { } [ ] < > </ /> & &# &#xD83D; &#0; &a ]]> '
    "<![CDATA[ <!-- <seg> </seg> \\ \\ud800 * ! !! ? # % ~ null NaN 1e999 -1 0 ² en de source "
    "target extends: source_lang,target_lang \ufeff \u2028 \x85 \u0301 İ ß"
)
TOKENS = [mark.encode() for mark in (*_MARKS.split(" "), *" \t\r\n\0\x1f", "\r\n", "\n  ", ": ")]
TOKENS += [b"\xff\xfe", b"\xfe\xff", b"\xe4", b"\x81", b"\xed\xa0\x80", b"\x1f\x8b", b"9" * 30]


def damage(content, rng):
    for _ in range(rng.choice([1, 1, 2, 4, 12])):
        edges = [word.start() for word in re.finditer(rb"\b", content)] or [0]
        start = rng.choice(edges) if rng.random() < 0.5 else rng.randint(0, len(content))
        stop = start + rng.choice([0, 0, 1, 2, 5, 20, 200])
        elsewhere = content[rng.randint(0, len(content)) :][: rng.randint(1, 60)]
        repeated = rng.choice([elsewhere[:5], rng.choice(TOKENS)]) * rng.choice([2, 3, 1500])
        new = rng.choice([b"", rng.randbytes(1), elsewhere, repeated, *rng.choices(TOKENS, k=4)])
        content = content[:start] + new + content[stop:]
    return content[: rng.randint(0, len(content))] if rng.random() < 0.05 else content


def lines(path, rng):
    found = list(read_lines(path, Reading(("de",), mark_bad_bytes=rng.random() < 0.3)))
    assert not any("\n" in line for line in found)
    content = path.read_bytes()
    if content.isascii() and b"\n" in content and b"\0" not in content:
        assert found == content.decode().removesuffix("\n").split("\n")


def sentences(path, rng):
    text = normalize(path.read_bytes().decode(errors="replace"))
    parts = split_sentences(text, rng.choice(["en", "de", "zh", "xx"]))
    assert "".join(parts) == text
    assert all(part.strip() for part in parts)


def bilingual(path, rng):
    columns = Columns(("en", "de"), rng.choice([None, None, ("2", "1"), ("de", "en")]))
    for pair in read_bilingual(path, columns, Reading(("en", "de"), rng.random() < 0.3)):
        assert pair.line > 0
        assert b"\0" not in (pair.source + pair.target).encode()


def sgml(path, _):
    assert not any("\n" in line for line in File(path, "test.sgm").lines(Reading()))


def treebank(path, _):
    for _line, tree in read_trees(path):
        penn, words = as_penn(simplified(tree)), words_of(simplified(tree))
        if words:
            again = as_penn(from_sequence(as_sequence(penn), words))
            assert as_sequence(again) == as_sequence(penn)
            counts = count_brackets(again, penn)
            assert counts.predicted == counts.gold


def glossary(path, _):
    starts = [match.start for match in Glossary.of(path, ("en", "de")).find(normalize(PROSE))]
    assert starts == sorted(set(starts))


def recipe(path, rng):
    override = damage(b"train.lr=0.1", rng).decode(errors="surrogateescape").replace("\0", "")
    loaded = load_recipe(path, [override] * (rng.random() < 0.3))
    Path("stored").write_text(loaded.to_yaml(), "utf-8")
    assert load_recipe(Path("stored")) == loaded


def description(path, _):
    loaded, _path = load_description(str(path))
    assert all(each.name for each in (*loaded.downloads, *loaded.corpora))


def header(path, rng):
    assert read_header(rng.choice([Meta, ModelConfig]), path, "").format_version <= FORMAT_VERSION


def _contents(paths):
    return [path.read_bytes() for path in sorted(paths)]


ENCODED = [PROSE.encode(name, "replace") for name in ("utf-8", "utf-16", "utf-16-be", "cp1252")]
TABLES = [writers.delimited(PAIRS, delimiter=each) for each in ",;\t"]
TABLES += [writers.raw_tsv(PAIRS[:2] * 3), writers.delimited(PAIRS, header=None)]
TABLES += [
    writers.delimited([("a", "b", "de", "en")], ("source", "target", "src_lang", "tgt_lang"))
]
TBX = writers.tbx([{"en": ["red dog"], "de": ["Hund", "Köter"]}])
PLURAL = 'msgid "a"\nmsgid_plural "b"\nmsgstr[0] "c"\nmsgstr[1] "d"\n'
WMT = '<dataset><doc><src lang="en"><seg id="1">a</seg></src><ref lang="de"/></doc></dataset>'
READERS = {
    "lines": (lines, [*ENCODED, gzip.compress(ENCODED[0], mtime=0), b"a\rb\r", b"a\nb\rc\n"]),
    "sentences": (sentences, [PROSE]),
    "tables": (bilingual, TABLES),
    "json": (bilingual, [writers.json_lines(PAIRS, nested) for nested in (False, True)]),
    "xml": (bilingual, [writers.tmx(PAIRS), writers.xliff(PAIRS), writers.xliff(PAIRS, 2)]),
    "wmt": (bilingual, [WMT]),
    "po": (bilingual, [writers.po(PAIRS[:2]) + PLURAL]),
    "binary": (bilingual, [writers.parquet(PAIRS), writers.xlsx([("en", "de"), *PAIRS])]),
    "sgml": (sgml, ['<doc>\n<seg id="1">a & b</seg>\n<seg id="2">c</seg>\n</doc>\n']),
    "trees": (treebank, [trees(0, 3), "(ROOT (NP=2 (-LRB- -LRB-) (NN a)))\n(TOP (UH oh))"]),
    "glossary": (glossary, ["red dog\troter Hund\nGröße\tsize\n猫\tKatze\n", *TABLES, TBX]),
    "recipes": (recipe, _contents(RECIPES.glob("*.yaml"))),
    "descriptions": (description, _contents(DATASETS.glob("*.yaml"))),
    "headers": (
        header,
        _contents([*RELEASED.glob("*/*/meta.json"), *RELEASED.glob("*/*/config.json")]),
    ),
}


@pytest.mark.parametrize("name", READERS)
def test_damaged_input(name, caplog):
    caplog.set_level(logging.ERROR, "mtkit")
    (read, originals), path = READERS[name], Path("input")
    originals = [each if isinstance(each, bytes) else each.encode() for each in originals]
    rng, deadline, accepted = random.Random(name), time.monotonic() + SECONDS, 0
    for count in itertools.count(1):
        path.write_bytes(damage(rng.choice(originals), rng))
        try:
            read(path, rng)
            accepted += 1
        except (MtkitError, OSError):  # a command reports both, such as a name that is too long
            pass
        if count >= CASES and time.monotonic() > deadline:
            break
    print(f"{name}: {count:,} cases, {accepted:,} accepted")
    assert accepted, "no case got past the first check"
