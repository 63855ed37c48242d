"""Lines of text from a stream that may be slow, or endless."""

import codecs
from collections.abc import Iterator
from io import BufferedIOBase
from itertools import chain

from wordprobe.corpora.text import (
    MARK_UNDECODED,
    UNDECODED,
    check_line_length,
    detect_encoding,
    require_encoding,
)
from wordprobe.errors import line_error

CHUNK_BYTES = 2**16
PAUSE = ""  # stands where all that has arrived has been given; a real line is never empty


def stream_lines(stream: BufferedIOBase, name: str, encoding: str | None) -> Iterator[str]:
    """Each line with its line end, as soon as it is whole, and a `PAUSE` before each wait."""
    number, unfinished = 1, ""
    for text in _texts(stream, name, encoding):
        for piece in text.splitlines(keepends=True):
            unfinished += piece
            if UNDECODED in piece:
                raise line_error(name, number, "this does not decode. State the right encoding.")
            check_line_length(unfinished, name, number)
            has_line_end = piece.splitlines() != [piece]
            if has_line_end:
                yield unfinished.removeprefix("\ufeff") if number == 1 else unfinished
                number, unfinished = number + 1, ""
        yield PAUSE
    yield unfinished.removeprefix("\ufeff") if number == 1 else unfinished


def _texts(stream: BufferedIOBase, name: str, encoding: str | None) -> Iterator[str]:
    chunks = iter(lambda: stream.read1(CHUNK_BYTES), b"")
    start = b""
    if encoding is None:
        for chunk in chunks:
            if not chunk.isascii():
                encoding, start = _identify(chunk, stream)
                break
            yield chunk.decode("ascii")  # the same in every encoding that is detected
        else:
            return
    require_encoding(encoding, name)
    yield from codecs.iterdecode(chain([start], chunks), encoding, MARK_UNDECODED)


def _identify(start: bytes, stream: BufferedIOBase) -> tuple[str, bytes]:
    """The encoding of the text that begins with `start`, and all that was read to tell."""
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf_16", start
    if UNDECODED not in codecs.getincrementaldecoder("utf_8")(MARK_UNDECODED).decode(start):
        return "utf_8", start
    # One line is too little to tell GBK from Big5, and half a character would fit neither.
    start += stream.read(CHUNK_BYTES) + stream.readline(CHUNK_BYTES)
    return detect_encoding(start), start
