"""BLEU on Moses tokens, as older papers computed it. It reads higher than sacreBLEU."""

import re
from collections.abc import Callable, Sequence
from importlib.metadata import version

from sacrebleu.metrics.bleu import BLEU

Lines = Sequence[str]

_INNER_HYPHEN = re.compile(r"(\S)-(\S)")


def paper_bleu(hypotheses: Lines, references: Sequence[Lines], language: str) -> tuple[float, str]:
    """The score of "Attention Is All You Need", and its signature."""
    label = f"case:mixed|tok:moses-{language}|hyphens:{'split' if language == 'de' else 'kept'}"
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
    tokenized = [tokenizer.tokenize(plain_punctuation(line), return_str=True) for line in lines]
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
    bleu = BLEU(tokenize="none", smooth_method="none", force=True).corpus_score(
        tokens(hypotheses, language), [tokens(lines, language) for lines in references]
    )
    signature = f"nrefs:{len(references)}|{label}|smooth:none|sacremoses:{version('sacremoses')}"
    return bleu.score, signature


TOKENIZED = {"paper": paper_bleu, "lowercased": lowercased_bleu}
