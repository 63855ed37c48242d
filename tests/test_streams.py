"""Standard input, in whatever pieces it arrives."""

import io
from itertools import islice

import pytest

from wordprobe import WordprobeError
from wordprobe.corpora import text
from wordprobe.corpora import text as streams
from wordprobe.corpora.text import stream_lines

LINES = ["a title\n", *["我們今天去圖書館看書。\n", "\n", "大家都喜歡這座城市。\n"] * 5, "他的貓"]


class Endless:
    def __init__(self, piece):
        self.read1 = lambda _: piece.encode()


def lines(data, encoding=None):
    return list(filter(None, stream_lines(io.BytesIO(data), "input", encoding)))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gbk", "big5"])
def test_encodings_are_detected(encoding):
    assert lines("".join(LINES).encode(encoding)) == LINES


@pytest.mark.parametrize(
    ("encoding", "stated"), [("utf-8-sig", None), ("utf-16", None), ("gbk", "gbk")]
)
def test_a_piece_may_end_inside_a_character(monkeypatch, encoding, stated):
    monkeypatch.setattr(streams, "CHUNK_BYTES", 5)
    assert lines("".join(LINES).encode(encoding), stated) == LINES


def test_an_endless_input_gives_lines_and_an_endless_line_is_refused(monkeypatch):
    given = stream_lines(Endless("猫\n"), "input", None)
    assert list(islice(given, 4)) == ["猫\n", "", "猫\n", ""]
    monkeypatch.setattr(text, "MAX_LINE_CHARACTERS", 100)
    with pytest.raises(WordprobeError, match="line 1: over 100 characters"):
        list(islice(stream_lines(Endless("猫"), "input", None), 1000))


def test_bytes_that_do_not_decode_name_their_line():
    with pytest.raises(WordprobeError, match="input, line 2: this does not decode"):
        lines("猫\n书".encode()[:-1])
