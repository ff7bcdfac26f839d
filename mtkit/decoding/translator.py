"""Raw text in, raw text out, line for line."""

import logging
import math
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from mtkit.decoding.beam import Hypothesis, length_penalty
from mtkit.decoding.engine import Engine, Source
from mtkit.decoding.insight import word_alignment
from mtkit.decoding.mbr import by_agreement
from mtkit.decoding.network import Network
from mtkit.decoding.options import Options
from mtkit.decoding.parts import Cutter, Translation, best_ways, join
from mtkit.errors import MtkitError, UsageError
from mtkit.model.folder import load_model
from mtkit.model.hardware import default_device, named_device
from mtkit.model.runs import find_model
from mtkit.progress import Task
from mtkit.text.glossary import Glossary
from mtkit.text.languages import space_of
from mtkit.text.lines import normalize
from mtkit.text.subwords import EOS
from mtkit.text.trees import as_penn, from_sequence, parse_trees

log = logging.getLogger(__name__)

Location = str | os.PathLike[str]
_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True)
class Scores:
    """Of a given translation. A pair too long for the model has -inf, and no pieces."""

    score: float  # log P / length penalty, as search scores it
    log_prob: float
    pieces: list[str]  # the last is </s>
    piece_log_probs: list[float]


class Translator:
    """Every method may be called from several threads at once."""

    def __init__(self, engine: Engine, options: Options) -> None:
        self.engine, self._options, self.config = engine, options, engine.model.config
        if options.shortlist and not engine.model.shortlist:
            raise UsageError("This model has no shortlist. Leave out --shortlist.")
        if engine.model.subwords.brackets and (options.glossary or options.no_repeat):
            raise UsageError("A parser takes neither --glossary nor --no-repeat.")
        glossary = Glossary.of(options.glossary or {}, self.config.languages)
        self._cut = Cutter(engine.model, engine.max_pieces, options.split, glossary)

    @classmethod
    def load(
        cls,
        path: Location | Sequence[Location] | None = None,
        *,
        device: str | None = None,
        **options: Any,
    ) -> "Translator":
        """Load a model, checkpoint or run; several are an ensemble.

        The options are those of `mtkit translate`, with `_` for `-`.
        """
        chosen = Options().updated(options)
        paths = [path] if isinstance(path, str | os.PathLike) else path or []
        folders = [find_model(Path(each)) for each in paths] or [find_model(None)]
        place = named_device(str(device)) if device else default_device()
        first, *others = models = [load_model(folder, place) for folder in folders]
        for folder, other in zip(folders[1:], others, strict=True):
            if (other.subwords, other.config.langs) != (first.subwords, first.config.langs):
                raise MtkitError(
                    f"{folder} and {folders[0]} differ in their languages or subwords. An "
                    "ensemble's models need data prepared with the same --vocab-from."
                )
        names = ", ".join(map(str, folders))
        log.info("Translating %s with %s.", first.config.langs, names)
        networks = [
            Network.packed(model.transformer, chosen.uses_int8, chosen.half) for model in models
        ]
        return cls(Engine(first, networks), chosen)

    def translate(self, lines: Iterable[str], **options: Any) -> list[str]:
        """The best translation of each line. Options given here hold for this call."""
        return [best.text for best, *_ in self.search(lines, **options)]

    def search(self, lines: Iterable[str], **options: Any) -> list[list[Translation]]:
        """The `nbest` translations of each line, with their scores."""
        return self._with(options).search_block(_checked(lines))

    def score(self, lines: Iterable[str], translations: Iterable[str]) -> list[Scores]:
        """How likely the model finds each given translation. Lines are not split."""
        sources, targets = _checked(lines), _checked(translations)
        if len(sources) != len(targets):
            raise UsageError(f"{len(sources)} lines need as many translations, not {len(targets)}.")
        return self.score_block(sources, targets)

    def search_block(
        self, lines: Sequence[str], task: Task | None = None, warn: bool = True
    ) -> list[list[Translation]]:
        """The lines follow those that `task` has counted."""
        task, options = task or Task(""), self._options
        done = int(task.done)
        parts = [self._cut(line, number, warn) for number, line in enumerate(lines, done + 1)]
        sources = [source for sources in parts for source in sources]
        found = {}
        for index, hypotheses in self.engine.search(sources, options):
            if warn:
                self._warn_of_loss(sources[index], hypotheses)
            found[index] = self._as_text(sources[index], hypotheses)
            task.done = done + len(lines) * len(found) // len(sources)
        task.done = done + len(lines)

        in_order = (found[index] for index in range(len(sources)))
        return [
            self._line(line, [next(in_order) for _ in own])
            for line, own in zip(lines, parts, strict=True)
        ]

    def align(self, translation: Translation) -> list[tuple[int, int]]:
        return word_alignment(
            self.engine.networks[0], self.engine.model.subwords, translation.parts
        )

    def score_block(
        self, lines: Sequence[str], translations: Sequence[str], task: Task | None = None
    ) -> list[Scores]:
        task, subwords = task or Task(""), self.engine.model.subwords
        if subwords.brackets:
            for number, tree in enumerate(translations, int(task.done) + 1):
                list(parse_trees([tree], "The given trees", number))
        sources = subwords.encode(map(normalize, lines))
        pairs = zip(sources, subwords.encode_target(map(normalize, translations)), strict=True)
        results = [Scores(-math.inf, -math.inf, [], [])] * len(lines)
        fitting = {}
        for index, pair in enumerate(pairs):
            if max(map(len, pair)) <= self.engine.max_pieces:
                fitting[index] = pair
            else:
                limit, number = self.engine.max_pieces, int(task.done) + index + 1
                log.warning("Line %d has more than %d pieces, and gets no score.", number, limit)
        alpha = self.engine.alpha(self._options)
        for index, each in zip(fitting, self.engine.force(list(fitting.values())), strict=True):
            score = sum(each) / length_penalty(len(each), alpha)
            names = subwords.names([*fitting[index][1], EOS])
            results[index] = Scores(score, sum(each), names, each)
        task.done += len(lines)
        return results

    def _with(self, changes: dict[str, Any]) -> "Translator":
        if not changes:
            return self
        options = self._options.updated(changes)
        if (options.uses_int8, options.half) != (self._options.uses_int8, self._options.half):
            raise UsageError(
                "half, int8 and fast change the weights: give them to Translator.load."
            )
        return Translator(self.engine, options)

    def _warn_of_loss(self, source: Source, hypotheses: list[Hypothesis]) -> None:
        line, limit = source.place[0], self.engine.limit(source)
        if not hypotheses:
            log.warning("Line %d is left blank: its scores are not finite. Try --no-half.", line)
        elif len(hypotheses[0].pieces) >= limit and not self.engine.model.subwords.brackets:
            log.warning("Line %d: the translation is cut at its limit of %d pieces.", line, limit)

    def _as_text(self, source: Source, hypotheses: list[Hypothesis]) -> list[Translation]:
        subwords, found = self.engine.model.subwords, []
        for each in hypotheses:
            if subwords.brackets:  # one item for each bracket and word
                names = subwords.names(filter(subwords.starts_word, each.pieces))
                text = " ".join(name[1:] or "_" for name in names)
            else:
                text = subwords.decode(each.pieces)
            found.append(Translation(text, each.score, ((source.pieces, each.pieces),)))
        if self._options.mbr and found:
            return [found[index] for index in by_agreement([each.text for each in found])]
        return found

    def _line(self, line: str, parts: list[list[Translation]]) -> list[Translation]:
        count, space = self._options.nbest, space_of(self.config.target_language)
        if not (parts and all(parts)):  # a blank line, or a model whose weights are not finite
            return [Translation("", -math.inf if parts else 0.0)] * count
        # Samples stay samples: the first of each part, then the second of each.
        ways = zip(*parts, strict=False) if self._options.samples else best_ways(parts, count)
        found = [join(way, space) for way in ways][:count]
        if self.engine.model.subwords.brackets:
            trees = (from_sequence(each.text.split(), line.split()) for each in found)
            found = [replace(x, text=as_penn(tree)) for x, tree in zip(found, trees, strict=True)]
        return found


def _checked(lines: Iterable[str]) -> list[str]:
    if isinstance(lines, str):
        raise UsageError("Give a list of lines, not one string: [text].")
    lines = list(lines)
    for number, line in enumerate(lines, 1):
        if not isinstance(line, str) or _SURROGATE.search(line):
            raise UsageError(f"Line {number} is not Unicode text: {line!r:.60}. Give a str.")
    return lines
