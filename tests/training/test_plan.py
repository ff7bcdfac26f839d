import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import random_sentences

from mtkit.store.prepared import Prepared, Share
from mtkit.store.tokens import Sentences, TokenArray, write_tokens
from mtkit.training.batches.plan import Plan, Split
from mtkit.training.batches.subword_dropout import SubwordDropout

LENGTHS = st.lists(st.integers(2, 60), min_size=1, max_size=80)


def array_of(lengths):
    return TokenArray.of(random_sentences(lengths))


@given(LENGTHS, st.integers(1, 500))
def test_an_epoch_has_each_pair_once_and_no_empty_update(lengths, batch_tokens):
    plan = Plan(array_of(lengths), batch_tokens, seed=3)
    for first in (1, 1 + plan.updates_per_epoch):
        updates = [plan.pairs(first + i) for i in range(plan.updates_per_epoch)]
        assert all(map(len, updates))
        assert sorted(np.concatenate(updates)) == list(range(len(lengths)))


def test_updates_hold_a_fixed_number_of_tokens_and_need_no_history():
    target = array_of(np.random.default_rng(0).integers(2, 60, 5000))
    plan = Plan(target, 3000, seed=1)
    updates = [plan.pairs(step) for step in range(1, 2 * plan.updates_per_epoch + 1)]
    assert all(abs(target.lengths(pairs).sum() - 3000) < 100 for pairs in updates)
    assert updates[69].tolist() == Plan(target, 3000, seed=1).pairs(70).tolist()
    assert set(updates[0]) != set(updates[plan.updates_per_epoch])
    assert set(updates[0]) != set(Plan(target, 3000, seed=2).pairs(1))


@given(LENGTHS, st.integers(1, 300), st.integers(1, 9))
def test_processes_share_an_update_evenly_within_the_memory_limit(lengths, limit, processes):
    source, target, pairs = array_of(lengths), array_of(lengths[::-1]), np.arange(len(lengths))
    sides = source.lengths(pairs), target.lengths(pairs)
    shares = [Split(limit, rank, processes)(*sides)[0] for rank in range(processes)]
    batches = [batch for share in shares for batch in share]
    assert sorted(np.concatenate(batches)) == pairs.tolist()
    for batch in batches:
        width = max(source.lengths(batch).max(), target.lengths(batch).max())
        assert len(batch) == 1 or len(batch) * width <= limit
    assert len({len(share) for share in shares}) == 1 or len(batches) == len(lengths)


@pytest.mark.parametrize("processes", [4, 8])
def test_at_wmts_lengths_all_ranks_have_as_many_micro_batches_and_equal_work(processes):
    random = np.random.default_rng(0)
    for _ in range(20):
        typical = random.lognormal(3.25, 0.55, 830)
        source, target = (
            (typical * random.normal(1, 0.15, 830)).clip(2, 251).astype(int) for _ in "st"
        )
        limit = 2 * 25_000 // processes  # as memory.py sets it
        shares = [Split(limit, rank, processes)(source, target)[0] for rank in range(processes)]
        assert len({len(share) for share in shares}) == 1
        work = [(source + target)[np.concatenate(share)].sum() for share in shares]
        assert max(work) < 1.15 * np.mean(work)


@given(st.lists(st.lists(st.integers(4, 70_000), max_size=5), min_size=2, max_size=9))
def test_token_arrays_give_back_what_was_written(tmp_path, sentences):
    with write_tokens(tmp_path, "x", 70_001) as append:
        append(Sentences.of(sentences[:1]))
        append(Sentences.of(sentences[1:]))
    taken = TokenArray.open(tmp_path, "x", 70_001).take(np.arange(len(sentences))[::-1])
    assert taken.tokens.tolist() == Sentences.of(sentences[::-1]).tokens.tolist()


def test_an_epoch_has_each_corpus_by_its_weight():
    shares = [
        Share(name="", pairs=n, weight=w) for n, w in ((10, 3), (0, 1), (40, 0.25), (20, 1.5))
    ]
    plan = Plan(array_of([5] * 70), 50, seed=1, shares=shares)
    assert plan.updates_per_epoch == 7
    first, second = (
        np.bincount(np.concatenate([plan.pairs(step) for step in steps]), minlength=70)
        for steps in (range(1, 8), range(8, 15))
    )
    assert first[:10].tolist() == [3] * 10
    assert sorted(first[10:50]) == [0] * 30 + [1] * 10
    assert sorted(first[50:]) == [1] * 10 + [2] * 10
    assert first[10:50].tolist() != second[10:50].tolist()


@pytest.mark.parametrize("rate", [0.1, 0.9])
def test_subword_dropout_keeps_the_text_and_the_length_limit(data, rate):
    prepared = Prepared.open(data)
    before, longest = prepared.target.take(np.arange(300)), prepared.meta.longest
    after = SubwordDropout(prepared.subwords, rate, longest)(before, np.random.RandomState(0))
    old, new = (
        [prepared.subwords.decode(x.tolist()) for x in np.split(s.tokens, s.lengths.cumsum()[:-1])]
        for s in (before, after)
    )
    assert old == new
    assert after.lengths.max() <= longest
    assert after.lengths.sum() > 1.05 * before.lengths.sum()
