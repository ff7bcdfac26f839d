"""sacreBLEU's BLEU and chrF, each with the signature that repeats it."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sacrebleu.metrics.bleu import BLEU
from sacrebleu.metrics.chrf import CHRF
from sacrebleu.significance import PairedTest

from mtkit.scoring.brackets import SIGNATURE, score_trees
from mtkit.scoring.tokenized import TOKENIZED
from mtkit.store.model import Validation
from mtkit.text.languages import PARSING, base_language
from mtkit.util.errors import MtkitError, UsageError, missing_extra

log = logging.getLogger(__name__)

_HAN_OR_KANA = re.compile("[\u3040-\u30ff\u4e00-\u9fff]")


@dataclass(frozen=True)
class Text:
    name: str
    lines: list[str]


def bleu_metric(language: str | None) -> BLEU:
    """The language picks the tokeniser."""
    language = base_language(language or "")
    try:
        return BLEU(trg_lang=language, force=True)  # we give the warning that `force` mutes
    except RuntimeError:  # Japanese and Korean need MeCab
        raise missing_extra(language) from None


def validation_of(
    perplexity: float, outputs: list[str], references: list[str], language: str
) -> Validation:
    if language == PARSING[1]:
        f1 = score_trees("The parses", outputs, "The validation set", references)["f1"]
        return Validation(perplexity=perplexity, score=f1, metric="f1", signature=SIGNATURE)
    bleu = bleu_metric(language)
    figure = bleu.corpus_score(outputs, [references]).score
    return Validation(perplexity=perplexity, score=figure, signature=bleu.get_signature().format())


def score(
    systems: Sequence[Text],
    references: Sequence[Text],
    language: str | None,
    tokenized: Sequence[str] = (),
) -> list[dict[str, Any]]:
    """One result for each system. Several systems are each tested against the first.

    `tokenized` names further kinds of BLEU, from `TOKENIZED`.
    """
    # Blank lines that an editor left at the end of one file shift nothing.
    count = min(len(text.lines) for text in (*systems, *references))
    if count and not any(any(text.lines[count:]) for text in (*systems, *references)):
        systems, references = (
            [Text(text.name, text.lines[:count]) for text in texts]
            for texts in (systems, references)
        )
    _check(systems, references, language, bool(tokenized))
    reference_lines = [reference.lines for reference in references]
    metrics = {"bleu": bleu_metric(language), "chrf": CHRF()}
    results: list[dict[str, Any]] = [{"file": system.name} for system in systems]
    for name, metric in metrics.items():
        if len(systems) == 1:
            results[0][name] = metric.corpus_score(systems[0].lines, reference_lines).score
            signature = metric.get_signature()
        else:
            named: Any = [(system.name, system.lines) for system in systems]
            signatures, table = PairedTest(named, {name: metric}, reference_lines, "bs")()
            ((column, signature),) = signatures.items()
            tested: Any = table[column]
            for result, test in zip(results, tested, strict=True):
                result |= {
                    name: test.score,
                    f"{name}_ci": float(test.ci),
                    f"{name}_p": test.p_value,
                }
        for result in results:
            result["signature" if name == "bleu" else f"{name}_signature"] = signature.format()
    moses_language = base_language(language or "")
    for kind in tokenized:
        for result, system in zip(results, systems, strict=True):
            figure, label = TOKENIZED[kind](system.lines, reference_lines, moses_language)
            result |= {f"{kind}_bleu": figure, f"{kind}_signature": label}
    return results


def _check(
    systems: Sequence[Text], references: Sequence[Text], language: str | None, uses_moses: bool
) -> None:
    first = references[0]
    if not any(first.lines):
        raise MtkitError(f"{first.name} has no text. Give a reference with one sentence a line.")
    for text in (*references, *systems):
        # sacreBLEU would cut the longer one in silence.
        if len(text.lines) != len(first.lines):
            raise MtkitError(
                f"{text.name} has {len(text.lines):,} lines, but {first.name} has "
                f"{len(first.lines):,}. Each needs one line for each source sentence."
            )
        if sum(line.endswith(" .") for line in text.lines) > max(2, len(text.lines) / 10):
            log.warning(
                "%s looks tokenised: many lines end in ' .'. Detokenise it, or the score "
                "compares with no other.",
                text.name,
            )
    unspaced = sum(bool(_HAN_OR_KANA.search(line)) for line in first.lines) > len(first.lines) / 2
    if not language and (uses_moses or unspaced):
        raise UsageError(
            f"The tokeniser depends on the language, and the name {first.name} does not tell it. "
            "Add --lang, as in --lang de or --lang zh."
        )
    if unspaced and base_language(language or "") not in ("zh", "ja", "ko"):
        log.warning("%s looks Chinese or Japanese. If so, add --lang zh or ja.", first.name)
