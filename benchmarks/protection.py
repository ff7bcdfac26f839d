"""How well words are aligned, how tags, terms and capitals survive, and what that costs.

Settings were chosen on the first half of each set, and the second half is reported.
"""

import argparse
import json
import logging
import re
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import TypeVar
from xml.etree import ElementTree

from measure import PUBLIC_DATA, machine
from sacrebleu import corpus_bleu, corpus_chrf

from mtkit import Translator
from mtkit.backends.choice import backends_for
from mtkit.text.lines import normalize, read_lines
from mtkit.translate.glossary import Glossary
from mtkit.translate.steps.annotate import annotate
from mtkit.translate.steps.links import word_links
from mtkit.translate.steps.project import project
from mtkit.translate.steps.request import Requests
from mtkit.translate.steps.search import Searcher
from mtkit.translate.steps.segment import Segmenter

Item = TypeVar("Item")


def half(items: list[Item], second: bool) -> list[Item]:
    return items[len(items) // 2 :] if second else items[: len(items) // 2]


def parsed(line: str) -> ElementTree.Element:
    return ElementTree.fromstring(f"<line>{line}</line>")


def text_of(element: ElementTree.Element) -> str:
    return "".join(element.itertext())


def tags(translator: Translator, data: Path, second: bool) -> None:
    sides = (half(list(read_lines(data / f"markup/help.{x}.gz")), second) for x in ("en", "de"))
    pairs = [(source, target) for source, target in zip(*sides, strict=True) if "<" in source]
    sources, references = ([parsed(line) for line in side] for side in zip(*pairs, strict=True))
    outputs = [parsed(line) for line in translator.translate([source for source, _ in pairs])]
    complete = sum(
        Counter(x.tag for x in source.iter()) == Counter(x.tag for x in output.iter())
        for source, output in zip(sources, outputs, strict=True)
    )
    bare = translator.translate(list(map(text_of, sources)), protect=False)
    wanted = [list(map(text_of, references))]
    scores = (corpus_bleu(texts, wanted).score for texts in (list(map(text_of, outputs)), bare))
    print(f"Well formed, with their own tags: {complete} of {len(pairs)} lines")
    print("BLEU without the tags: {:.2f}; of the bare text: {:.2f}".format(*scores))

    spans: list[tuple[str, ...]] = []  # the n-th of a name in source, output and reference
    for trees in zip(sources, outputs, references, strict=True):
        for name in sorted({x.tag for x in trees[0].iter()} - {"line"}):
            spans += zip(*(map(text_of, tree.iter(name)) for tree in trees), strict=False)
    alone = translator.translate([span[0] for span in spans], protect=False)
    ours, theirs = (
        corpus_chrf(texts, [[span[2] for span in spans]]).score
        for texts in ([span[1] for span in spans], alone)
    )
    print(
        f"chrF of {len(spans)} spans: {ours:.1f}; translated alone: {theirs:.1f}; ratio "
        f"{ours / theirs:.2f}"
    )


def alignment(translator: Translator, data: Path, second: bool) -> None:
    """The alignment error rate (Och and Ney 2003), when the model is forced to write the French."""
    pairs, gold = (
        half(list(read_lines(data / f"word-alignment/enfr.{x}")), second)
        for x in ("src-tgt", "gold")
    )
    model = translator.model
    options = translator.options.updated({"langs": "en-fr", "split": False, "protect": False})
    backend = backends_for([(model, translator.folders[0])], options, None)[0]()
    requests, segmenter = Requests(model, options), Segmenter(model, options)
    right = total = 0
    for pair, marked in zip(pairs, gold, strict=True):
        source, target = map(normalize, pair.split("|||"))
        line = annotate(requests.of(source, 1), False, ())
        (sentence,) = segmenter.sentences(line)
        searcher = Searcher(model, line.request, backend, lambda *_: [], False)
        links = set(word_links(line, project(line, [searcher.forced(sentence, target)]).items))
        sure, possible = (
            {(int(i) - 1, int(j) - 1) for i, j in re.findall(rf"(\d+)[{marks}](\d+)", marked)}
            for marks in ("-", "-p")
        )
        right += len(links & sure) + len(links & possible)
        total += len(links) + len(sure)
    print(f"Alignment error rate on {len(pairs)} pairs: {100 * (1 - right / total):.1f}")


def terms(translator: Translator, data: Path, second: bool) -> None:
    everything = [json.loads(line) for line in read_lines(data / "terminology/en-de.jsonl")]
    rows = half(everything, second)
    sources, references = [row["en"] for row in rows], [[row["de"] for row in rows]]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "glossary.tsv")
        entries = [f"{x}\t{y}\n" for row in everything for x, y in row["terms"].items()]
        path.write_text("".join(["en\tde\n", *entries]), encoding="utf-8")
        glossary = Glossary.of(path, ("en", "de"))
        for label, chosen in (("Without the glossary", None), ("With it", path)):
            outputs = translator.translate(sources, glossary=chosen)
            wanted = list(map(glossary.in_source, sources))
            have, total = sum(map(glossary.count, wanted, outputs)), sum(map(len, wanted))
            given = [
                (y, output)
                for row, output in zip(rows, outputs, strict=True)
                for y in row["terms"].values()
            ]
            exact = sum(term.lower() in output.lower() for term, output in given)
            inflected = sum(bool(glossary.occurrences([term], output)) for term, output in given)
            print(
                f"{label}: chrF {corpus_chrf(outputs, references).score:.2f}; {have} of {total} "
                f"matches; of each line's own {len(given)} terms, {inflected} in some form and "
                f"{exact} letter for letter"
            )


def capitals(translator: Translator, data: Path, second: bool) -> None:
    name = "test_2016_flickr" if second else "val"
    sources, references = (list(read_lines(data / f"multi30k/{name}.{x}.gz")) for x in ("en", "de"))
    title = [re.sub(r"(?<![\w'])\w", lambda letter: letter[0].upper(), line) for line in sources]
    for label, lines in (
        ("As it is", sources),
        ("Capitals", [x.upper() for x in sources]),
        ("Title Case", title),
    ):
        scores = (
            corpus_bleu(
                translator.translate(lines, protect=protect), [references], lowercase=True
            ).score
            for protect in (True, False)
        )
        print("{}: lower-cased BLEU {:.2f}; with --no-protect {:.2f}".format(label, *scores))


def cost(translator: Translator, data: Path, second: bool) -> None:
    sources, references = (
        half(list(read_lines(data / f"newstest/newstest2013.{x}.gz")), second) for x in ("en", "de")
    )
    outputs: dict[bool, list[str]] = {True: [], False: []}
    seconds = {True: 0.0, False: 0.0}
    for start in range(0, len(sources), 300):  # in turns, since a machine's speed drifts
        for protect, texts in outputs.items():
            began = time.monotonic()
            texts += translator.translate(sources[start : start + 300], protect=protect)
            seconds[protect] += time.monotonic() - began
    for protect, texts in outputs.items():
        bleu, speed = corpus_bleu(texts, [references]).score, len(texts) / seconds[protect]
        print(f"newstest2013, protect={protect}: BLEU {bleu:.2f}, {speed:.1f} lines/s")


def main() -> None:
    parts = {part.__name__: part for part in (alignment, tags, terms, capitals, cost)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=list(parts), default=list(parts))
    parser.add_argument("--model", default="google-t5/t5-small")
    parser.add_argument("--captions", default="runs/multi30k", help="the model for capitals")
    parser.add_argument("--data", type=Path, default=PUBLIC_DATA)
    parser.add_argument("--first-half", action="store_true", help="to choose settings on")
    parser.add_argument("--fast", action="store_true", help="as for translate")
    args = parser.parse_args()
    logging.disable(logging.WARNING)
    print(machine())
    for name in args.parts:
        model = args.captions if name == "capitals" else args.model
        translator = Translator.load(model, langs="en-de", fast=args.fast)
        parts[name](translator, args.data, not args.first_half)


if __name__ == "__main__":
    main()
