"""What both protocols ask for: the model for a direction, and texts or files translated."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from mtkit.config.options import Options
from mtkit.config.prompt import Direction
from mtkit.formats.documents.formats import open_document
from mtkit.formats.documents.tags import plain
from mtkit.server.limits import Limits, Refusal
from mtkit.text.languages import closest_language, identify, known_as, language_tag
from mtkit.text.markup import Markup, Tag
from mtkit.translate.doubts import Doubt
from mtkit.translate.translator import Translation, Translator
from mtkit.util.errors import UsageError
from mtkit.util.progress import Task

_CODE = re.compile(r"[A-Za-z]{2,3}([-_][A-Za-z0-9]{2,8}){0,3}")
_LINE_BREAK = re.compile(r"((?<!\s)\s*[\r\n]\s*)")
_ENOUGH_WORDS, _NO_CHANCE = 5, 1e-4  # to be sure that a text is in none of the served languages
_SAMPLE_CHARACTERS = 2000


@dataclass(frozen=True)
class Order:
    """A request for translation, in terms that both protocols share."""

    texts: list[str]
    source: str | None  # by default each text's is detected
    target: str
    format: str | None = None  # of markup: html-fragment or xml-fragment
    ignore_tags: Sequence[str] = ()
    alternatives: int = 0
    align: bool = False
    split: bool = True
    splits_lines: bool = True


@dataclass
class Answer:
    text: str
    source: str
    confidence: float  # from 0 to 1
    alternatives: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    alignment: list[tuple[int, int]] = field(default_factory=list)


class Service:
    def __init__(
        self, translators: Sequence[Translator], langs: str | None, limits: Limits
    ) -> None:
        """The first model that has a direction serves it. `langs` names the only ones to serve."""
        self.limits = limits
        self._routes: dict[Direction, tuple[Translator, str]] = {}
        for translator in translators:
            for direction in translator.model.all_directions():
                tags = Direction(*map(language_tag, direction))
                self._routes.setdefault(tags, (translator, str(direction)))
        self._find = lru_cache(4096)(self._find_direction)
        if langs:
            pairs = (each.strip().partition("-") for each in langs.split(","))
            self._routes = {
                x: self._routes[x] for x in [self._direction(a, b) for a, _, b in pairs]
            }
            self._find.cache_clear()
        if not self._routes:
            raise UsageError("This model knows no direction. Import it with --langs.")
        if any(each.options.glossary for each in translators):
            if len(self._routes) > 1:
                raise UsageError("A glossary is for one direction. Name that with --langs.")
            translator, its_langs = next(iter(self._routes.values()))
            translator.pipeline(translator.options.updated({"langs": its_langs}))  # to fail now

    @property
    def directions(self) -> list[Direction]:
        return list(self._routes)

    def detect(self, text: str, among: Sequence[str]) -> tuple[str, float]:
        """Choose the likeliest of these languages, unless the text is clearly in another."""
        probabilities = identify(text[:_SAMPLE_CHARACTERS])
        best = max(among, key=lambda code: probabilities.get(known_as(code) or "", 0))
        probability = probabilities.get(known_as(best) or "", 1)
        if probability < _NO_CHANCE and len(text.split(maxsplit=_ENOUGH_WORDS)) > _ENOUGH_WORDS:
            return next(iter(probabilities.items()))
        return best, probability

    def translate(self, order: Order, task: Task) -> list[Answer]:
        with self.limits.admitting(order.texts):
            answers = [
                Answer(text, *self._source_of(text, order.source, order.target))
                for text in order.texts
            ]
            for source in dict.fromkeys(each.source for each in answers):
                if order.source is None and closest_language(order.target, [source]):
                    continue  # these texts are in the target language already
                translator, options = self._route(source, order)
                in_language = [each for each in answers if each.source == source]
                (_translate_markup if order.format else _translate_lines)(
                    translator, options, order, in_language, task
                )
            return answers

    def translate_file(
        self, content: bytes, name: str, source: str | None, target: str, task: Task
    ) -> tuple[bytes, list[str]]:
        """Give the translated file and the warnings about it."""
        self.limits.check_file(content)
        if source is None:
            document = open_document(content, name, (self._sources_for(target)[0], target))
            sample = " ".join(plain(unit.markup) for unit in document.units[:200])
            source = self._source_of(sample, None, target)[0]
        translator, options = self._route(source, Order([], source, target))
        document = open_document(content, name, translator.pipeline(options).direction)
        text = "".join(plain(unit.markup) for unit in document.units)
        with self.limits.admitting([text], is_file=True):
            translated = translator.translate_document(document, task, options, warn=False)
        return translated, [f"line {line}: {text}" for line, text in sorted(set(document.warnings))]

    def _source_of(self, text: str, source: str | None, target: str) -> tuple[str, float]:
        if source:
            return self._direction(source, target).source, 1.0
        return self.detect(text, self._sources_for(target))

    def _sources_for(self, target: str) -> list[str]:
        served = _closest(target, {each.target for each in self._routes})
        if not served:
            raise Refusal(
                400, f"The target language {target[:20]!r} is not served. See /languages."
            )
        return [each.source for each in self._routes if each.target == served]

    def _direction(self, source: str, target: str) -> Direction:
        if not (direction := self._find(source[:40], target[:40])):
            raise Refusal(
                400, f"No model here translates {source[:20]!r} to {target[:20]!r}. See /languages."
            )
        return direction

    def _find_direction(self, source: str, target: str) -> Direction | None:
        first = _closest(source, {each.source for each in self._routes})
        second = _closest(target, {each.target for each in self._routes if each.source == first})
        return Direction(first, second) if first and second else None

    def _route(self, source: str, order: Order) -> tuple[Translator, Options]:
        translator, langs = self._routes[self._direction(source, order.target)]
        options, count = translator.options, 1 + order.alternatives
        changes = {
            "langs": langs,
            "nbest": count,
            "split": options.split and order.split,
            "beam": options.beam and max(options.beam, count),
        }
        return translator, options.updated(
            changes | {"align": order.align and translator.can_align(langs)}
        )


def _closest(code: str, known: set[str]) -> str | None:
    return closest_language(code, sorted(known)) if _CODE.fullmatch(code) else None


def _translate_markup(
    translator: Translator, options: Options, order: Order, answers: list[Answer], task: Task
) -> None:
    direction = translator.pipeline(options).direction
    documents = [
        open_document(
            x.text.encode(), "The text", direction, order.format, ignore_tags=order.ignore_tags
        )
        for x in answers
    ]
    units = [unit for document in documents for unit in document.units]
    results = iter(translator.candidates(units, task, options))
    for answer, document in zip(answers, documents, strict=True):
        nbests = [next(results) for _ in document.units]
        ranks = range(options.nbest)
        _fill(
            answer,
            [
                document.render([x[min(rank, len(x) - 1)].markup for x in nbests]).decode()
                for rank in ranks
            ],
        )
        answer.warnings = [doubt for best, *_ in nbests for doubt in best.warnings]
        answer.warnings += [Doubt("kept", message) for _, message in document.warnings]


def _translate_lines(
    translator: Translator, options: Options, order: Order, answers: list[Answer], task: Task
) -> None:
    """Line breaks, and the white space around them and around a text, come back as they were."""
    cuts = [_LINE_BREAK.split(each.text.strip()) for each in answers]  # lines, and breaks between
    lines: list[list[str | Markup]] = [list(parts[::2]) for parts in cuts]
    for index, parts in enumerate(cuts):
        if len(parts) > 1 and not order.splits_lines:
            lines[index] = [[Tag("space", x) if i % 2 else x for i, x in enumerate(parts)]]
    results = iter(
        translator.search_block([x for each in lines for x in each], task, options, warn=False)
    )
    for answer, parts, sources in zip(answers, cuts, lines, strict=True):
        nbests = [next(results) for _ in sources]
        before, _, after = (
            answer.text.partition(answer.text.strip()) if parts[0] else (answer.text, "", "")
        )
        breaks = [*parts[1 : 2 * len(nbests) - 1 : 2], after]
        texts = (
            before
            + "".join(
                x[min(rank, len(x) - 1)].text + end for x, end in zip(nbests, breaks, strict=True)
            )
            for rank in range(options.nbest)
        )
        _fill(answer, list(texts))
        answer.warnings = [warning for best, *_ in nbests for warning in best.warnings]
        answer.alignment = _links(parts[::2], [best for best, *_ in nbests])


def _fill(answer: Answer, texts: list[str]) -> None:
    answer.text, *answer.alternatives = dict.fromkeys(texts)


def _links(sources: list[str], translations: list[Translation]) -> list[tuple[int, int]]:
    """Words are counted through the whole text."""
    links, before = [], (0, 0)
    for source, each in zip(sources, translations, strict=False):
        links += [(before[0] + i, before[1] + j) for i, j in each.alignment or ()]
        before = before[0] + len(source.split()), before[1] + len(each.text.split())
    return links
