"""Look a line up in the memory: as a whole, and else sentence by sentence."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from mtkit.backends.base import Example
from mtkit.memory.adapt import adapted
from mtkit.memory.index import EXACT, SAME_WORDS, Entry, Match, Memory
from mtkit.memory.repair import repaired
from mtkit.memory.tokens import spelled
from mtkit.text.markup import Markup, Tag, TaggedLine, visible_text
from mtkit.translate.steps.annotate import Annotated, annotate
from mtkit.translate.steps.render import as_markup
from mtkit.translate.steps.segment import NearMatch, Segmenter, Sentence
from mtkit.translate.steps.verify import reading_faults

NEAR = 40  # the least match that steers the model


@dataclass(slots=True)
class Recalled:
    """What the memory has for a line."""

    sentences: list[Sentence]
    known: dict[int, str] = field(default_factory=dict)  # by sentence: its text, with stand-ins
    markup: Markup | None = None  # the whole translation, if no tag is left to be placed
    match: int = 0
    entry: Entry | None = None

    @property
    def unknown(self) -> list[Sentence]:
        return [x for index, x in enumerate(self.sentences) if index not in self.known]


def recall(line: Annotated, memory: Memory, segmenter: Segmenter) -> Recalled:
    if not (memory and line.text):
        return Recalled(list(segmenter.sentences(line)))
    matches = memory.find(line.request.line or line.request.markup)
    for match in _same(matches):
        if markup := _with_own_tags(line, match, segmenter):
            whole = segmenter.whole(line)
            text = _translation(line, whole, match, segmenter) or match.entry.target
            return Recalled([whole], {0: text}, markup, *match)

    sentences = list(segmenter.sentences(line))
    if sentences[1:] and _same(matches) and not line.cuts:
        whole = segmenter.whole(line)
        recalled = _by_sentence(line, [whole], [matches], segmenter)
        if recalled.known and not whole.is_fragment:
            return recalled
    found = [matches]
    if sentences[1:]:
        # An entry of several sentences may serve each of the line's, but only as a near match.
        shared = [Match(min(score, SAME_WORDS - 1), entry) for score, entry in matches]
        own = (memory.find(_plain(line, sentence)) for sentence in sentences)
        found = [sorted([*each, *shared], key=lambda match: -match.score) for each in own]
    return _by_sentence(line, sentences, found, segmenter)


def _with_own_tags(line: Annotated, match: Match, segmenter: Segmenter) -> Markup:
    """Give the whole translation, or nothing if the entry does not show where each tag belongs."""
    request = line.request
    if match.score == EXACT and request.line:  # unlike a document, a line can hold any tags
        request.write = spelled
        return [" ".join(map(str.strip, match.entry.target.splitlines()))]
    target = adapted(request.markup, match, request.direction, segmenter.truecase)
    markup = as_markup(target or [])
    is_whole = _tags(markup) == _tags(request.markup) and not any(reading_faults(line, markup))
    return markup if is_whole else []


def _by_sentence(
    line: Annotated, sentences: list[Sentence], found: Sequence[list[Match]], segmenter: Segmenter
) -> Recalled:
    """The line's match is the mean of its sentences' matches, by their lengths."""
    recalled, used = Recalled(sentences), list[tuple[int, Match]]()
    for index, (sentence, matches) in enumerate(zip(sentences, found, strict=True)):
        texts = ((_translation(line, sentence, x, segmenter), x) for x in _same(matches))
        text, match = next((each for each in texts if each[0]), ("", None))
        if match:
            recalled.known[index] = text
            used.append((len(sentence.text), match))
        elif sentence.pieces and matches and matches[0].score >= NEAR:
            sentence.near = _near(line, sentence, matches[0].entry, segmenter)
            used.append((len(sentence.text), matches[0]))
    if used:
        counted = {
            i: len(x.text) for i, x in enumerate(sentences) if x.pieces or i in recalled.known
        }
        mean = sum(length * match.score for length, match in used) // sum(counted.values())
        is_known = all(index in recalled.known for index in counted)
        recalled.match = min(mean, SAME_WORDS if is_known else SAME_WORDS - 1)
        recalled.entry = max(used, key=lambda each: each[0] * each[1].score)[1].entry
    return recalled


def _near(
    line: Annotated, sentence: Sentence, entry: Entry, segmenter: Segmenter
) -> NearMatch | None:
    """Read an entry as the model reads a sentence, and write its target as the model would."""
    request = replace(line.request, markup=TaggedLine(entry.source).markup)
    if not (other := annotate(request, line.is_protected, line.keep)).text:
        return None
    old, truecase, subwords = segmenter.whole(other), segmenter.truecase, sentence.subwords
    # Where the entry's placeables cannot be matched, its other words still count.
    target = _translation(other, old, Match(SAME_WORDS, entry), segmenter)
    target = target or visible_text(TaggedLine(entry.target).markup)
    if old.style == "upper" and target.isupper():
        target = truecase(target, "upper", request.direction.target)
    source, target, unsure = repaired(sentence.text, old.text, target, truecase.is_known)
    (sources,), (targets,) = subwords.encode([source]), subwords.encode_target([target])
    if not targets or max(len(sources), len(targets)) > segmenter.longest(request):
        return None
    weights, ends = [1.0] * (len(targets) + 1), subwords.encoded_ends(target, is_target=True)
    for offset in unsure:
        weights[bisect_right(ends, offset)] = 0.0
    pair = request.prompt[0] + sources, request.prompt[1] + targets
    return NearMatch(entry, Example(pair, [0.0] * len(request.prompt[1]) + weights))


def _same(matches: list[Match]) -> list[Match]:
    return [match for match in matches if match.score >= SAME_WORDS]


def _tags(markup: Markup) -> list[int]:
    return sorted(id(item) for item in markup if isinstance(item, Tag))


def _markup(line: Annotated, sentence: Sentence) -> Markup:
    """Give a sentence's text with a tag for each placeable. The tag's payload is its spelling."""
    markup: Markup = []
    position = sentence.start
    for slot, stand_in in sentence.stand_ins:
        if not slot.is_hidden:
            tag = Tag("word", stand_in, spelled([slot.tag]) or spelled(slot.content))
            markup += [line.text[position : slot.start], tag]
            position = slot.end
    return [*markup, line.text[position : sentence.end]]


def _plain(line: Annotated, sentence: Sentence) -> Markup:
    """Give a sentence with its placeables as text, as an entry has them."""
    tags = iter([slot.tag for slot, _ in sentence.stand_ins if not slot.is_hidden])
    return as_markup([x if isinstance(x, str) else next(tags) for x in _markup(line, sentence)])


def _translation(line: Annotated, sentence: Sentence, match: Match, segmenter: Segmenter) -> str:
    """Write an entry's target as the model would write it for a sentence, if that can be done."""
    markup = _markup(line, sentence)
    target = adapted(markup, match, line.request.direction, segmenter.truecase) or []
    return "".join(x if isinstance(x, str) else x.text for x in target)
