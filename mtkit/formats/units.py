"""What TMX, XLIFF and PO have in common: a unit of text in several languages, and its state.

`prepare` learns from the TRANSLATED units, and `translate-file` fills the UNTRANSLATED ones.
"""

import re
from dataclasses import dataclass
from enum import Enum, auto

from mtkit.text.languages import is_same_script, language_names, subtags
from mtkit.util.errors import MtkitError


class State(Enum):
    UNTRANSLATED = auto()  # no target, or a copy of the source that only holds its place
    LOCKED = auto()  # not meant to be translated
    UNCONFIRMED = auto()  # a fuzzy match, a machine's output, or a rejected translation
    TRANSLATED = auto()


@dataclass
class TranslationUnit:
    line: int
    languages: tuple[str, ...]  # as the file spells them, the source's first; "" if it does not
    texts: tuple[str, ...]  # one for each language, without inline codes
    state: State = State.TRANSLATED


def is_language(stated: str, code: str) -> bool:
    """Whether a file's name for a language, such as de_AT@euro, means `code` or a variant of it."""
    name = re.split("[-_@. ]", stated)[0].lower()
    return name in language_names(code) or subtags(name).language == subtags(code).language


def is_original(stated: tuple[str, ...], wanted: tuple[str, str], where: str) -> bool:
    """Whether a catalogue's targets are the text to translate, as in one whose sources are keys.

    Any other catalogue is refused unless its targets are in the wanted language.
    """
    source, target = stated
    if not target or (is_language(target, wanted[1]) and is_same_script(target, wanted[1])):
        return False
    if is_language(target, wanted[0]) and not is_language(source, wanted[1]):
        return True
    raise MtkitError(
        f"{where}: its target language is {target}, not {wanted[1]}. "
        "Give --langs or a model for that language, or correct the file."
    )
