"""sacreBLEU's BLEU and chrF, each with the signature that repeats it."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, stdev
from typing import Any

from sacrebleu.metrics.bleu import BLEU
from sacrebleu.metrics.chrf import CHRF

from mtkit.parsing.evalb import SIGNATURE, score_trees
from mtkit.scoring.statistics import Lines, corpus_score, group_p_values, paired_bootstrap
from mtkit.scoring.tokenized import TOKENIZED
from mtkit.store.model import Validation
from mtkit.text.languages import PARSING, base_language
from mtkit.util.errors import MtkitError, UsageError, missing_extra

log = logging.getLogger(__name__)

# sacreBLEU's default, 13a, cuts at spaces. These languages have none between words, or few.
_TOKENIZERS = {"zh": "zh", "yue": "zh", "ja": "ja-mecab", "ko": "ko-mecab"}
_TOKENIZERS |= dict.fromkeys(("th", "lo", "km", "my", "bo", "dz"), "char")
_HAN_OR_KANA = "\u3040-\u30ff\u4e00-\u9fff"
_HANGUL = "\uac00-\ud7a3"
_THAI_TO_KHMER = "\u0e00-\u109f\u1780-\u17ff"  # with Lao, Tibetan and Burmese


@dataclass(frozen=True)
class Text:
    name: str
    lines: list[str]


def bleu_metric(language: str | None, references: Lines = (), tokenize: str | None = None) -> BLEU:
    """The tokeniser is `tokenize`, or the language's, or one that suits the references' script."""
    tokenize = tokenize or _TOKENIZERS.get(base_language(language or ""))
    tokenize = tokenize or ("char" if is_unspaced(references) else "13a")
    try:
        return BLEU(tokenize=tokenize, force=True)  # we give the warning that `force` mutes
    except RuntimeError:  # Japanese and Korean need MeCab
        raise missing_extra(tokenize.removesuffix("-mecab")) from None


def is_unspaced(lines: Lines) -> bool:
    return _is_written_in(_HAN_OR_KANA + _THAI_TO_KHMER, lines)


def _is_written_in(script: str, lines: Lines) -> bool:
    """Most lines have more of its characters than they have words: a quoted name is not enough."""
    find = re.compile(f"[{script}]").findall
    return 2 * sum(len(find(line)) > len(line.split()) for line in lines) > sum(map(bool, lines))


def validation_of(
    perplexity: float, outputs: list[str], references: list[str], language: str
) -> Validation:
    if language == PARSING[1]:
        f1 = score_trees("The parses", outputs, "The validation set", references)["f1"]
        return Validation(perplexity=perplexity, score=f1, metric="f1", signature=SIGNATURE)
    bleu = bleu_metric(language, references)
    figure = corpus_score(bleu, outputs, [references])
    return Validation(perplexity=perplexity, score=figure, signature=bleu.get_signature().format())


def score(
    systems: Sequence[Text],
    references: Sequence[Text],
    language: str | None,
    tokenized: Sequence[str] = (),
    tokenize: str | None = None,
) -> list[dict[str, Any]]:
    """One result for each system. Several systems are each tested against the first.

    `tokenized` names further kinds of BLEU, from `TOKENIZED`. `tokenize` is sacreBLEU's option.
    """
    # Blank lines that an editor left at the end of one file shift nothing.
    count = min(len(text.lines) for text in (*systems, *references))
    if count and not any(any(text.lines[count:]) for text in (*systems, *references)):
        systems, references = (
            [Text(text.name, text.lines[:count]) for text in texts]
            for texts in (systems, references)
        )
    _check_lines(systems, references)
    _check_language(references[0], language, bool(tokenized), tokenize)
    reference_lines = [reference.lines for reference in references]
    metrics = {"bleu": bleu_metric(language, reference_lines[0], tokenize), "chrf": CHRF()}
    results: list[dict[str, Any]] = [{"file": system.name} for system in systems]
    for name, metric in metrics.items():
        if len(systems) == 1:
            results[0][name] = corpus_score(metric, systems[0].lines, reference_lines)
            signature = metric.get_signature().format()
        else:
            tests, signature = paired_bootstrap(metric, [s.lines for s in systems], reference_lines)
            for result, test in zip(results, tests, strict=True):
                result |= {name: test.score, f"{name}_ci": test.ci, f"{name}_p": test.p_value}
        for result in results:
            result["signature" if name == "bleu" else f"{name}_signature"] = signature
    moses_language = base_language(language or "")
    for kind in tokenized:
        for result, system in zip(results, systems, strict=True):
            figure, label = TOKENIZED[kind](system.lines, reference_lines, moses_language)
            result |= {f"{kind}_bleu": figure, f"{kind}_signature": label}
    return results


def compare_groups(
    groups: dict[str, list[tuple[Text, dict[str, Any]]]],
    references: Sequence[Text],
    language: str | None,
    tokenize: str | None,
) -> list[dict[str, Any]]:
    """For each group of systems with their results: means, standard deviations and p-values."""
    summaries: list[dict[str, Any]] = []
    for name, members in groups.items():
        results = [result for _, result in members]
        summaries.append({"group": name, "files": results})
        for metric in [key for key, value in results[0].items() if isinstance(value, float)]:
            values = [result[metric] for result in results]
            deviation = stdev(values) if len(values) > 1 else None
            summaries[-1] |= {f"{metric}_mean": fmean(values), f"{metric}_sd": deviation}
    texts = [text for members in groups.values() for text, _ in members]
    count = min(len(text.lines) for text in (*texts, *references))
    lines = [[text.lines[:count] for text, _ in members] for members in groups.values()]
    wanted = [text.lines[:count] for text in references]
    for name, kind in (("bleu", bleu_metric(language, wanted[0], tokenize)), ("chrf", CHRF())):
        p_values = group_p_values(kind, lines, wanted) if len(groups) > 1 else [None]
        for summary, p_value in zip(summaries, p_values, strict=True):
            summary[f"{name}_p"] = p_value
    return summaries


def _check_lines(systems: Sequence[Text], references: Sequence[Text]) -> None:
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


def _check_language(
    reference: Text, language: str | None, uses_moses: bool, tokenize: str | None
) -> None:
    # These three have tokenisers of their own, and a script does not tell them apart for certain.
    is_cjk = not tokenize and _is_written_in(_HAN_OR_KANA + _HANGUL, reference.lines)
    if not language and (uses_moses or is_cjk):
        raise UsageError(
            f"The tokeniser depends on the language, and the name {reference.name} does not tell "
            "it. Add --lang, as in --lang de, --lang zh or --lang ko."
        )
    if is_cjk and base_language(language or "") not in _TOKENIZERS:
        log.warning(
            "%s looks Chinese, Japanese or Korean. If so, add --lang zh, ja or ko.", reference.name
        )
