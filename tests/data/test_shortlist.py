import numpy as np

from mtkit.data.shortlist import learn_shortlist
from mtkit.store.prepared import Prepared
from mtkit.text.subwords import PAD


def test_the_shortlist_has_each_words_translation_and_whatever_must_be_copied(trained):
    data = Prepared.open(trained.parent / "data")
    subwords = data.subwords
    shortlist = learn_shortlist(data.source, data.target, subwords)
    lists = shortlist.for_sentences(subwords.encode(data.valid_sources))
    needed = zip(subwords.encode(data.valid_targets), lists, strict=True)
    assert np.concatenate([np.isin(target, own) for target, own in needed]).mean() > 0.99
    assert (lists != PAD).sum(axis=1).mean() < len(subwords) / 2

    (unseen,) = subwords.encode(["Zoë Ångström 猫 1,234.5"])
    (own,) = shortlist.for_sentences([unseen])
    assert np.isin(subwords.encode(["Zoë Ångström 猫 1.234,5"])[0], own).all()
