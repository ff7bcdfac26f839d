"""Give an entry's target a text's own numbers, placeholders, tags, case and final punctuation."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from mtkit.memory.index import EXACT, Match
from mtkit.memory.tokens import VARIABLE, is_variable, spelled, tokens_of
from mtkit.text.casing import Truecaser, has_capital_nouns, styled
from mtkit.text.languages import base_language, space_of
from mtkit.text.markup import Markup, Tag
from mtkit.text.numbers import NUMBER, Languages, number_edits
from mtkit.text.numerals import plural_form
from mtkit.text.placeables import Literal

_FINAL = frozenset(".!?:;,…。！？：；，")
_SPACES = re.compile(r"[^\S\xa0\u2009\u202f\u3000]+")
_WIDE = str.maketrans(".!?:;,", "。！？：；，")


def adapted(
    markup: Markup, match: Match, languages: Languages, truecase: Truecaser
) -> Markup | None:
    """Give the translation, or None if the entry differs in more or cannot be changed safely.

    It has each tag that stands for a word. Of the other tags it has all, or else none.
    """
    new, entry = tokens_of(markup), match.entry
    if match.score == EXACT and (target := _with_tags(entry.target, markup)):
        old = new
    else:
        # A message's unit has one percent sign where its file has two.
        percent = "%%" if "%%" in spelled(markup) else "%"
        old, target = (tokens_of(x.replace("%%", percent)) for x in (entry.source, entry.target))
    ends_in_tag = isinstance(new[-1], Tag)
    (old, old_end), (new, new_end) = _parted(old), _parted(new)
    if _skeleton(old) != _skeleton(new) or _needs_another_plural(old, new, languages):
        return None
    target = _recased(target, old, new, languages[1], truecase)
    target = _with_variables(_with_marks(target, old, new), old, new, languages)
    if target and old_end != new_end:
        target = _with_end(target, old_end, new_end, languages[1], ends_in_tag)
    # The entry's line breaks are no part of the translation, but its no-break spaces are.
    return [_SPACES.sub(" ", x) if isinstance(x, str) else x for x in target] or None


def _with_tags(text: str, markup: Markup) -> Markup:
    """Find a source's tags in its translation by their spelling. Give nothing if it has others."""
    tags = {spelled([x]): x for x in markup if isinstance(x, Tag)}
    spellings = "|".join(map(re.escape, sorted(filter(None, tags), key=len, reverse=True)))
    parts = re.split(f"({spellings or '(?!)'})", text)
    if "<" in "".join(parts[::2]) and not any("<" in x for x in markup if isinstance(x, str)):
        return []
    return tokens_of([tags[x] if index % 2 else x for index, x in enumerate(parts)])


def _parted(tokens: Markup) -> tuple[Markup, str]:
    """Take the final punctuation off a text, with the spaces before it."""
    end = _end_of_words(tokens)
    rest = [x for x in tokens[end:] if isinstance(x, Tag)]
    return tokens[:end] + rest, "".join(x.strip() for x in tokens[end:] if isinstance(x, str))


def _end_of_words(tokens: Markup) -> int:
    ends = (i + 1 for i, x in enumerate(tokens) if not (_is_blank(x) or x in _FINAL))
    return max(ends, default=0)


def _is_blank(token: str | Tag) -> bool:
    return token.isspace() if isinstance(token, str) else token.kind != "word"


def _skeleton(tokens: Markup) -> str:
    parts = (VARIABLE if is_variable(x) else spelled([x]) for x in tokens if not _is_blank(x))
    return "".join(parts).lower().replace("’", "'")


def _needs_another_plural(old: Markup, new: Markup, languages: Languages) -> bool:
    """English has one form for 2 and for 5 files, where Russian has two."""
    olds, news = ([x for x in tokens if not _is_blank(x)] for tokens in (old, new))
    for was, now, following in zip(olds, news, news[1:], strict=False):
        if isinstance(now, Tag) and not isinstance(now, Literal) and now.text.isdecimal():
            was, now = "5", now.text  # a plural form's count; an entry has the form for 5
        counts = [x for x in (was, now) if isinstance(x, str) and x.isdecimal()]
        if len({*counts}) == 2 and isinstance(following, str) and len(following) > 2:
            forms = [{plural_form(int(count), code) for count in counts} for code in languages]
            if len(forms[0]) < len(forms[1]):
                return True
    return False


def _with_end(target: Markup, old: str, new: str, language: str, is_inside: bool) -> Markup:
    if base_language(language) == "es" and {"?", "!"} & {*old, *new}:  # it needs a ¿ or ¡ too
        return []
    if base_language(language) == "fr" and new.startswith((":", ";", "!", "?")):
        new = "\xa0" + new
    elif not space_of(language) and new != "...":
        new = new.translate(_WIDE)
    words, own = _parted(target)
    # A full stop that only the target has may end an abbreviation.
    kept = own if own == "." != new and not old else ""
    end = _end_of_words(words) if is_inside else len(words)
    return [*words[:end], kept + new, *words[end:]]


def _with_marks(target: Markup, old: Markup, new: Markup) -> Markup:
    """Replace the tags that are no words, if all three texts have the same kinds of them."""
    theirs, olds, news = (
        [x for x in y if isinstance(x, Tag) and _is_blank(x)] for y in (target, old, new)
    )
    spellings = [[spelled([x]) for x in tags] for tags in (theirs, olds)]
    is_alike = [x.kind for x in olds] == [x.kind for x in news]
    if not (is_alike and Counter(spellings[0]) == Counter(spellings[1])):
        return _without(target, theirs)
    own, closing, opened = defaultdict[str, list[Tag]](list), dict[Tag, Tag](), list[Tag]()
    for spelling, tag in zip(spellings[1], news, strict=True):
        own[spelling].append(tag)
        if tag.kind == "open":
            opened.append(tag)
        elif tag.kind == "close":
            closing[opened.pop()] = tag
    marked: Markup = []
    for token in target:
        if isinstance(token, Tag) and _is_blank(token):
            token = own[spelled([token])].pop(0)
            if token.kind == "open":
                opened.append(token)
            elif token.kind == "close":  # several may be spelled alike
                if not opened or spelled([closing[opened[-1]]]) != spelled([token]):
                    return _without(target, theirs)
                token = closing[opened.pop()]
        marked.append(token)
    return marked


def _without(target: Markup, tags: Sequence[Tag]) -> Markup:
    left: dict[str | Tag, str] = {tag: " " * (tag.kind == "space") for tag in tags}
    return list(filter(None, (left.get(token, token) for token in target)))


def _with_variables(target: Markup, old: Markup, new: Markup, languages: Languages) -> Markup:
    """Replace each number and placeholder. Give nothing unless it is sure where each stands."""
    changes = defaultdict[str, list[tuple[str | Tag, str | Tag]]](list)
    for pair in zip(filter(is_variable, old), filter(is_variable, new), strict=True):
        changes[_identity(pair[0])].append(pair)
    places = defaultdict[str, list[int]](list)
    for index, token in enumerate(target):
        if is_variable(token):
            places[_identity(token)].append(index)
    target = list(target)
    for identity, pairs in changes.items():
        is_changed = any(spelled([x]) != spelled([y]) for x, y in pairs)
        if not is_changed and all(isinstance(y, str | Literal) for _, y in pairs):
            continue
        if len(places[identity]) != len(pairs):
            return []
        # Equal numbers may have changed places, and one that only the target has may be converted.
        is_ambiguous = len({spelled([y]) for _, y in pairs}) > 1
        has_others = any(x.isdigit() and x not in changes for x in places)
        if is_changed and identity.isdigit() and (is_ambiguous or has_others):
            return []
        for index, (was, now) in zip(places[identity], pairs, strict=True):
            if isinstance(now, str):
                is_comma = "." in spelled([was]) and "," in spelled([target[index]])
                edits = number_edits(spelled(new), now, languages)
                now = edits[0][2] if edits else now.replace(".", ",") if is_comma else now
            target[index] = now
    return target


def _identity(variable: str | Tag) -> str:
    """A number is known by its digits, since each language has its own marks between them."""
    text = spelled([variable])
    return re.sub(r"\D", "", text) if NUMBER.fullmatch(text) else text


def _recased(
    target: Markup, old: Markup, new: Markup, language: str, truecase: Truecaser
) -> Markup:
    olds, news = ([x for x in y if isinstance(x, str) and x.isalpha()] for y in (old, new))
    if olds == news:
        return target
    if "".join(news).isupper():
        return [styled(x, "upper", language) if isinstance(x, str) else x for x in target]
    was_upper, is_first = "".join(olds).isupper(), True
    # A word that the target has copied, such as a name or a unit, follows the source.
    copies = {x: y for x, y in zip(olds, news, strict=False) if x.lower() == y.lower()}
    recased: Markup = []
    for token in target:
        if isinstance(token, str) and token.isalpha():
            is_lowered = is_first and olds[0][0].isupper() and news[0][0].islower()
            may_be_noun = token.istitle() and has_capital_nouns(language)
            if token in copies and not may_be_noun:
                token = copies[token]
            elif was_upper and token.isupper():
                token = truecase.usual(token, language)
            elif is_lowered and token.istitle() and not truecase.keeps_capitals(token, may_be_noun):
                token = token.lower()
            if is_first and olds[0] != news[0] and news[0][0].isupper() and token.islower():
                token = token.capitalize()
            is_first = False
        recased.append(token)
    return recased
