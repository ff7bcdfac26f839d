import shutil
from pathlib import Path

import numpy as np
import pytest
from support import error_of, mtkit, write_corpus

from mtkit.data.shortlist import learn_shortlist
from mtkit.store.model import ModelSpec
from mtkit.store.prepared import Prepared
from mtkit.store.run import find_model
from mtkit.text.subwords import PAD


def test_the_shortlist_has_each_words_translation_and_whatever_must_be_copied(trained):
    data = Prepared.open(trained.parent / "data")
    subwords = data.subwords
    shortlist = learn_shortlist(data.source, data.target, subwords)
    lists = shortlist.for_sentences(subwords.encode(data.valid["en-de"][0]))
    needed = zip(subwords.encode(data.valid["en-de"][1]), lists, strict=True)
    assert np.concatenate([np.isin(target, own) for target, own in needed]).mean() > 0.99
    assert (lists != PAD).sum(axis=1).mean() < len(subwords) / 2

    (unseen,) = subwords.encode(["Zoë Ångström 猫 1,234.5"])
    (own,) = shortlist.for_sentences([unseen])
    assert np.isin(subwords.encode(["Zoë Ångström 猫 1.234,5"])[0], own).all()


@pytest.mark.parametrize("target", [["text.de"], []])
def test_the_command_gives_a_model_a_shortlist_from_its_own_or_given_translations(
    trained, demo_pairs, target
):
    model = ModelSpec.read(folder := find_model(trained))
    Path("bare").mkdir()
    shutil.copy(folder / "model.safetensors", "bare")
    ModelSpec(model.config, model.subwords).write(Path("bare"))
    write_corpus("text", demo_pairs[:1500])
    lines = "\n".join(source for source, _ in demo_pairs[9000:9060])
    assert "mtkit shortlist" in error_of("translate", "--model=bare", "--shortlist", status=2)
    mtkit("shortlist", "text.en", *target, "--model=bare", "--out=listed")
    exact, listed = (
        mtkit("translate", "--model=listed", *flag, stdin=lines).out
        for flag in ([], ["--shortlist"])
    )
    assert sum(a == b for a, b in zip(exact.split("\n"), listed.split("\n"), strict=True)) >= 58
    assert len(ModelSpec.read(Path("listed")).shortlist.always) < len(model.subwords) / 2
