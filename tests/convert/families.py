"""Tiny random models of each family, saved by transformers with that family's tokenizer files."""

import json

import sentencepiece
import torch
import transformers
from transformers.models.nllb.tokenization_nllb import FAIRSEQ_LANGUAGE_CODES


def learn(path, pairs, kind, **options):
    with path.open("wb") as file:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=(side for pair in pairs for side in pair),
            model_writer=file,
            model_type=kind,
            vocab_size=200,
            hard_vocab_limit=False,
            character_coverage=1,
            minloglevel=2,
            **options,
        )
    model = sentencepiece.SentencePieceProcessor(model_file=str(path))
    return [model.id_to_piece(index) for index in range(len(model))]


def save(model, folder, dtype=torch.float32, **options):
    torch.manual_seed(0)
    for name, weight in model.named_parameters():
        if weight.requires_grad:
            weight.data = 0.25 * torch.randn_like(weight) + ("norm" in name and "weight" in name)
    model.to(dtype).save_pretrained(folder, **options)


def bart_sizes(tokenizer):
    sizes = {"layers": 2, "ffn_dim": 24, "attention_heads": 4}
    both = {f"{stack}_{key}": x for stack in ("encoder", "decoder") for key, x in sizes.items()}
    return both | {"d_model": 16, "vocab_size": len(tokenizer) + 8, "max_position_embeddings": 128}


def m2m(folder, pairs, **options):
    pieces = learn(folder / "sentencepiece.bpe.model", pairs, "bpe")
    names = ["<s>", "<pad>", "</s>", "<unk>", *sorted(pieces[3:])]
    (folder / "vocab.json").write_text(json.dumps({name: i for i, name in enumerate(names)}))
    files = (str(folder / name) for name in ("vocab.json", "sentencepiece.bpe.model"))
    tokenizer = transformers.M2M100Tokenizer(*files)
    tokenizer.save_pretrained(folder)
    config = transformers.M2M100Config(**bart_sizes(tokenizer) | {"vocab_size": len(names) + 108})
    save(transformers.M2M100ForConditionalGeneration(config), folder, **options)


def nllb(folder, pairs, **options):
    """With the SentencePiece model beside tokenizer.json, as published."""
    pieces = learn(folder / "sentencepiece.bpe.model", pairs, "bpe")
    vocabulary = {name: i for i, name in enumerate(["<s>", "<pad>", "</s>", "<unk>", *pieces[3:]])}
    merges = [
        (name[:cut], name[cut:])
        for name in pieces[3:]
        for cut in range(1, len(name))
        if name[:cut] in vocabulary and name[cut:] in vocabulary
    ]
    tokenizer = transformers.NllbTokenizer(
        vocabulary, merges, extra_special_tokens=FAIRSEQ_LANGUAGE_CODES
    )
    tokenizer.save_pretrained(folder)
    (folder / "README.md").write_text("---\nlicense: cc-by-nc-4.0\n---\n")
    config = transformers.M2M100Config(**bart_sizes(tokenizer))
    save(transformers.M2M100ForConditionalGeneration(config), folder, **options)


def nllb_saved_again(folder, pairs, **options):
    nllb(folder, pairs, **options)
    (folder / "sentencepiece.bpe.model").unlink()


def mbart(folder, pairs, **options):
    learn(folder / "sentencepiece.bpe.model", pairs, "unigram")
    tokenizer = transformers.MBart50Tokenizer.from_pretrained(folder)
    tokenizer.save_pretrained(folder)
    config = transformers.MBartConfig(
        **bart_sizes(tokenizer), scale_embedding=True, decoder_start_token_id=2
    )
    save(transformers.MBartForConditionalGeneration(config), folder, **options)


def t5(folder, pairs, keys=None, symbols=(), ids=(0, 1, 2), **options):
    pad, eos, unk = ids
    words = [*pairs, ("translate English to German:",) * 2]
    special = {
        "pad_id": pad,
        "eos_id": eos,
        "unk_id": unk,
        "bos_id": -1,
        "user_defined_symbols": symbols,
    }
    pieces = learn(folder / "spiece.model", words, "unigram", **special)
    transformers.T5Tokenizer.from_pretrained(folder, extra_ids=0).save_pretrained(folder)
    task = {"translation_en_to_de": {"prefix": "translate English to German: "}}
    sizes = {
        "d_model": 16,
        "d_kv": 6,
        "num_heads": 2,
        "d_ff": 24,
        "num_layers": 2,
        "vocab_size": len(pieces) + 5,
    }
    tokens = {
        "pad_token_id": pad,
        "eos_token_id": eos,
        "decoder_start_token_id": unk if symbols else pad,
    }
    config = transformers.T5Config(**sizes, **tokens, **keys or {"task_specific_params": task})
    model = transformers.T5ForConditionalGeneration(config)
    if keys:
        model.lm_head.weight = torch.nn.Parameter(model.lm_head.weight.detach().clone())
    save(model, folder, **options)


def madlad(folder, pairs, **options):
    """T5 1.1, with other special ids, and a token for the target language."""
    keys = {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False}
    t5(folder, pairs, keys, ["<2de>", "<2fr>", "<2en>"], (1, 2, 0), **options)
