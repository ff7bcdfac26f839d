"""BLEU on Moses tokens, as older papers computed it. It reads higher than sacreBLEU."""

import re
from collections.abc import Callable, Sequence
from importlib.metadata import version

from sacrebleu.metrics.bleu import BLEU

from mtkit.scoring.statistics import Lines, corpus_score

_INNER_HYPHEN = re.compile(r"(\S)-(\S)")
# The paper's reference had every quotation mark made plain. Moses knows only some of them.
_PLAIN_QUOTES = str.maketrans(
    dict.fromkeys("«»“”„‟⹂「」『』〝〞〟﹁﹂﹃﹄＂｢｣❝❞❠", '"') | dict.fromkeys("‘’‚‛‹›＇❛❜❟❮❯", "'")
)


def paper_bleu(hypotheses: Lines, references: Sequence[Lines], language: str) -> tuple[float, str]:
    """The score of "Attention Is All You Need", and its signature."""
    hyphens = "split" if language == "de" else "kept"
    label = f"case:mixed|tok:moses-{language}|quotes:plain|hyphens:{hyphens}"
    return _bleu(paper_tokens, label, hypotheses, references, language)


def lowercased_bleu(
    hypotheses: Lines, references: Sequence[Lines], language: str
) -> tuple[float, str]:
    """The score of papers on Multi30k, and its signature."""
    label = f"case:lc|tok:moses-{language}|punctuation:normalised"
    return _bleu(lowercased_tokens, label, hypotheses, references, language)


def paper_tokens(lines: Lines, language: str) -> list[str]:
    from sacremoses import MosesPunctNormalizer, MosesTokenizer  # slow to import

    plain_punctuation = MosesPunctNormalizer(language).replace_unicode_punct
    tokenizer = MosesTokenizer(language)
    plain = (plain_punctuation(line.translate(_PLAIN_QUOTES)) for line in lines)
    tokenized = [tokenizer.tokenize(line, return_str=True) for line in plain]
    if language == "de":  # the authors split compounds for En-De alone
        return [_INNER_HYPHEN.sub(r"\1 ##AT##-##AT## \2", line) for line in tokenized]
    return tokenized


def lowercased_tokens(lines: Lines, language: str) -> list[str]:
    """Multi30k's own order: lower-case, normalise punctuation, tokenise."""
    from sacremoses import MosesPunctNormalizer, MosesTokenizer

    normalize, tokenizer = MosesPunctNormalizer(language).normalize, MosesTokenizer(language)
    return [tokenizer.tokenize(normalize(line.lower()), return_str=True) for line in lines]


def _bleu(
    tokens: Callable[[Lines, str], list[str]],
    label: str,
    hypotheses: Lines,
    references: Sequence[Lines],
    language: str,
) -> tuple[float, str]:
    bleu = BLEU(tokenize="none", smooth_method="none", force=True)
    own, *theirs = (tokens(lines, language) for lines in (hypotheses, *references))
    signature = f"nrefs:{len(references)}|{label}|smooth:none|sacremoses:{version('sacremoses')}"
    return corpus_score(bleu, own, theirs), signature


TOKENIZED = {"paper": paper_bleu, "lowercased": lowercased_bleu}
