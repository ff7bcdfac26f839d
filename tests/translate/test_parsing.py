"""Constituency parsing: trees in, constrained search, and EVALB's score."""

import gzip
import json
import random
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import CPU, SMALL, error_of, metrics, mtkit, random_model
from treebank import random_tree

from mtkit import Translator
from mtkit.model.packing import Batch
from mtkit.parsing.subwords import ParserSubwords
from mtkit.parsing.trees import (
    Leaf,
    as_penn,
    as_sequence,
    escape,
    from_sequence,
    parse_trees,
    read_trees,
    simplified,
    words_of,
)
from mtkit.store.tokens import Sentences
from mtkit.text.subwords import learn_subwords
from mtkit.util.errors import MtkitError

PENN = """*x* Copyright *x*
( (S-TPC=2
    (NP-SBJ-1 (-NONE- *T*-1))
    (NP (DT The) (-LRB- -LRB-) (NN dog))
    (VP (VBZ barks) (SBAR (-NONE- 0) (S (-NONE- *)))) (. .)) )
(TOP (X (SYM a))) (ROOT (ADVP|PRT (RB b)))
"""


def score(parses, gold):
    Path("gold").write_text(gold)
    (result,) = json.loads(mtkit("score", "--ref", "gold", "--trees", "--json", stdin=parses).out)
    return result


def test_traces_and_function_tags_are_dropped():
    trees = [(line, as_penn(simplified(tree))) for line, tree in parse_trees(PENN.split("\n"), "")]
    assert trees == [
        (2, "(ROOT (S (NP (DT The) (-LRB- -LRB-) (NN dog)) (VP (VBZ barks)) (. .)))"),
        (6, "(ROOT (X (SYM a)))"),
        (6, "(ROOT (ADVP (RB b)))"),
    ]
    assert " ".join(as_sequence(trees[0][1])) == "(S (NP The -LRB- dog )NP (VP barks )VP . )S"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("(S (NN a)))", "line 2: a closing bracket has no opening one"),
        ("(S\n(NN a)", "line 2: this tree is not closed"),
        ("(ROOT (S (NN a))\n(ROOT (NN b))", "line 2: this tree is not closed before the next"),
        ("( (S (NN a))\n( (NN b))", "line 2: a bracket is not closed"),
        ("(S\n(NP the dog))", "line 3: the word 'dog' has no tag"),
        ("(S a (NN b))", "line 2: the word 'a' has no tag"),
        ("(S (NN a) b)", "line 2: the word 'b' has no tag"),
        ("(S (NP) (NN a))", "line 2: the phrase (NP) is empty"),
        ("plain text", "line 2: the word 'plain' has no tag"),
    ],
)
def test_a_malformed_tree_names_its_file_and_line(text, message):
    Path("bank/02").mkdir(parents=True)
    Path("bank/02/a.mrg").write_text(f"(S (NN fine))\n{text}\n")
    assert f"bank/02/a.mrg, {message}" in error_of("prepare", "x", "--trees", "--train", "bank")


@given(st.lists(st.sampled_from(["(", ")", "(S", "(ROOT", "(NN a)", "(-NONE- *)", "b", "\n"])))
@settings(max_examples=500)
def test_any_brackets_give_trees_that_read_back_or_a_message(tokens):
    try:
        trees = [simplified(tree) for _, tree in parse_trees(" ".join(tokens).split("\n"), "f")]
    except MtkitError as error:
        assert str(error).startswith("f, line ")  # noqa: PT017
    else:
        again = parse_trees(map(as_penn, trees), "f")
        assert [simplified(tree) for _, tree in again] == [tree for tree in trees if tree]


def test_every_tree_of_gum_survives_the_way_to_pieces_and_back(shared):
    files = [shared / "gum" / f"{name}.ptb.gz" for name in ("train", "dev")]
    trees = [simplified(tree) for file in files for _, tree in read_trees(file)]
    assert len(trees) == 10_224 + 1_575
    labels = sorted({item[1:] for tree in trees for item in tree if isinstance(item, str)})
    labels = [side + label for label in labels for side in "()"]
    subwords = ParserSubwords(
        learn_subwords((" ".join(words_of(x)) for x in trees[:999]), 900, labels)
    )
    for tree, pieces in zip(trees, subwords.encode_target(map(as_penn, trees)), strict=True):
        sequence = subwords.decode(pieces).split()
        back = from_sequence(sequence, [item for item in sequence if item[0] not in "()"])
        assert back == [Leaf("XX", item.word) if isinstance(item, Leaf) else item for item in tree]


def test_the_scorer_gives_evalbs_own_result(shared):
    result = score(
        *((shared / "evalb" / name).read_text() for name in ("sample.tst", "sample.gld"))
    )
    assert (round(result["recall"], 2), round(result["precision"], 2)) == (87.76, 90.53)
    assert (result["scored_sentences"], result["sentences"]) == (17, 24)


def test_punctuation_is_found_by_the_gold_tags():
    gold = "(TOP (S (NP (NN a) (, ,)) (VP (VB b)\n(PRT (RP c))) (. .)))\n\n"
    result = score("(ROOT (S (NP (XX a)) (VP (XX ,) (XX b) (ADVP (XX c)) (X (XX .)))))", gold)
    assert result["f1"] == 100
    result = score("(ROOT (S (NP (XX a) (XX ,) (XX b)) (PRT (XX c)) (XX .)))", gold)
    assert (result["precision"], result["recall"]) == pytest.approx((100 * 2 / 3, 100 * 2 / 4))
    assert "has 2 trees, but gold has 1" in error_of(
        "score", "--ref=gold", "--trees", stdin=gold * 2
    )


@pytest.fixture(scope="module")
def parsers(tmp_path_factory):
    """One that has learned a small grammar, and one that has learned nothing."""
    folder, rng = tmp_path_factory.mktemp("parser"), random.Random(0)
    trees = "\n".join(random_tree(rng) for _ in range(1500))
    (folder / "train.gz").write_bytes(gzip.compress(trees.encode()))
    mtkit("prepare", "x", "--trees", "--train", folder / "train.gz", "--out", folder / "data")
    keys = ["gum", f"data={folder / 'data'}", *SMALL, "model.d_model=32", "model.dropout=0"]
    learn = ["train.steps=250", "train.save_every=250", "train.cooldown=0.5", "train.lr=0.02"]
    mtkit("train", *keys, *learn, "search.extra_length=30", "--out", folder / "good")
    mtkit("train", *keys, "train.steps=1", "search.extra_length=9", "--out", folder / "raw")
    return folder


def test_a_grammar_is_learned(parsers):
    result = mtkit("translate", parsers / "data/valid.words", "--model", parsers / "good")
    assert "--trees" in result.err
    found = score(result.out, (parsers / "data/valid.trees").read_text())
    assert found["f1"] > 85
    assert found["scored_sentences"] == found["sentences"]
    assert metrics(parsers / "good", "valid_f1")[-1] > 85


@pytest.mark.parametrize(
    "options", [{"beam": 1}, {"nbest": 3}, {"sample": True, "nbest": 4}, {"fast": True}]
)
def test_every_output_is_a_tree_over_exactly_the_inputs_words(parsers, options):
    lines = [
        "the dog",
        "( a ) :-) (NP )NP -LRB- ▁ </s> 猫 e\u0301",
        "",
        "x",
        "x" * 3000 + " y",
        "a b " * 300,
        "a\0b \0 c",
    ]
    found = Translator.load(parsers / "raw", device="cpu", **options).search(lines)
    for line, parses in zip(lines, found, strict=True):
        assert len(parses) == options.get("nbest", 1)
        for parse in parses:
            trees = [tree for _, tree in parse_trees([parse.text], "")]
            assert [words_of(tree) for tree in trees] == [escape(line).split()] * bool(line)
    assert (
        any("(NP (" in parse.text for parses in found for parse in parses) or "nbest" not in options
    )


def test_subword_dropout_never_splits_a_bracket():
    subwords = ParserSubwords(learn_subwords(["a Q and a QQ"] * 9, 300, ["(S", ")S", "(SQ", ")SQ"]))
    assert subwords.halves()
    assert not subwords.halves().keys() & subwords.brackets.values()


@pytest.mark.parametrize(("skips", "expected"), [(True, [0, 0, 1, 2, 2]), (False, [0, 1, 2, 3, 4])])
def test_the_next_word_to_copy_stands_at_the_decoders_position(skips, expected):
    model, seen = random_model(brackets=2, skip_brackets=skips), []
    model.embedding.register_forward_pre_hook(
        lambda _, inputs: seen.append(inputs[0].positions.tolist())
    )
    words, tree = Sentences.of([[8, 9]] * 2), Sentences.of([[4, 8, 9, 5]] * 2)
    batch = Batch.of(words, tree, CPU)
    model(batch.source, batch.target)
    assert seen == [[0, 1, 2] * 2, expected * 2]
