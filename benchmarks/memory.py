"""What a translation memory gains and costs, and how well confidence finds bad translations.

Settings were chosen on medical/valid and on a second sample of the catalogues. That part needs
msgmerge, and downloads Django and Wagtail with pip. Translations are kept in
--work, so empty that folder after a change to mtkit.
"""

import argparse
import json
import logging
import os
import random
import re
import subprocess
import sys
import time
import zipfile
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import polib
from babel import Locale
from measure import MTKIT, PUBLIC_DATA, machine, peak_memory
from sacrebleu import corpus_bleu, corpus_chrf, sentence_chrf
from scipy.optimize import minimize

import mtkit
from mtkit import Translator
from mtkit.formats.corpus.pairs import read_translations
from mtkit.memory.index import Entry, Match, Memory
from mtkit.text.lines import normalize, read_lines
from mtkit.text.sentences import split_sentences
from mtkit.translate.confidence import USABLE, signals
from mtkit.translate.steps.recall import NEAR
from mtkit.translate.steps.search import Output

Pairs = list[tuple[str, str]]
Results = list[dict[str, Any]]  # as `--json` prints them

MODEL, MEDICAL = "google-t5/t5-small", PUBLIC_DATA / "medical" / "memory"
BANDS = [(0, 100), (0, 39), (40, 54), (55, 69), (70, 84), (85, 98), (99, 99), (100, 100)]
WHEELS = ["Django==5.2.20", "wagtail==8.1.1"]
WORK = Path("runs/bench-memory")


def read_pairs(prefix: str, target: str) -> Pairs:
    sides = (read_lines(PUBLIC_DATA / f"{prefix}.{language}.gz") for language in ("en", target))
    return list(zip(*sides, strict=True))


def translated(name: str, lines: list[str], langs: str, model: Any = MODEL, **more: Any) -> Results:
    if not (path := WORK / f"{name}.json").exists():
        found = Translator.load(model, langs=langs, **more).search(lines)
        path.write_text(json.dumps([asdict(best) for best, *_ in found]))
    return list(json.loads(path.read_text()))


def texts(results: Results) -> list[str]:
    return [result["text"] for result in results]


def best_matches(memory: Memory, lines: Sequence[str]) -> list[Match]:
    return [next(iter(memory.find(line)), Match(0, Entry("", ""))) for line in lines]


def medical() -> None:
    sources, references = map(list, zip(*read_pairs("medical/test", "fr"), strict=True))
    memory = Translator.load(MODEL, langs="en-fr", memory=MEDICAL).memory()
    matches, bare = best_matches(memory, sources), texts(translated("medical", sources, "en-fr"))

    def switched(least: int) -> list[str]:
        pairs = zip(matches, bare, strict=True)
        return [match.entry.target if match.score >= least else text for match, text in pairs]

    least = max(range(40, 101), key=lambda x: corpus_bleu(switched(x), [references]).score)
    steered = texts(found := translated("medical-memory", sources, "en-fr", memory=MEDICAL))
    safe = [x["text"] if x["match"] >= 99 else y for x, y in zip(found, bare, strict=True)]
    print(f"With no near matches: BLEU {corpus_bleu(safe, [references]).score:.2f}")
    print(f"Match, lines, and BLEU: bare, the best switch (from {least}), with the memory")
    for low, high in BANDS:
        band = [index for index, match in enumerate(matches) if low <= match.score <= high]
        scores = (
            corpus_bleu([system[i] for i in band], [[references[i] for i in band]]).score
            for system in (bare, switched(least), steered)
        )
        print(f"{low}-{high}", len(band), *(f"{score:.2f}" for score in scores), sep="\t")


def news() -> None:
    """A line that is far from any match is searched as without a memory, so it is left out."""
    memory = Translator.load(MODEL, langs="en-fr", memory=MEDICAL).memory()

    def may_match(line: str) -> bool:
        matches = best_matches(memory, [line, *split_sentences(line, "en")])
        return max(match.score for match in matches) >= NEAR

    pairs = [pair for pair in read_pairs("newstest/newstest2014-enfr", "fr") if may_match(pair[0])]
    sources, references = map(list, zip(*pairs, strict=True))
    print(f"newstest2014: {len(pairs)} lines have a match")
    for name, paths in ("news", ()), ("news-memory", MEDICAL):
        system = texts(translated(name, sources, "en-fr", memory=paths))
        print(f"{name}: BLEU {corpus_bleu(system, [references]).score:.2f} on those")


def changed_entries() -> list[tuple[str, str, str, str]]:
    """Generate near matches. Each has its kind, its text, and patterns for the old and the new."""
    pairs = [x for x in read_pairs("medical/memory", "fr") if 6 <= len(x[0].split()) <= 25]
    draw = random.Random(1)
    draw.shuffle(pairs)
    english, french = (dict[str, str](Locale(x).territories) for x in ("en", "fr"))
    countries = {english[x]: french[x] for x in english if x.isalpha() and english[x].isalpha()}
    countries = {x: y for x, y in countries.items() if y.isalpha() and x != "Eurozone"}
    drugs = ["Zorvatin", "Melquarix", "Tovalen", "Brenzula", "Kadrivo", "Olmerin"]
    negation = r"(?i)\b(?:ne|n['’]|pas|non|aucun\w*|jamais|sans)(?:\b|(?<=['’]))"
    cases: dict[str, list[tuple[str, str, str, str]]] = {}

    def add(kind: str, match: re.Match[str], new: str, *patterns: str) -> None:
        line = match.string[: match.start()] + new + match.string[match.end() :]
        cases.setdefault(kind, []).append((kind, line, patterns[0], patterns[1]))

    for source, target in pairs:
        number = re.search(r"(?<![\w.,])\d{1,3}(?![\w]|[.,]\d)", source)
        if number and source.count(number[0]) == 1:  # it need not stand in the target
            new = str(int(number[0]) + draw.randint(1, 9))
            if number[0] not in new:
                add("number", number, new, rf"(?<!\d){number[0]}(?!\d)", rf"(?<!\d){new}(?!\d)")
        name = re.search(r"(?<=[a-z] )[A-Z][a-z]{4,}\b", source)
        if name and source.count(name[0]) == 1 and name[0] in countries:
            new = draw.choice(sorted(countries.keys() - {name[0]}))
            add("country", name, new, f"(?i){countries[name[0]]}", f"(?i){countries[new]}")
        elif name and source.count(name[0]) == 1 and name[0] in target:
            new = draw.choice(drugs)
            add("name", name, new, f"(?i){name[0]}", f"(?i){new}")
        verb = re.search(r"\b(?:should|must|is|are|was|were)\b", source)
        negations = re.findall(r"(?i)\b(?:not|no|non|never|without|cannot|nor|unless)\b", source)
        if negations == ["not"] and (word := re.search(" not", source)):
            add("not taken out", word, "", negation, rf"(?s)\A(?!.*{negation[4:]})")
        elif verb and not negations and not re.search(negation, target):
            add("not put in", verb, f"{verb[0]} not", "(?!)", negation)
    counts = {"number": 170, "name": 125, "country": 35, "not taken out": 85, "not put in": 85}
    return [case for kind, count in counts.items() for case in cases[kind][:count]]


def changes() -> None:
    cases = changed_entries()
    lines = [line for _, line, *_ in cases]
    bare = texts(translated("changes", lines, "en-fr"))
    steered = texts(translated("changes-memory", lines, "en-fr", memory=MEDICAL))
    print("Change, lines, with the old (bare, memory), with the new (bare, memory)")
    for kind in dict.fromkeys(kind for kind, *_ in cases):
        own = [index for index, case in enumerate(cases) if case[0] == kind]
        counts = (
            sum(bool(re.search(cases[i][column], system[i])) for i in own)
            for column in (2, 3)
            for system in (bare, steered)
        )
        print(kind, len(own), *counts, sep="\t")


def catalogue_pairs() -> tuple[Pairs, Path]:
    """Give 500 new strings, and a catalogue of the others. No string is in both."""
    if not (folder := WORK / "catalogues").exists():
        download = [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "-d", str(WORK)]
        subprocess.run([*download, *WHEELS], check=True)
        for wheel in map(zipfile.ZipFile, WORK.glob("*.whl")):
            wheel.extractall(folder, [x for x in wheel.namelist() if re.search(r"/de/.*\.po$", x)])
    found = (x for path in sorted(folder.rglob("*.po")) for x in read_translations(path) or ())
    pairs = list({normalize(x): normalize(y) for x, y in found if x.strip() and y.strip()}.items())
    random.Random(1).shuffle(pairs)
    return pairs[:500], write_po(WORK / "memory.po", pairs[500:])


def write_po(path: Path, pairs: Pairs) -> Path:
    catalogue = polib.POFile()
    catalogue.metadata = {"Language": "de", "Content-Type": "text/plain; charset=UTF-8"}
    catalogue.extend(polib.POEntry(msgid=source, msgstr=target) for source, target in pairs)
    catalogue.save(str(path))
    return path


def catalogues() -> None:
    pairs, memory = catalogue_pairs()
    sources, references = map(list, zip(*pairs, strict=True))
    template = write_po(WORK / "new.pot", [(source, "") for source in sources])
    subprocess.run(["msgmerge", "-q", "-o", WORK / "merged.po", memory, template], check=True)
    merged = dict(read_translations(WORK / "merged.po") or ())
    bare = texts(translated("strings", sources, "en-de"))
    systems = {
        "msgmerge, else the source": [merged[source] or source for source in sources],
        "msgmerge, else bare": [merged[x] or y for x, y in zip(sources, bare, strict=True)],
        "bare": bare,
        "memory": texts(translated("strings-memory", sources, "en-de", memory=memory)),
    }
    for name, system in systems.items():
        print(f"{name}: chrF {corpus_chrf(system, [references]).score:.2f}")


def tuned() -> None:
    """Add the catalogues' memory to a model that was fine-tuned on it."""
    pairs, memory = catalogue_pairs()
    sources, references = map(list, zip(*pairs, strict=True))
    if not (run := WORK / "tuned").exists():
        data = mtkit.prepare(
            "tuned", langs="en-de", train=memory, vocab_from=MODEL, out=WORK / "data"
        )
        mtkit.train("finetune", f"data={data.path}", f"init={MODEL}", out=run)
        mtkit.average(run)
    for name, paths in ("tuned", ()), ("tuned-memory", memory):
        system = texts(translated(name, sources, "en-de", run, memory=paths))
        print(f"{name}: chrF {corpus_chrf(system, [references]).score:.2f}")


def confidence() -> None:
    strings, memory = catalogue_pairs()
    sets = {
        "strings-memory": (strings, {"memory": memory}),
        "strings": (strings, {}),
        "newstest2013": (read_pairs("newstest/newstest2013", "de")[::3], {}),
    }
    print("The share of the worst fifth by chrF in the lowest fifth by confidence, and by score")
    for name, (pairs, options) in sets.items():
        results = translated(name, [source for source, _ in pairs], "en-de", **options)
        chrf = [
            sentence_chrf(x["text"], [y]).score for x, (_, y) in zip(results, pairs, strict=True)
        ]
        worst, *lowest = (
            set(np.argsort(values, kind="stable")[: len(pairs) // 5])
            for values in (chrf, *([x[key] for x in results] for key in ("confidence", "score")))
        )
        print(name, *(f"{len(worst & each) / len(worst):.1%}" for each in lowest), sep="\t")


def fit() -> None:
    """Find the weights of mtkit/translate/confidence.py, on text that no other part reports."""
    valid = read_pairs("medical/valid", "fr")[:300]
    general = (
        read_pairs("newstest/news2008-2012", "de")[::45] + read_pairs("markup/help", "de")[::5]
    )
    rows: list[list[float]] = []
    seen: dict[int, list[float]] = {}

    def record(outputs: Sequence[Output], *others: Any) -> list[float]:
        assert outputs[0].searcher
        return seen.setdefault(outputs[0].searcher.request.number, signals(outputs, *others))

    for pairs, langs, memory in (
        (valid, "en-fr", ()),
        (valid, "en-fr", MEDICAL),
        (general, "en-de", ()),
    ):
        seen.clear()
        with mock.patch("mtkit.translate.confidence.signals", record):
            found = Translator.load(MODEL, langs=langs, memory=memory).translate(
                x for x, _ in pairs
            )
        chrf = [sentence_chrf(text, [y]).score for text, (_, y) in zip(found, pairs, strict=True)]
        rows += [[*values, chrf[number - 1] > USABLE] for number, values in seen.items()]
    x, y = np.array(rows)[:, :-1], np.array(rows)[:, -1]
    best = minimize(lambda w: np.mean(np.logaddexp(0, x @ w) - y * (x @ w)), np.zeros(x.shape[1]))
    print(f"{y.mean():.0%} of {len(y)} are usable. Weights: {tuple(best.x.round(2).tolist())}")


def speed() -> None:
    lines = [source for source, _ in read_pairs("medical/test", "fr")[::8]]
    for name, memory in ("without", ()), ("with", MEDICAL):
        translator = Translator.load(MODEL, langs="en-fr", memory=memory)
        began = time.process_time()
        translator.translate(lines)
        print(f"{name} the memory: {len(lines) / (time.process_time() - began):.1f} lines/CPU s")


def size() -> None:
    """The 200,000 pairs are the medical memory's, and halves of them joined at random."""
    if not (large := WORK / "large.jsonl").exists():
        pairs, draw = read_pairs("medical/memory", "fr"), random.Random(1)
        words = [[side.split() for side in pair] for pair in pairs]
        while len(pairs) < 200_000:
            sides = zip(draw.choice(words), draw.choice(words), strict=True)
            source, target = (" ".join(x[: len(x) // 2] + y[len(y) // 2 :]) for x, y in sides)
            pairs.append((source, target))
        rows = (json.dumps({"en": source, "fr": target}) for source, target in pairs)
        large.write_text("\n".join(rows))
    os.environ["MTKIT_CACHE"] = str(WORK / "cache")
    command = [*MTKIT, "translate", "--model", MODEL, "--langs", "en-fr"]
    # The first start of each fills the cache.
    for name, more in [("no memory", [])] * 2 + [("200,000 pairs", ["--memory", str(large)])] * 2:
        began = sum(os.times()[2:4])
        with (
            subprocess.Popen([*command, *more], stdin=subprocess.PIPE) as process,
            peak_memory(process.pid) as peak,
        ):
            process.communicate(b"Take one tablet a day.")
        print(f"{name}: {sum(os.times()[2:4]) - began:.1f} CPU s, {peak.bytes / 1e6:.0f} MB")
    memory = Translator.load(MODEL, langs="en-fr", memory=large).memory()
    lines, began = [source for source, _ in read_pairs("medical/test", "fr")], time.process_time()
    best_matches(memory, lines)
    print(f"A look-up takes {1000 * (time.process_time() - began) / len(lines):.1f} ms")


if __name__ == "__main__":
    parts = {
        x.__name__: x
        for x in (medical, news, changes, catalogues, tuned, confidence, fit, speed, size)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"by default all: {', '.join(parts)}")
    parser.add_argument("--work", type=Path, default=WORK)
    arguments = parser.parse_args()
    (WORK := arguments.work).mkdir(parents=True, exist_ok=True)
    logging.disable(logging.WARNING)
    print(machine())
    for part in arguments.parts or parts:
        parts[part]()
