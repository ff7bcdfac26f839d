"""SRT and WebVTT. A sentence is translated whole, and shared out over its lines again.

pysubs2 reads the timings. Its writer is not used, since it drops cue settings, notes and styles.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from html import escape, unescape
from itertools import accumulate, pairwise

import regex
from pysubs2.formats.subrip import SubripFormat
from pysubs2.formats.webvtt import WebVTTFormat

from mtkit.formats.documents import tags
from mtkit.formats.documents.base import TextDocument
from mtkit.formats.documents.tags import has_words, kind_of, merged, plain, tag, trim, written
from mtkit.text.languages import space_of
from mtkit.text.markup import Markup, Tag

MAX_LINE = 10_000  # characters
MAX_PAUSE = 2000  # milliseconds inside a sentence
MAX_LINES = 12  # of a sentence, since automatic captions have no full stops

_TAG = regex.compile(r"(</?\w[^<>]*>|\{\\[^{}]*\}|\{[yY]:\w+\}|[♪♫]+)")
_LIKE_A_TIMING = regex.compile(r"\s*[\d:]{3,}:\d+[,.]\d+\s*[-–—=>→]+\s*[\d:]{3,}:\d")
_SPEAKER = regex.compile(r"\s*(?:[-–—](?![-\d])|>>)\s*")
_STOP = regex.compile(r"""[\p{Sentence_Terminal}…\])]["'”’»«」』]*$""")
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}"
_WORD_START = regex.compile(
    rf"(?<=\s)(?=[^\s!?:;»])|(?<=[{_UNSPACED}、。，！？])(?=[\p{{L}}\d「（])(?!ー)|(?<=\w)(?=[{_UNSPACED}])"
)


@dataclass
class _Line:
    start: int
    end: int
    before: Markup
    text: Markup
    after: Markup
    voice: str
    starts_cue: bool
    starts_sentence: bool
    ends_sentence: bool


class Srt(TextDocument):
    def _read(self, text: str) -> None:
        sentence: list[_Line] = []
        for line in self._lines(text):
            is_other = sentence and line.voice not in ("", sentence[0].voice)
            if line.starts_sentence or is_other:
                self._add_sentence(sentence)
                sentence = []
            sentence += [line] if line.text else []
            if line.ends_sentence or len(sentence) == MAX_LINES:
                self._add_sentence(sentence)
                sentence = []
        self._add_sentence(sentence)

    def _lines(self, text: str) -> Iterator[_Line]:
        lines, cue_end = text.split("\n"), 0
        timings = [index for index, line in enumerate(lines) if self._is_timing(line)]
        self._check(text, bool(timings))
        for number, line in enumerate(lines, 1):
            if _LIKE_A_TIMING.match(line[:200]) and not self._is_timing(line):
                raise self.error(number, "this timing lacks its -->. Correct it.")
        for timing, following in pairwise([*timings, len(lines)]):
            if len(times := _times(lines[timing][:200])) < 2:
                raise self.error(timing + 1, "this timing cannot be read. Correct it.")
            is_late, cue_end = times[0] - cue_end > MAX_PAUSE, times[1]
            cue = self._cue(lines[timing + 1 : following], following == len(lines))
            for index, raw in enumerate(cue):
                yield self._line(raw, timing + 1 + index, not index, is_late and not index)

    def _is_timing(self, line: str) -> bool:
        return "-->" in line and line.lstrip()[:1].isdigit() and ":" in line.partition("-->")[0]

    def _check(self, text: str, has_cues: bool) -> None:
        if text.strip() and not has_cues:
            raise self.error(None, "it has no timings, so it is not SRT. Save it as SRT.")

    def _cue(self, lines: list[str], is_last: bool) -> list[str]:
        """The lines of text, of those between two timings."""
        has_number = not is_last and lines and lines[-1].strip().isdigit()
        return lines[:-1] if has_number else lines

    def _line(self, raw: str, index: int, starts_cue: bool, is_late: bool) -> _Line:
        self.limit(len(raw), MAX_LINE, "characters in a line", index + 1)
        parts = enumerate(_TAG.split(raw))
        markup = merged(_tag(x) if i % 2 else self._unescape(x) for i, x in parts)
        first = next((i for i, x in enumerate(markup) if isinstance(x, str)), 0)
        if dash := _SPEAKER.match(plain(markup[first : first + 1])):
            rest = plain([markup[first]])[dash.end() :]
            markup[first : first + 1] = merged([tag("mark", self._escape(dash[0])), rest])
        for half in tags.unpaired(markup):  # its other half is on another line
            markup[half] = tag("mark", written([markup[half]], str))
        before, text, after = trim(markup)
        voice = found[1] if (found := regex.search(r"<v[ .]([^<>]*)>", raw)) else ""
        is_alone = bool(regex.search(r"<\d[\d:.]+>|[♪♫]", raw))  # a timing must stay in its cue
        starts = is_alone or is_late or bool(dash) or plain(text).startswith(("[", "("))
        ends = is_alone or bool(_STOP.search(plain(text)[-9:]))
        start = self.template.line_starts[index]
        return _Line(start, start + len(raw), before, text, after, voice, starts_cue, starts, ends)

    def _add_sentence(self, lines: list[_Line]) -> None:
        space = space_of(self.languages[0])
        markup = [part for line in lines for part in (space, *line.text)][1:]
        if not has_words(markup):
            return
        translated = self.add(markup, self.template.line(lines[0].start))

        def write() -> str:
            parts, position = [], lines[0].start - 1
            for line, share in zip(lines, _share(translated(), lines), strict=True):
                text = written([*line.before, *share, *line.after], self._escape)
                line_end = "\n" * bool(share)  # an empty line would end the cue
                parts += [self.template.text[position : line.start - 1], line_end]
                parts.append(text.replace("-->", "→"))
                position = line.end
            return "".join(parts)

        self.template.replace(lines[0].start - 1, lines[-1].end, write)

    def _unescape(self, text: str) -> str:
        return text

    def _escape(self, text: str) -> str:
        """SRT has no escapes, so what would start a tag becomes a look-alike."""
        return regex.sub(r"\{(?=\\|\w:)", "(", regex.sub(r"<(?=/?[A-Za-z])", "‹", text))


class WebVtt(Srt):
    def _is_timing(self, line: str) -> bool:
        return "-->" in line and ":" in line.partition("-->")[0]

    def _check(self, text: str, has_cues: bool) -> None:
        if not text.lstrip().startswith("WEBVTT"):
            raise self.error(1, "it does not start with WEBVTT. Save it as WebVTT.")
        if stated := regex.match(r"(?:.+\n){1,9}?Language: *([\w-]+)", text):
            self.template.replace(*stated.span(1), self.target)

    def _cue(self, lines: list[str], is_last: bool) -> list[str]:
        return lines[: [*lines, ""].index("")]

    def _unescape(self, text: str) -> str:
        return unescape(text)

    def _escape(self, text: str) -> str:
        return super()._escape(escape(text, quote=False))


def _times(line: str) -> list[int]:
    """In milliseconds. Files of either format have the other's kind too."""
    kinds = (SubripFormat, WebVTTFormat)
    return max(([x.timestamp_to_ms(t) for t in x.TIMESTAMP.findall(line)] for x in kinds), key=len)


def _tag(raw: str) -> Tag:
    name = regex.match(r"</?([a-zA-Z]+)", raw)
    if not name or name[1] == "v":
        return tag("mark", raw)
    return tag("close" if raw[1] == "/" else "open", raw, name[1].lower())


def _words(markup: Markup) -> list[Markup]:
    """Each with the space after it. An opening tag goes with the word that follows."""
    text = plain(markup)
    starts = [found.start() for found in _WORD_START.finditer(text)]
    words: list[Markup] = [[] for _ in range(len(starts) + 1)]
    offset = index = 0
    for part in markup:
        for each in part if isinstance(part, str) else [part]:
            if starts[index : index + 1] == [offset] and kind_of(each) != "close":
                index += 1
            words[index].append(each)
            offset += isinstance(each, str)
    return words


def _share(markup: Markup, lines: list[_Line]) -> list[Markup]:
    """Cut between words, in proportion to the source's lines."""
    words = _words(markup)
    has_enough = len(words) >= len(lines)
    takers = [i for i, line in enumerate(lines) if has_enough or line.starts_cue or i == 0]
    ends = [0, *accumulate(map(_width, words))]
    goals = list(accumulate(_width(line.text) for line in lines))
    cuts = [0]
    for rank, taker in enumerate(takers[1:], 1):
        goal = goals[taker - 1] * ends[-1] / max(goals[-1], 1)
        # Where the source's line ends at a comma, a comma nearby is the better place.
        bonus = 8 * (not plain(lines[taker - 1].text)[-1:].isalnum())
        choices = range(cuts[-1] + 1, len(words) - len(takers) + rank + 1)
        costs = {i: abs(ends[i] - goal) - bonus * _ends_clause(words[i - 1]) for i in choices}
        cuts.append(min(costs, key=costs.__getitem__, default=min(cuts[-1] + 1, len(words) - 1)))
    shares: list[Markup] = [[] for _ in lines]
    for taker, (low, high) in zip(takers, pairwise([*cuts, len(words)]), strict=True):
        shares[taker] = _balanced(words, low, max(high, low + 1))  # the last word may stay on
    return shares


def _width(markup: Markup) -> int:
    return len("".join(plain(markup).split()))


def _ends_clause(word: Markup) -> bool:
    return not plain(word).rstrip()[-1:].isalnum()


def _balanced(words: list[Markup], low: int, high: int) -> Markup:
    """Some of the words. A pair that reaches beyond them is closed, and opened again."""
    markup = [part for word in words for part in word]
    start, end = (sum(map(len, words[:index])) for index in (low, high))
    spans = sorted(tags.pairs(markup).items())
    opening = [markup[first] for first, last in spans if first < start <= last]
    closing = [markup[last] for first, last in reversed(spans) if first < end <= last]
    share = merged(markup[start:end])
    if share and isinstance(share[-1], str):
        share[-1] = share[-1].rstrip()
    return [*opening, *share, *closing]
