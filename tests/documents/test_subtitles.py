import pytest
from fakes import saying, translate, units

from mtkit import MtkitError
from mtkit.formats.documents.formats import open_document


def srt(*cues, pause=0):
    times = [(index * (1 + pause), index * (1 + pause) + 1) for index in range(len(cues))]
    return "\n".join(
        f"{index + 1}\n00:00:{start:02},000 --> 00:00:{end:02},000\n{cue}\n"
        for index, (cue, (start, end)) in enumerate(zip(cues, times, strict=True))
    )


@pytest.mark.parametrize(
    ("cues", "expected"),
    [
        (["I think\nthat", "it works.", "Good."], ["I think that it works.", "Good."]),
        (["- Well\n- No, I", "did not."], ["Well", "No, I did not."]),
        (["{\\an8}<i>It is</i>", "<i>very <b>far</b>.</i>"], ["It is very ‹far›."]),
        (["<v Ann>I was", "<v Ann>there", "<v Bob>and I"], ["I was there", "and I"]),
        (["So", "[door slams]", "♪ la la ♪", "on"], ["So", "[door slams]", "la la", "on"]),
        (["a <00:00:00.500>b", "c"], ["a b c"]),
        (
            ["Come in", "We cook a", "soup", "Then we eat"],
            ["Come in", "We cook a soup", "Then we eat"],
        ),
        (["Come in", "I cook", "Then we eat."], ["Come in", "I cook", "Then we eat."]),
        (["we went to see", "it and", "I said"], ["we went to see it and I said"]),
        (["We went to", "Paris today."], ["We went to Paris today."]),
        (["WE WENT TO", "PARIS TODAY"], ["WE WENT TO PARIS TODAY"]),
        (["Head Cook: we buy", "Head Cook: an oven", "desk: but no"], ["we buy an oven", "but no"]),
        (["So we", "- ANN: go", "there", "and so"], ["So we", "go there and so"]),
        (
            ["Remember: wash it.", "Step 2: cut it.", "Eat."],
            ["Remember: wash it.", "Step 2: cut it.", "Eat."],
        ),
        (list("abcdefghijklm"), [" ".join("abcdefghijkl"), "m"]),
    ],
)
def test_a_unit_is_one_speakers_sentence(cues, expected):
    assert units(srt(*cues), "a.srt") == expected


def test_a_pause_ends_a_sentence():
    assert units(srt("One", "two", pause=3), "a.srt") == ["One", "two"]


@pytest.mark.parametrize(
    ("cues", "translation", "expected"),
    [
        (["aa", "bb cc dd"], "s t u v w x y z", ["s t", "u v w x y z"]),
        (["- <i>aa bb\ncc dd</i>"], "w x y z", ["- <i>w x\ny z</i>"]),
        (["aa bb,", "cc dd"], "w, x y z", ["w,", "x y z"]),
        (["aa\nbb", "cc\ndd"], "x y", ["x", "y"]),
        (["aa", "bb"], "Ja.", ["Ja.", "Ja."]),
        (["aa", "bb"], "我们走吧。", ["我们", "走吧。"]),
    ],
)
def test_the_translation_is_shared_out(cues, translation, expected):
    assert translate(srt(*cues), "a.srt", saying(translation)) == srt(*expected)


def test_each_cue_keeps_its_speakers_name():
    cues = ["Head Cook: aa bb", "Head Cook: cc dd", "<i>Desk: ee</i>"]
    expected = ["Head Cook: w x", "Head Cook: y z", "<i>Desk: w x y z</i>"]
    assert translate(srt(*cues), "a.srt", saying("w x y z")) == srt(*expected)


def test_a_rolling_line_has_the_same_translation_each_time():
    cues = ["aa bb", "aa bb", "aa bb\ncc dd", "cc dd", "cc dd\nee ff"]
    assert units(srt(*cues), "a.srt") == ["aa bb cc dd ee ff"]
    expected = ["u v", "u v", "u v\nw x", "w x", "w x\ny z"]
    assert translate(srt(*cues), "a.srt", saying("u v w x y z")) == srt(*expected)


@pytest.mark.parametrize(
    ("translation", "expected"),
    [
        ("x y z", "x<00:01.200><c> y</c><00:01.400><c> z</c>"),
        ("u v w x y z", "u v<00:01.200><c> w x</c><00:01.400><c> y z</c>"),
        ("x", "x<00:01.200><00:01.400>"),
    ],
)
def test_the_times_of_words_still_rise(translation, expected):
    file = "WEBVTT\n\n00:01.000 --> 00:02.000\n \n{}\n\n00:02.000 --> 00:02.010\n{}\n"
    source = file.format("a<00:01.200><c> b</c><00:01.400><c> c</c>", "a b c")
    assert translate(source, "a.vtt", saying(translation)) == file.format(expected, translation)


def test_a_pair_is_closed_at_the_end_of_a_cue():
    def stretch(markup):
        _, start, _, end, _ = markup
        return ["w ", start, "x y", end, " z"]

    result = translate(srt("a <i>b</i>", "c d"), "a.srt", stretch)
    assert result == srt("w <i>x</i>", "<i>y</i> z")


def test_webvtt_keeps_all_but_its_cues_text():
    file = (
        "WEBVTT\nLanguage: {}\n\nSTYLE\n::cue {{ color: red }}\n\nintro\n"
        "00:01.000 --> 00:02.000 align:start\n<v Ann>{}</v>\n\nNOTE keep this\n"
    )
    source, expected = file.format("en", "you &amp; me"), file.format("de", "YOU &amp; ME")
    assert translate(source, "a.vtt") == expected


@pytest.mark.parametrize("arrow", ["->", "—>", "→", "-"])
def test_a_damaged_timing_is_not_taken_for_text(arrow):
    text = f"1\n00:00:01,000 --> 00:00:02,000\nWe\n\n2\n00:00:02,000 {arrow} 00:00:04,000\ngo.\n"
    with pytest.raises(MtkitError, match="line 6: this timing lacks"):
        open_document(text.encode(), "a.srt", ("en", "de"))
