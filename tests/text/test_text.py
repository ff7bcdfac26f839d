import bz2
import gzip
import io
import lzma
import unicodedata
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from mtkit.text.languages import language_of_file
from mtkit.text.lines import MAX_LINE_CHARACTERS, Reading, normalize, read_blocks, read_lines
from mtkit.text.subwords import EOS, Subwords, learn_subwords
from mtkit.util.errors import MtkitError

LINES = ["Grüße, señor", "", "猫 🐈", "the end"]
TEXT = "\n".join(LINES) + "\n"


def read(content):
    Path("file").write_bytes(content)
    return [normalize(line) for line in read_lines(Path("file"))]


@pytest.mark.parametrize(
    "content",
    [
        TEXT.encode(),
        TEXT.rstrip().encode(),
        TEXT.replace("\n", "\r\n").encode(),
        TEXT.replace("\n", "\r").encode(),
        unicodedata.normalize("NFD", TEXT).encode(),
        *(
            TEXT.encode(name)
            for name in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
        ),
        *(module.compress(TEXT.encode()) for module in (gzip, bz2, lzma)),
    ],
    ids=lambda _: "",
)
def test_every_way_to_save_a_file_reads_the_same(content):
    assert read(content) == LINES


@pytest.mark.parametrize("character", "\r\v\f\x1c\x85\u2028\u2029")
def test_only_lf_ends_a_line(character):
    assert read(f"a{character}b\nc\n".encode()) == ["a b", "c"]


class Trickle(io.BytesIO):
    def __init__(self, content, size):
        super().__init__(content)
        self.size = size

    def read1(self, _size):
        return super().read1(self.size)


@given(
    st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\n\0\ufeff")), min_size=1),
    st.sampled_from(["utf-8", "utf-8-sig"]),
    st.integers(1, 9),
)
def test_lines_do_not_depend_on_how_the_bytes_arrive(lines, encoding, size):
    stream = Trickle("".join(line + "\n" for line in lines).encode(encoding), size)
    assert [line for block in read_blocks(stream, "pipe") for line in block] == lines


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("text", ["€", "„a“", "ÄÖÜ", "\x1b[0m ä", "a 🐈 b " * 99_999], ids=len)
def test_short_and_odd_text_is_not_misread(text, encoding):
    lead = "Plain words come first. " * (encoding == "utf-16-be")
    assert read(f"{lead}{text}\n".encode(encoding)) == [normalize(lead + text)]


@given(st.binary(), st.integers(1, 9))
def test_any_bytes_give_lines_or_a_message(content, size):
    try:
        text = "".join("".join(block) for block in read_blocks(Trickle(content, size), "pipe"))
    except MtkitError as error:
        text = str(error)
        assert text.startswith("pipe, line ")
    assert "\0" not in text
    assert "\ufffd" not in text or b"\xef\xbf\xbd" in content or b"\xfd" in content


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"ok\n" * 300_000 + "Grüße\n".encode("cp1252"), "file, line 300001: byte 0xFC.*iconv"),
        (b"ok\rok\r\xfc\r", "file, line 3: byte 0xFC"),
        (b"ok\ncut \xc3", "file, line 2: byte 0xC3"),
        (b"some more text than zeros, as here\nPK\x03\x04" + bytes(9), "file, line 2: zero bytes"),
        (b"some text\nPK\x03\x04\0\xff", "file, line 2: zero bytes"),
        (b"ok\n" + b"x" * (MAX_LINE_CHARACTERS + 1) + b"\n", "file, line 2: longer than"),
        (gzip.compress(TEXT.encode())[:-9], "file cannot be read to its end"),
    ],
    ids=lambda _: "",
)
def test_bad_input_names_the_file_and_line(content, message):
    with pytest.raises(MtkitError, match=message):
        read(content)


def test_windows_1252_is_read_for_western_languages_with_a_warning(caplog):
    lines = ["plain"] * 200_000 + ["„Grüße“, 5 €", "café »"]
    Path("file").write_bytes("\n".join(lines).encode("cp1252"))
    assert list(read_lines(Path("file"), Reading(("en", "de")))) == lines
    assert "Windows-1252, which gives '„Grüße“,'" in caplog.text


@pytest.mark.parametrize(
    ("content", "language"),
    [
        ("Příliš".encode("cp1250"), "cs"),
        ("Un été à la mer".encode("cp850"), "fr"),
        ("Здравствуйте".encode("cp1251"), "de"),
        ("für\n".encode() + "für".encode("cp1252"), "de"),
        ("für\n".encode("cp1252") + "für".encode(), "de"),
        ("für\n".encode("cp1252") + b"x\n" * 300_000 + "für".encode(), "de"),
    ],
    ids=lambda _: "",
)
def test_no_other_encoding_and_no_mixture_is_guessed(content, language):
    Path("file").write_bytes(content)
    with pytest.raises(MtkitError, match="another encoding, or several"):
        list(read_lines(Path("file"), Reading((language,))))


@pytest.mark.parametrize(
    "text", ["Straße trägt", "für", "Un café", "El niño está aquí", "He said, “I don’t know.”"]
)
def test_mac_roman_is_not_taken_for_windows_1252(text):
    Path("file").write_bytes(text.encode("cp1252"))
    assert list(read_lines(Path("file"), Reading(("de",)))) == [text]
    Path("file").write_bytes(text.encode("mac_roman"))
    with pytest.raises(MtkitError, match=r"file, line 1: .* another encoding.*MACINTOSH"):
        list(read_lines(Path("file"), Reading(("de",))))


def test_a_large_file_with_cr_line_ends():
    assert read(b"some words\r" * 200_000) == ["some words"] * 200_000


@pytest.fixture(scope="module")
def subwords(data):
    return Subwords.read(data)


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0")))
@example("m² ™ a\u200cb ﬁ ½ \u2581 ⁇ ▅")
@example("<s> </s> <pad> <unk> <0x0A>")
def test_text_survives_subwords_and_never_becomes_a_control_token(subwords, text):
    (pieces,) = subwords.encode([normalize(text)])
    assert subwords.decode(pieces) == normalize(text)
    assert all(piece > EOS for piece in pieces)


def test_a_byte_piece_cannot_break_a_line(subwords):
    letter, line_feed = (EOS + 1 + byte for byte in b"a\n")
    assert subwords.decode([letter, line_feed, letter]) == "a a"
    assert line_feed in subwords.blank_pieces()
    assert letter not in subwords.blank_pieces()


def test_too_small_a_vocabulary_names_the_least_size():
    least = 4 + 256 + len("abc ")
    with pytest.raises(MtkitError, match=f"--vocab-size {least} or more"):
        learn_subwords(["abc cab"], least - 1)
    assert len(Subwords(learn_subwords(["abc cab"], least))) == least


@pytest.mark.parametrize(
    ("name", "language"),
    [
        ("a.zh-en.ref", None),
        ("a.zho", "zh"),
        ("test.de", "de"),
        ("a.zh.txt.gz", "zh"),
        ("a.pt-BR", "pt"),
        ("ref.txt", None),
        ("r", None),
    ],
)
def test_the_language_in_a_files_name(name, language):
    assert language_of_file(Path(name)) == language
