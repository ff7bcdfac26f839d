"""BLEU on Moses tokens, as the paper computed it. It reads higher than sacreBLEU."""

import re
from collections.abc import Sequence
from importlib.metadata import version

from sacrebleu.metrics.bleu import BLEU

_INNER_HYPHEN = re.compile(r"(\S)-(\S)")


def paper_bleu(
    hypotheses: Sequence[str], references: Sequence[Sequence[str]], language: str
) -> tuple[float, str]:
    """The score and its signature."""
    bleu = BLEU(tokenize="none", smooth_method="none", force=True).corpus_score(
        paper_tokens(hypotheses, language), [paper_tokens(lines, language) for lines in references]
    )
    signature = (
        f"nrefs:{len(references)}|case:mixed|tok:moses-{language}"
        f"|hyphens:{'split' if language == 'de' else 'kept'}|smooth:none"
        f"|sacremoses:{version('sacremoses')}"
    )
    return bleu.score, signature


def paper_tokens(lines: Sequence[str], language: str) -> list[str]:
    from sacremoses import MosesPunctNormalizer, MosesTokenizer  # slow to import

    plain_punctuation = MosesPunctNormalizer(language).replace_unicode_punct
    tokenizer = MosesTokenizer(language)
    tokenized = [tokenizer.tokenize(plain_punctuation(line), return_str=True) for line in lines]
    if language == "de":  # the authors split compounds for En-De alone
        return [_INNER_HYPHEN.sub(r"\1 ##AT##-##AT## \2", line) for line in tokenized]
    return tokenized
