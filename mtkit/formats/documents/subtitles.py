"""SRT and WebVTT. A sentence is translated whole, and shared out over its lines again.

pysubs2 reads the timings. Its writer is not used, since it drops cue settings, notes and styles.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from html import escape, unescape
from itertools import accumulate, pairwise
from typing import NamedTuple

import regex
from pysubs2.formats.subrip import SubripFormat
from pysubs2.formats.webvtt import WebVTTFormat

from mtkit.formats.documents import tags
from mtkit.formats.documents.base import TextDocument
from mtkit.formats.documents.tags import kind_of, merged, plain, tag, trim, written
from mtkit.text.languages import space_of
from mtkit.text.markup import Markup, Tag

MAX_LINE = 10_000  # characters
MAX_PAUSE = 2000  # milliseconds inside a sentence
MAX_SCROLL_PAUSE = 100  # milliseconds between two cues of rolling captions
MAX_LINES = 12  # of a sentence, since automatic captions have no full stops

_TAG = regex.compile(r"(</?\w[^<>]*>|\{\\[^{}]*\}|\{[yY]:\w+\}|[♪♫]+)")
_LIKE_A_TIMING = regex.compile(r"\s*[\d:]{3,}:\d+[,.]\d+\s*[-–—=>→]+\s*[\d:]{3,}:\d")
_DASH = regex.compile(r"\s*(?:[-–—](?![-\d])|>>)\s*")
_NAME = regex.compile(rf"(?:{_DASH.pattern})?(?P<name>\w[^\s:,!?]*(?: [^\s:,!?]+){{0,4}}):(?: +|$)")
_WORD_TIME = regex.compile(r"(<\d[\d:.]+>)(?:(<c>)([^<]*)</c>)?")
_STOP = regex.compile(r"""[\p{Sentence_Terminal}…\])]["'”’»«」』]*$""")
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}"
_WORD_START = regex.compile(
    rf"(?<=\s)(?=[^\s!?:;»])|(?<=[{_UNSPACED}、。，！？])(?=[\p{{L}}\d「（])(?!ー)|(?<=\w)(?=[{_UNSPACED}])"
)


class _Cue(NamedTuple):
    first_line: int  # its index in the file
    pause: int  # milliseconds since the cue before
    lines: list[str]


@dataclass(eq=False)
class _Line:
    """A line of a cue. Only its `text` is translated."""

    start: int
    end: int
    before: Markup
    text: Markup
    after: Markup
    voice: str
    word_times: list[str]  # as written
    starts_cue: bool
    starts_sentence: bool
    ends_sentence: bool
    original: "_Line | None" = None  # the line of the cue before that this one repeats


class Srt(TextDocument):
    def _read(self, text: str) -> None:
        cues = list(self._cues(text))
        self._names = _speakers([self._bare(raw) for _, _, cue in cues for raw in cue], len(cues))
        self._shares: dict[_Line, Callable[[], Markup]] = {}
        lines = list(self._lines(cues))
        for run in _runs([line for line in lines if not line.original]):
            for sentence in _sentences(run):
                self._add_sentence(sentence)
        for line in lines:
            if (line.original or line) in self._shares:
                self.template.replace(line.start - 1, line.end, partial(self._written, line))

    def _cues(self, text: str) -> Iterator[_Cue]:
        lines, cue_end = text.split("\n"), 0
        timings = [index for index, line in enumerate(lines) if self._is_timing(line)]
        self._check(text, bool(timings))
        for number, line in enumerate(lines, 1):
            self.limit(len(line), MAX_LINE, "characters in a line", number)
            if _LIKE_A_TIMING.match(line[:200]) and not self._is_timing(line):
                raise self.error(number, "this timing lacks its -->. Correct it.")
        for timing, following in pairwise([*timings, len(lines)]):
            if len(times := _times(lines[timing][:200])) < 2:
                raise self.error(timing + 1, "this timing cannot be read. Correct it.")
            cue = self._cue(lines[timing + 1 : following], following == len(lines))
            yield _Cue(timing + 1, times[0] - cue_end, cue)
            cue_end = times[1]

    def _lines(self, cues: list[_Cue]) -> Iterator[_Line]:
        """Rolling captions show a line again at the top of the next cue, as it scrolls up."""
        on_screen: dict[str, _Line] = {}
        for cue in cues:
            before, on_screen = on_screen if cue.pause <= MAX_SCROLL_PAUSE else {}, {}
            is_first = True
            for index, raw in enumerate(cue.lines, cue.first_line):
                line = self._line(raw, index, is_first)
                line.starts_sentence |= is_first and cue.pause > MAX_PAUSE
                if line.text:
                    shown = f"{line.voice}: {written(line.text, str)}"
                    line.original = before.get(shown) if is_first else None
                    on_screen[shown] = line.original or line
                    is_first = bool(line.original)
                yield line

    def _is_timing(self, line: str) -> bool:
        return "-->" in line and line.lstrip()[:1].isdigit() and ":" in line.partition("-->")[0]

    def _check(self, text: str, has_cues: bool) -> None:
        if text.strip() and not has_cues:
            raise self.error(None, "it has no timings, so it is not SRT. Save it as SRT.")

    def _cue(self, lines: list[str], is_last: bool) -> list[str]:
        """Pick a cue's lines of text from the lines between two timings."""
        has_number = not is_last and lines and lines[-1].strip().isdigit()
        return lines[:-1] if has_number else lines

    def _bare(self, raw: str) -> str:
        return self._unescape(_TAG.sub("", raw))

    def _line(self, raw: str, index: int, starts_cue: bool) -> _Line:
        # The times of single words are set aside, since words move and times must rise.
        word_times = [match[1] + (match[2] or "") for match in _WORD_TIME.finditer(raw)]
        parts = enumerate(_TAG.split(_WORD_TIME.sub(r"\3", raw)))
        markup = merged(_tag(x) if i % 2 else self._unescape(x) for i, x in parts)
        first = next((i for i, x in enumerate(markup) if isinstance(x, str)), 0)
        opening = plain(markup[first : first + 1])
        dash, name = _DASH.match(opening), _NAME.match(self._bare(raw))
        voice = match[1] if (match := regex.search(r"<v[ .]([^<>]*)>", raw)) else ""
        label = dash[0] if dash else ""
        if name and name["name"] in self._names and (match := _NAME.match(opening)):
            voice, label = name["name"], match[0]
        if label:
            markup[first : first + 1] = merged(
                [tag("mark", self._escape(label)), opening[len(label) :]]
            )
        for half in tags.unpaired(markup):  # its other half is on another line
            markup[half] = tag("mark", written([markup[half]], str))
        before, text, after = trim(markup)
        is_song = bool(regex.search("[♪♫]", raw))
        starts = is_song or bool(dash) or plain(text).startswith(("[", "("))
        starts |= bool(name and not voice and name["name"].istitle())
        ends = is_song or bool(_STOP.search(plain(text)[-9:]))
        start = self.template.line_starts[index]
        end = start + len(raw)
        return _Line(start, end, before, text, after, voice, word_times, starts_cue, starts, ends)

    def _add_sentence(self, lines: list[_Line]) -> None:
        space = space_of(self.languages[0])
        markup = [part for line in lines for part in (space, *line.text)][1:]
        if self.needs_translation(markup):
            translated = self.add(markup, self.template.line(lines[0].start))
            for index, line in enumerate(lines):
                self._shares[line] = partial(_share_of, translated, lines, index)

    def _written(self, line: _Line) -> str:
        """Write a line with its share of the translation, and with the line end before it."""
        share = self._shares[line.original or line]()
        text = written([*line.before, *_timed(share, line.word_times), *line.after], self._escape)
        return "\n" * bool(share) + text.replace("-->", "→")  # an empty line would end the cue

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


def _speakers(lines: list[str], cues: int) -> set[str]:
    """Tell the names of speakers from other words before a colon, such as "Remember:"."""
    counts = Counter(match["name"] for line in lines if (match := _NAME.match(line)))
    is_transcript = counts.total() >= max(2, 0.75 * cues)  # which names the speaker of each cue

    def is_speaker(name: str) -> bool:
        if counts[name] > 1:
            return is_transcript or name.isupper() or name.istitle()
        is_name = is_transcript or (name.istitle() and " " in name)
        return name.isupper() or (is_name and not regex.search(r"\d", name))

    return set(filter(is_speaker, counts))


def _runs(lines: list[_Line]) -> Iterator[list[_Line]]:
    """Group the lines between two stops, pauses or changes of speaker."""
    run: list[_Line] = []
    for line in lines:
        if run and (
            run[-1].ends_sentence or line.starts_sentence or line.voice not in ("", run[0].voice)
        ):
            yield run
            run = []
        run += [line] if line.text else []
    yield from [run] if run else []


def _sentences(run: list[_Line]) -> Iterator[list[_Line]]:
    """Where stops are not written, a cue that starts with a capital letter starts a sentence."""
    openings = {i: plain(line.text) for i, line in enumerate(run) if i and line.starts_cue}
    capitals = [i for i, text in openings.items() if text[:1].isupper() and not text.isupper()]
    if len(capitals) < len(openings):  # "I" has its capital anywhere
        capitals = [i for i in capitals if not regex.match(r"I\b", openings[i])]
    if run[-1].ends_sentence and len(capitals) < max(2, len(openings) / 2):  # names, or nouns
        capitals = []
    cuts = [i for i in capitals if not plain(run[i - 1].text).endswith((",", ";", "-"))]
    for low, high in pairwise([0, *cuts, len(run)]):
        for start in range(low, high, MAX_LINES):
            yield run[start : min(start + MAX_LINES, high)]


def _times(line: str) -> list[int]:
    """Read a line's times, in milliseconds. Files of either format use the other's form too."""
    kinds = (SubripFormat, WebVTTFormat)
    return max(([x.timestamp_to_ms(t) for t in x.TIMESTAMP.findall(line)] for x in kinds), key=len)


def _tag(raw: str) -> Tag:
    name = regex.match(r"</?([a-zA-Z]+)", raw)
    if not name or name[1] == "v":
        return tag("mark", raw)
    return tag("close" if raw[1] == "/" else "open", raw, name[1].lower())


def _words(markup: Markup) -> list[Markup]:
    """Split into words, each with the space after it and the opening tags before it."""
    text = plain(markup)
    starts = [match.start() for match in _WORD_START.finditer(text)]
    words: list[Markup] = [[] for _ in range(len(starts) + 1)]
    offset = index = 0
    for part in markup:
        for each in part if isinstance(part, str) else [part]:
            if starts[index : index + 1] == [offset] and kind_of(each) != "close":
                index += 1
            words[index].append(each)
            offset += isinstance(each, str)
    return words


def _timed(share: Markup, times: list[str]) -> Markup:
    """Spread the times over the words, in their old order."""
    if not times:
        return share
    words = _words(share)
    cuts = [-(-rank * len(words) // (len(times) + 1)) for rank in range(len(times) + 2)]
    markup: Markup = []
    for time, (low, high) in zip(["", *times], pairwise(cuts), strict=True):
        if low == high:  # there are more times than words
            markup.append(tag("mark", time.removesuffix("<c>")))
            continue
        space = " " * bool(low and plain(words[low - 1]).endswith(" "))
        end = tag("mark", "</c>" * time.endswith("<c>"))
        markup += [tag("mark", time), space, *_balanced(words, low, high), end]
    return markup


def _share_of(translated: Callable[[], Markup], lines: list[_Line], index: int) -> Markup:
    return _share(translated(), lines)[index]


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
    """Join a range of the words. A pair that reaches beyond it is closed, and opened again."""
    markup = [part for word in words for part in word]
    start, end = (sum(map(len, words[:index])) for index in (low, high))
    spans = sorted(tags.pairs(markup).items())
    opening = [markup[first] for first, last in spans if first < start <= last]
    closing = [markup[last] for first, last in reversed(spans) if first < end <= last]
    share = merged(markup[start:end])
    if share and isinstance(share[-1], str):
        share[-1] = share[-1].rstrip()
    return [*opening, *share, *closing]
