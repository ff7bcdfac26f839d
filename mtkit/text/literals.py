"""Find what a translation must not change: addresses, paths, placeholders, long numbers, emoji."""

import re
from functools import cache

from mtkit.text.markup import Markup, Tag

_URL_CHARACTER = r"[!#-&*-;=?-Z^-z|~À-ԯ]"
_PLACEHOLDER = (
    r"(?<!\d)%(?:\d+\$|\(\w+\))?[-+#0']*(?:\d+|\*)?(?:\.(?:\d+|\*))?(?:hh|ll|[hlzjL])?[sdiufFeEgGxXocpr@]"
    r"|(?<!\d)%L?\d{1,2}(?!\d)|%%|%[A-Z_]{2,}%|\{\{\{?[^{}]{1,200}\}\}\}?|[$%#]?\{[\w.:!,#<>^=|\[\]%$-]{0,100}\}"
    r"|\$[A-Z_][A-Z_\d]+\$?|#[A-Z]+\d*#"
)
_WORDS = "|".join(
    [
        r"`[^`]{1,300}`",
        rf"(?:(?<![a-z])[a-z]{{2,10}}://|\bwww\.|\bmailto:)(?:{_URL_CHARACTER}|\([\w-]*\)|\{{\w+\}})+(?<![.,;:!?*])",
        r"(?<![\w.+-])[\w.+-]{1,64}@[\w-]+(?:\.[\w-]+)+",
        # A path may hold spaces if quotes or a later backslash show where it ends.
        r"(?<=[\"'“])(?:[A-Za-z]:\\|~?/)[\w.$-][\w .$()/\\-]{0,250}(?=[\"'”])",
        r"\b[A-Za-z]:(?:\\[\w.$-]+(?: [A-Z(\d][\w.$()-]*){0,3}(?=\\))+\\[\w.$-]*(?<!\.)",
        r"\b(?:(?:YYYY|YY|MM|DD)[./-]){1,2}(?:YYYY|YY|MM|DD)\b",
        r"(?<![\w/.<])(?:~|\.\.?)?(?:/\.?[A-Za-z_][\w.-]*)+/?(?<!\.)",
        r"(?:\b[A-Za-z]:|(?<!\\)\\)(?:\\[\w.$-]+)+\\?(?<!\.)",
        r"(?<![\w./-])[\w-]+(?:[./][\w-]+)*\.(?:com|org|net|io|txt|pdf|docx?|xlsx?|csv|json|xml|html?|ya?ml|md|py|js|sh|png|jpe?g|zip|exe|conf|log)\b(?:/[\w/-]*)?",
        rf"(?:\bv)?(?:{_PLACEHOLDER})(?:[:/._-]?(?:{_PLACEHOLDER}))*(?:[a-z]{{1,2}}\b)?",
        r"(?<![\w-])--[a-z][\w-]+|\b[A-Za-z][A-Za-z\d]*(?:_[A-Za-z\d]+)+(?:\(\))?|\b[A-Za-z]\w*\(\)",
        # Numbers with separators of thousands are left to the model, which may adapt them.
        r"(?<![\w,.-])(?:\+?\d{5,}|\+?\d+(?:-\d+){2,}|0?\d{3}-\d{4}|v?\d+(?:\.\d{1,2}){2,}|(?:\d{1,3}\.){3}\d{1,2})(?![\w-]|[,.]\d)",
        r"(?<![\w-])(?=[A-Z\d-]{5})(?=[A-Z\d-]{0,40}\d-?\d)(?=[\d-]{0,40}[A-Z])(?!\d+-[A-Z]{3})[A-Z\d]+(?:-[A-Z\d]+)*\b",
    ]
)
_EMOJI = "←-⇿⌚-⏿■-➿⬀-⯿\ue000-\uf8ff\U0001f000-\U0001faff"
_MARKS = (
    rf"(?:[{_EMOJI}]|[\d#*]\ufe0f?\u20e3)[{_EMOJI}\u200d\ufe0f\U000e0020-\U000e007f]*"
    r"|(?:^(?!# \d)[•‣⁃·*#>+-]+(?= ))|(?<=[.!?] )[-–](?= [A-Z])|(?<=[^\W\d]|[.,])\[\d{1,3}\]"
)
_MAY_HAVE_SOME = re.compile(r"[^A-Za-z ,.'\"!?;À-ÿ]|\.\w")


@cache
def _pattern() -> re.Pattern[str]:
    return re.compile(rf"(?P<word>{_WORDS})|(?P<mark>{_MARKS})|(?P<space>(?:\\[nrt])+)", re.ASCII)


class Literal(Tag):
    """Its text goes into the translation as it is."""


def with_literals(text: str) -> Markup:
    if not _MAY_HAVE_SOME.search(text):
        return [text]
    markup: Markup = []
    position = 0
    for found in _pattern().finditer(text):
        markup += [text[position : found.start()], Literal(found.lastgroup, found[0])]  # type: ignore[arg-type]
        position = found.end()
    return [*markup, text[position:]]
