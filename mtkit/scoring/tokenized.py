"""BLEU on Moses tokens, as older papers computed it. It reads higher than sacreBLEU."""

import re
from abc import abstractmethod
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

from sacremoses import MosesPunctNormalizer, MosesTokenizer

from mtkit.scoring.metrics import Bleu, Lines, Statistics

_INNER_HYPHEN = re.compile(r"(\S)-(\S)")
# The paper's reference had every quotation mark made plain. Moses knows only some of them.
_PLAIN_QUOTES = str.maketrans(
    dict.fromkeys("«»“”„‟⹂「」『』〝〞〟﹁﹂﹃﹄＂｢｣❝❞❠", '"') | dict.fromkeys("‘’‚‛‹›＇❛❜❟❮❯", "'")
)


class _MosesBleu(Bleu):
    _settings: str  # for the signature

    def __init__(self, language: str) -> None:
        super().__init__(language, tokenize="none", smooth="none")
        self._language = language
        self._normalizer = MosesPunctNormalizer(language)
        self._tokenizer = MosesTokenizer(language)

    @abstractmethod
    def tokenize(self, line: str) -> str: ...

    def statistics(self, hypotheses: Lines, references: Sequence[Lines]) -> Statistics:
        tokenized = [list(map(self.tokenize, text)) for text in (hypotheses, *references)]
        return super().statistics(tokenized[0], tokenized[1:])

    def signature(self, reference_count: int = 1) -> str:
        settings = self._settings.format(language=self._language)
        return f"nrefs:{reference_count}|{settings}|smooth:none|sacremoses:{version('sacremoses')}"

    def details(self, totals: Statistics) -> dict[str, Any]:
        return {}  # their names are those of sacreBLEU's figures


class PaperBleu(_MosesBleu):
    """The score of "Attention Is All You Need". docs/paper.md gives the sources."""

    name, label = "paper_bleu", "Paper's BLEU"
    _settings = "case:mixed|tok:moses-{language}|quotes:plain|hyphens:split"

    def tokenize(self, line: str) -> str:
        plain = self._normalizer.replace_unicode_punct(line.translate(_PLAIN_QUOTES))
        tokens = self._tokenizer.tokenize(plain, return_str=True)
        return _INNER_HYPHEN.sub(r"\1 ##AT##-##AT## \2", tokens)


class LowercasedBleu(_MosesBleu):
    """The score of papers on Multi30k."""

    name, label = "lowercased_bleu", "Lower-cased Moses BLEU"
    _settings = "case:lc|tok:moses-{language}|punctuation:normalised"

    def tokenize(self, line: str) -> str:
        plain = self._normalizer.normalize(line.lower())
        return str(self._tokenizer.tokenize(plain, return_str=True))
