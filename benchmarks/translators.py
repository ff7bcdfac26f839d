"""One translation tool in a process of its own, from raw text to raw text.

    python translators.py SETTINGS_AS_JSON

Each line of standard input is a request, {"lines": [...], "beam": N}, and gets one line back.
"""

import json
import logging
import sys
import time
from collections.abc import Callable
from functools import cache
from typing import Any

from own_memory import peak_bytes

Translate = Callable[[list[str], int], list[str]]


def mtkit(folder: str, options: dict[str, Any], langs: str, **_: Any) -> Translate:
    from mtkit import Translator

    logging.disable(logging.WARNING)  # forced lengths end at the limit
    translator = Translator.load(folder, langs=langs, split=False, protect=False, **options)
    return lambda lines, beam: translator.translate(lines, beam=beam)


def ctranslate2(
    folder: str,
    options: dict[str, Any],
    length: int | None,
    device: str,
    cores: int,
    prefix: str,
    **_: Any,
) -> Translate:
    import ctranslate2
    import sentencepiece

    pieces = sentencepiece.SentencePieceProcessor(model_file=f"{folder}/source.spm")
    translator = ctranslate2.Translator(
        folder,
        device,
        compute_type=options["precision"],
        inter_threads=options["workers"],
        intra_threads=cores // options["workers"],
    )

    def translate(lines: list[str], beam: int) -> list[str]:
        results = translator.translate_batch(
            pieces.encode([prefix + line for line in lines], out_type=str),
            beam_size=beam,
            max_batch_size=options["batch"],
            use_vmap=options.get("vmap", False),
            min_decoding_length=length or 1,
            max_decoding_length=length or 150,
        )
        return [pieces.decode(result.hypotheses[0]) for result in results]

    return translate


def marian(folder: str, options: dict[str, Any], **_: Any) -> Translate:
    import pymarian

    settings = {
        "models": f"{folder}/model.npz",
        "vocabs": [f"{folder}/vocab.spm"] * 2,
        "cpu_threads": options["workers"],
        "mini_batch": options["batch"],
        "maxi_batch": 1000,
        "maxi_batch_sort": "src",
        "workspace": 512,
        "max_length_factor": 1,  # as many pieces as the source, since its model never ends
    }
    flags = f"--quiet --quiet-translation {options['flags']}"

    @cache  # the beam is fixed when it loads, and greedy search needs no softmax
    def with_beam(beam: int) -> Any:
        return pymarian.Translator(flags + " --skip-cost" * (beam == 1), beam_size=beam, **settings)

    return lambda lines, beam: with_beam(beam).translate(lines)


def transformers(folder: str, length: int | None, device: str, prefix: str, **_: Any) -> Translate:
    import torch
    from transformers import AutoModelForSeq2SeqLM, AutoTokenizer
    from transformers.utils.logging import disable_progress_bar

    disable_progress_bar()
    tokenizer: Any = AutoTokenizer.from_pretrained(folder)
    dtype = torch.float16 if device == "cuda" else torch.float32
    model = AutoModelForSeq2SeqLM.from_pretrained(folder, dtype=dtype).to(device)
    limits = {"min_new_tokens": length, "max_new_tokens": length or 100, "max_length": None}

    def translate(lines: list[str], beam: int) -> list[str]:
        order = sorted(set(lines), key=len)
        found: dict[str, str] = {}
        for start in range(0, len(order), 32):
            batch = order[start : start + 32]
            inputs = tokenizer(
                [prefix + line for line in batch], return_tensors="pt", padding=True
            ).to(device)
            outputs = model.generate(**inputs, num_beams=beam, **limits)
            texts = tokenizer.batch_decode(outputs, skip_special_tokens=True)
            found.update(zip(batch, texts, strict=True))
        return [found[line] for line in lines]

    return translate


def main() -> None:
    settings = json.loads(sys.argv[1])
    tools: dict[str, Callable[..., Translate]] = {
        tool.__name__: tool for tool in (mtkit, ctranslate2, marian, transformers)
    }
    translate = tools[settings.pop("tool")](**settings)
    for request in map(json.loads, sys.stdin):
        began = time.monotonic()
        texts = translate(request["lines"], request["beam"])
        seconds = time.monotonic() - began
        memory = peak_bytes()
        print(json.dumps({"texts": texts, "seconds": seconds, "bytes": memory}), flush=True)


if __name__ == "__main__":
    main()
