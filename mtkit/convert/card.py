"""The model card of an export: what the model's own config knows about it."""

import re

import yaml

from mtkit import __version__
from mtkit.config.prompt import Prompt
from mtkit.store.model import ModelConfig
from mtkit.text.languages import base_language

_USAGE = """from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

tokenizer = AutoTokenizer.from_pretrained(folder)
model = AutoModelForSeq2SeqLM.from_pretrained(folder)
outputs = model.generate(**tokenizer(sentences, return_tensors="pt", padding=True))
print(tokenizer.batch_decode(outputs, skip_special_tokens=True))
"""


def model_card(config: ModelConfig) -> str:
    origin = config.origin
    languages = list(dict.fromkeys(map(base_language, config.languages)))
    header = {"language": languages, "library_name": "transformers", "tags": ["translation"]}
    header |= {"license": origin.license} if origin.license else {}
    data = {
        # Stored models may hold the names of the user's files and folders, which are private.
        "imported_from": origin.revision and origin.imported_from,
        "revision": origin.revision,
        "corpora": [share.model_dump(include={"pairs", "weight"}) for share in origin.corpora],
    }
    scores = "This model has not been scored with mtkit."
    if config.validation:
        whose = "the best of its averaged checkpoints" if len(config.steps) > 1 else "this model"
        scores = (
            f"On the validation set, with greedy search, {whose} has {config.validation.label} "
            f"{config.validation.score:.2f} and perplexity {config.validation.perplexity:.2f}. "
            f"The signature is `{config.validation.signature}`."
        )
    sections = [
        f"---\n{yaml.safe_dump(header)}---",
        f"# Translation model {config.langs}",
        f"A Transformer exported by mtkit {__version__}. Give it one sentence at a time, in "
        "Unicode NFC.",
        _fenced("python", _USAGE),
        *(_languages(config.prompt) if config.prompt else ()),
        "## Data",
        _as_yaml({key: value for key, value in data.items() if value}),
        "The terms of that data, and of any model that this one started from, apply to it too.",
        "## Recipe",
        _as_yaml({"model": config.model.model_dump(mode="json")} | origin.recipe),
        "## Scores",
        scores,
    ]
    return "\n\n".join(sections) + "\n"


def _languages(prompt: Prompt) -> list[str]:
    advice = "Start each sentence with `source`, with the names of its languages filled in."
    if prompt.target:
        advice += " Give `generate` the id of the target's name as `forced_bos_token_id`."
    return ["## Languages", advice, _as_yaml(prompt.model_dump(mode="json", exclude_defaults=True))]


def _as_yaml(values: dict[str, object]) -> str:
    return _fenced("yaml", yaml.safe_dump(values, sort_keys=False, allow_unicode=True))


def _fenced(language: str, text: str) -> str:
    """Use a fence longer than any inside, so that a user's prompt stays text."""
    fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", text)))
    return f"{fence}{language}\n{text}{fence}"
