import json
from pathlib import Path

import torch
from support import error_of, mtkit, random_model

from mtkit.backends.pytorch.backend import PyTorchBackend
from mtkit.store.model import ModelSpec
from mtkit.store.run import find_model


def test_the_weights_are_those_of_torchs_own_attention(trained):
    model, inputs = random_model(), {}
    modules = {
        "encoder": model.encoder[1].self_attention.sublayer.w_qkv,
        "decoder": model.decoder[2].self_attention.sublayer.w_qkv,
        "queries": model.decoder[1].cross_attention.sublayer.w_q,
        "keys": model.decoder[1].cross_attention.sublayer.w_kv,
    }
    for name, module in modules.items():
        module.register_forward_hook(
            lambda _, __, out, name=name: inputs.update({name: out.split(16, 1)})
        )
    found = PyTorchBackend(ModelSpec.read(find_model(trained)), [model]).all_attention(
        ([4, 5, 6, 7], [8, 9])
    )

    reference = torch.nn.MultiheadAttention(16, 4, bias=False)
    reference.in_proj_weight.data = torch.eye(16).repeat(3, 1)
    future = torch.ones(3, 3, dtype=torch.bool).triu(1)
    with torch.inference_mode():
        for ours, qkv, mask in (
            (found["encoder"][1], inputs["encoder"], None),
            (found["decoder"][2], inputs["decoder"], future),
            (found["cross"][1], inputs["queries"] + inputs["keys"], None),
        ):
            torch.testing.assert_close(
                torch.from_numpy(ours),
                reference(*qkv, attn_mask=mask, average_attn_weights=False)[1],
            )


def test_alignments_cover_the_output_and_link_words_that_translate(trained):
    line = "The dog sees a small cat. Today a woman has found the old book."
    out = mtkit("translate", "--model", trained, "--json", "--align", stdin=f"{line}\n\n").out
    found, blank = map(json.loads, out.splitlines())
    source, target = line.split(), found["text"].split()
    assert [word for _, word in found["alignment"]] == list(range(len(target)))
    links = {(source[i], target[j]) for i, j in found["alignment"]}
    expected = {
        ("dog", "Hund"),
        ("sees", "sieht"),
        ("small", "kleine"),
        ("woman", "Frau"),
        ("old", "alte"),
    }
    assert len(links & expected) >= 4, links
    assert blank["alignment"] == []


def test_the_picture_has_a_panel_for_each_layer_and_head(trained):
    command = ["attention", "The $dog$ sees 猫.", "--model", trained, "--out", "a.svg"]
    mtkit(*command, "--layer", 2, "--kind", "cross", "--kind", "encoder")
    picture = Path("a.svg").read_text("utf-8")
    assert picture.count("<image") == 2 * 4
    assert all(
        text in picture for text in ("cross, layer 2, head 4", "encoder, layer 2, head 1", "▁sees")
    )
    assert "no such --layer" in error_of(*command, "--layer", 9, "--force", status=2)
    assert "one sentence" in error_of("attention", " ", *command[2:], "--force", status=2)
