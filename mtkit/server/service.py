"""What both protocols ask for: the model for a direction, and texts or files translated."""

import re
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from pathlib import PurePath
from typing import NamedTuple

from mtkit.config.options import Options
from mtkit.config.prompt import Direction
from mtkit.formats.documents.formats import SUFFIXES, format_of, open_document, output_name
from mtkit.formats.documents.tags import plain
from mtkit.server.corrections import Correction, Corrections
from mtkit.server.limits import Limits, Refusal
from mtkit.server.sentences import Sentence, sentences_of
from mtkit.text.languages import closest_language, identify, known_as, language_tag
from mtkit.text.markup import Markup, Tag
from mtkit.translate.doubts import Doubt
from mtkit.translate.pipeline import Candidate
from mtkit.translate.translator import Translation, Translator
from mtkit.util.errors import UsageError
from mtkit.util.progress import Task

CODE = r"[A-Za-z]{2,3}([-_][A-Za-z0-9]{2,8}){0,3}"
_SPELLINGS = {"zt": "zh-Hant", "pb": "pt-BR"}  # LibreTranslate's own
_BLANK = b" \t\r\n\0\xef\xbb\xbf\xff\xfe"  # white space and byte-order marks, in UTF-8 or UTF-16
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
    terms: dict[str, str] | None = None  # they win over those of the server's own glossary


@dataclass
class Answer:
    text: str
    source: str
    probability: float  # that this is the source language
    alternatives: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    alignment: list[tuple[int, int]] = field(default_factory=list)
    match: int = 0  # the least of any line, as is the confidence
    confidence: float = 1.0


class TranslatedFile(NamedTuple):
    name: str
    content: bytes
    characters: int  # of the source's text
    warnings: list[str]


class Service:
    def __init__(
        self,
        translators: Sequence[Translator],
        langs: str | None,
        limits: Limits,
        corrections: Corrections | None = None,
    ) -> None:
        """The first model that has a direction serves it. `langs` names the only ones to serve."""
        self.limits, self.corrections, self._learning = limits, corrections, threading.Lock()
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
        for translator, its_langs in self._routes.values():
            translator.memory(its_langs)  # so that no request waits for its files
        self._learn()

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
        self.limits.check_texts(order.texts)
        with self.limits.admitting(sum(map(len, order.texts))):
            answers = [
                Answer(text, *self._source_of(text, order.source, order.target))
                for text in order.texts
            ]
            for source in dict.fromkeys(each.source for each in answers):
                if order.source is None and _closest(order.target, {source}):
                    continue  # these texts are in the target language already
                translator, options = self._route(source, order)
                in_language = [each for each in answers if each.source == source]
                (_translate_markup if order.format else _translate_lines)(
                    translator, options, order, in_language, task
                )
            return answers

    def translate_file(self, content: bytes, name: str, order: Order, task: Task) -> TranslatedFile:
        self._check_file(content, name)
        read = partial(open_document, content, name, check_size=self.limits.check_characters)
        source, target = order.source, order.target
        if source is None:
            units = read((self._sources_for(target)[0], target)).units
            sample = " ".join(plain(unit.markup) for unit in units[:200])
            source = self._source_of(sample, None, target)[0]
        translator, options = self._route(source, order)
        document = read(translator.direction(options.langs))
        with self.limits.admitting(document.characters):
            translated = translator.translate_document(document, task, options)
        warnings = [f"line {line}: {message}" for line, message in document.messages()]
        if not (document.units or warnings):
            warnings = ["The file has no text to translate."]
        new_name = _new_name(name, source, target)
        return TranslatedFile(new_name, translated, document.characters, warnings)

    def correct(self, text: str, better: str, source: str | None, target: str) -> None:
        """Store a translation line by line, since that is how texts are translated."""
        if not self.corrections:
            raise Refusal(403, "Suggestions are off. Start the server with --corrections FILE.")
        self.limits.check_texts([text, better])
        direction = self._direction(self._source_of(text, source, target)[0], target)
        sides = [_LINE_BREAK.split(each.strip())[::2] for each in (text, better)]
        if not all(side[0] for side in sides) or "\0" in text + better:
            raise Refusal(400, "Give a text as q, and its translation as s.")
        if len(sides[0]) != len(sides[1]):
            raise Refusal(400, "A translation needs as many lines as its text.")
        self.corrections.add([Correction(*direction, *pair) for pair in zip(*sides, strict=True)])

    def sentences(self, text: str, source: str | None, target: str) -> tuple[str, list[Sentence]]:
        """Give a text's language, and its sentences."""
        self.limits.check_texts([text])
        source = self._source_of(text, source, target)[0]
        direction = self._direction(source, target)
        return source, sentences_of(text, direction, self._routes[direction][0].options.split)

    def _learn(self) -> None:
        """Remember the new corrections in the file's order, so that all copies come to agree."""
        if not self.corrections:
            return
        with self._learning:
            news: dict[Direction, list[tuple[str, str]]] = {}
            for each in self.corrections.news():
                if direction := self._find(each.source_lang, each.target_lang):
                    news.setdefault(direction, []).append((each.source, each.target))
            for direction, pairs in news.items():
                translator, langs = self._routes[direction]
                translator.remember_pairs(pairs, langs)

    def _check_file(self, content: bytes, name: str) -> None:
        if not (format := format_of(name)):
            raise Refusal(
                400,
                f"{name}: this kind of file cannot be translated. Save it as .docx, .html or .txt. "
                f"The formats: {' '.join(SUFFIXES)}",
            )
        if not content.strip(_BLANK):
            raise Refusal(400, f"{name}: the file is empty. Check that it was saved.")
        self.limits.check_file(content, format)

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
        self._learn()
        translator, langs = self._routes[self._direction(source, order.target)]
        options, count = translator.options, 1 + order.alternatives
        changes: dict[str, object] = {
            "langs": langs,
            "nbest": count,
            "split": options.split and order.split,
            "beam": options.beam and max(options.beam, count),
        }
        if order.terms:
            own = options.glossary or ()
            changes["glossary"] = (*(own if isinstance(own, tuple) else [own]), order.terms)
        changes["align"] = order.align and translator.can_align(langs)
        return translator, options.updated(changes)


def _closest(code: str, known: set[str]) -> str | None:
    code = _SPELLINGS.get(code.lower(), code)
    return closest_language(code, sorted(known)) if re.fullmatch(CODE, code) else None


def _new_name(name: str, source: str, target: str) -> str:
    """Name a translation. Its language takes the source's place, as in film.en.srt."""
    path = PurePath(name)
    stem, _, code = path.stem.rpartition(".")
    return output_name(stem + path.suffix if stem and _closest(code, {source}) else name, target)


def _translate_markup(
    translator: Translator, options: Options, order: Order, answers: list[Answer], task: Task
) -> None:
    direction = translator.direction(options.langs)
    read = partial(open_document, ignore_tags=order.ignore_tags, keeps_lines=order.splits_lines)
    documents = [read(x.text.encode(), "The text", direction, order.format) for x in answers]
    units = [unit for document in documents for unit in document.units]
    results = iter(translator.candidates(units, task, options))
    for answer, document in zip(answers, documents, strict=True):
        nbests = [next(results) for _ in document.units]
        ranks = range(options.nbest)
        texts = (
            document.render([x[min(rank, len(x) - 1)].markup for x in nbests]) for rank in ranks
        )
        _fill(answer, [text.decode() for text in texts], [best for best, *_ in nbests])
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
        _fill(answer, list(texts), [best for best, *_ in nbests])
        answer.alignment = _links(parts[::2], [best for best, *_ in nbests])


def _fill(answer: Answer, texts: list[str], parts: Sequence[Candidate | Translation]) -> None:
    answer.text, *answer.alternatives = dict.fromkeys(texts)
    answer.warnings = [warning for each in parts for warning in each.warnings]
    answer.match = min((each.match for each in parts), default=0)
    answer.confidence = min((each.confidence for each in parts), default=1.0)


def _links(sources: list[str], translations: list[Translation]) -> list[tuple[int, int]]:
    """Words are counted through the whole text."""
    links, before = [], (0, 0)
    for source, each in zip(sources, translations, strict=False):
        links += [(before[0] + i, before[1] + j) for i, j in each.alignment or ()]
        before = before[0] + len(source.split()), before[1] + len(each.text.split())
    return links
