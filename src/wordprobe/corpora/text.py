"""A file's bytes, or a stream's, become lines of text."""

import codecs
import gzip
import io
import math
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from io import BufferedIOBase
from itertools import chain, groupby, islice
from pathlib import Path
from typing import IO

import charset_normalizer

from wordprobe.corpora.binary_tables import ARROW_STARTS, arrow_lines, unpacked_size, workbook_lines
from wordprobe.corpora.malformed import Item, MalformedLine, malformed_error
from wordprobe.corpora.settings import Columns
from wordprobe.errors import WordprobeError, line_error

MAX_FILE_BYTES = 2**30  # also for a gzip file or an archive's member, once unpacked
MAX_LINE_CHARACTERS = 1_000_000  # but JSON may be all on one line
MAX_SENTENCE_CHARACTERS = 100_000
TOO_LONG = f"a sentence or a text of over {MAX_SENTENCE_CHARACTERS:,} characters. Split it."
ENCODINGS = ["utf_8", "utf_16", "gb18030", "big5hkscs", "cp950", "cp932", "euc_jp", "cp874"]
LINE_END = re.compile(r"\r\n|\r|\n")
JSON_START = re.compile(r'\s*(\[\s*)?(\{\s*("|$)|\[\s*"[^"]*"\s*[,\]]|\[\s*\[\s*\[)')
# Bytes that do not decode become half a surrogate pair, which no valid text holds.
UNDECODED = "\udcff"
MARK_UNDECODED = "wordprobe.mark_undecoded"
codecs.register_error(MARK_UNDECODED, lambda error: (UNDECODED, error.end))
TABLE_NAME = re.compile(r"\.[ct]sv(\.gz)?$", re.IGNORECASE)
DELIMITER_LINE = re.compile(r'"?sep=(.)"?', re.IGNORECASE)  # as Excel reads it
NumberedLine = tuple[int, str]
CHUNK_BYTES = 2**16
PAUSE = ""  # stands where all that has arrived has been given; a real line is never empty


@dataclass(frozen=True)
class Document:
    name: str
    encoding: str
    lines: list[str]
    skipped: frozenset[int] = frozenset()  # lines made blank, so that others keep their numbers
    columns: Columns = field(default_factory=Columns)  # that the user named
    separator: str | None = None  # between words, if the user gave one
    delimiter: str | None = None  # between cells, if the file itself says so
    is_named_as_table: bool = False
    is_text: bool = False  # as a column of a table is, whatever it looks like

    def error(self, line: int, problem: str) -> WordprobeError:
        return line_error(self.name, line, problem)

    def malformed(self, line: int, problem: str) -> MalformedLine:
        return MalformedLine(self.name, line, problem)

    def numbered(self) -> list[NumberedLine]:
        """The lines that are not blank, with their numbers."""
        return [(number, line) for number, line in enumerate(self.lines, 1) if line.strip()]

    def blocks(self) -> Iterator[list[NumberedLine]]:
        """The runs of lines between blank ones. A skipped line ends no run."""
        kept = (item for item in enumerate(self.lines, 1) if item[0] not in self.skipped)
        for is_blank, block in groupby(kept, key=lambda item: not item[1].strip()):
            if not is_blank:
                rows = list(islice(block, MAX_SENTENCE_CHARACTERS + 1))
                if len(rows) > MAX_SENTENCE_CHARACTERS:
                    raise self.error(rows[0][0], TOO_LONG)
                yield rows

    @cached_property
    def sample(self) -> list[str]:
        """The first lines that are not blank: enough to tell a layout by."""
        return list(islice((line[:2000] for line in self.lines if line.strip()), 200))

    @cached_property
    def is_json(self) -> bool:
        if self.is_text or self.delimiter:
            return False
        return any(JSON_START.match("".join(self.sample[first:][:4])) for first in range(3))

    @cached_property
    def undecoded_lines(self) -> list[int]:
        return [number for number, line in enumerate(self.lines, 1) if UNDECODED in line]

    def without(self, is_skipped: Callable[[int], bool]) -> "Document":
        skipped = frozenset(number for number, _ in self.numbered() if is_skipped(number))
        lines = ["" if number in skipped else line for number, line in enumerate(self.lines, 1)]
        return replace(self, lines=lines, skipped=skipped)

    def checked(self, records: Iterable[Item | MalformedLine]) -> Iterator[Item | MalformedLine]:
        """`records` in NFC, with a fault in place of each that is too long, or did not decode."""
        for record in records:
            if isinstance(record, MalformedLine):
                yield record
            elif self.undecoded_lines and record.holds(UNDECODED):
                yield MalformedLine(self.name, record.line, f"this is not {self.encoding}.")
            elif len(record.text + getattr(record, "pair", "")) > MAX_SENTENCE_CHARACTERS:
                yield MalformedLine(self.name, record.line, TOO_LONG)
            else:
                yield record.in_nfc()


def read_document(path: Path, encoding: str | None = None) -> Document:
    return parse_document(read_bytes(path), str(path), encoding)


def parse_document(data: bytes, name: str, encoding: str | None = None) -> Document:
    document = decode_document(data, name, encoding)
    require_text(document)
    return document


def decode_document(data: bytes, name: str, encoding: str | None) -> Document:
    """The lines of `data`, unchecked. Bytes that do not decode are marked as `UNDECODED`."""
    if data.startswith(b"\x1f\x8b"):
        try:
            data = read_bounded(gzip.GzipFile(fileobj=io.BytesIO(data)), name)  # type: ignore[arg-type]
        except (OSError, EOFError, zlib.error):
            raise WordprobeError(f"{name} is a damaged gzip file. Get a new copy.") from None
    if data.startswith(ARROW_STARTS):
        return Document(name, "utf_8", list(_within_limit(arrow_lines(data, name), name)))
    if size := unpacked_size(data):
        check_size(size, name)
        return Document(name, "utf_8", workbook_lines(data, name), delimiter=",")
    encoding = encoding or detect_encoding(data)
    require_encoding(encoding, name)
    text = data.decode(encoding, MARK_UNDECODED)
    # Files that were joined with `cat` have a byte-order mark at each seam.
    lines = [line.lstrip("\ufeff") for line in LINE_END.split(text)]
    if stated := DELIMITER_LINE.fullmatch(lines[0]):
        return Document(name, encoding, ["", *lines[1:]], delimiter=stated[1])
    return Document(name, encoding, lines, is_named_as_table=bool(TABLE_NAME.search(name)))


def _within_limit(lines: Iterable[str], name: str) -> Iterator[str]:
    size = 0
    for line in lines:
        check_size(size := size + len(line.encode()), name)
        yield line


def require_text(document: Document, allow_undecoded: bool = False) -> None:
    if not document.sample:
        raise WordprobeError(f"{document.name} is empty. Give a file with text in it.")
    for number, line in enumerate(document.lines, 1):
        if "\0" in line:
            problem = "this is binary data. Give a text file, or state its encoding."
            raise document.error(number, problem)
        if not document.is_json:
            check_line_length(line, document.name, number)
    if document.undecoded_lines and not allow_undecoded:
        problem = f"this is not {document.encoding}."
        raise malformed_error(
            [document.malformed(number, problem) for number in document.undecoded_lines],
            "State the right encoding, or mend the bytes. In params.yaml, a source can leave "
            "them out with `skip_lines` or `skip_malformed`.",
        )


def detect_encoding(data: bytes) -> str:
    found = charset_normalizer.from_bytes(data, cp_isolation=ENCODINGS, threshold=math.inf)
    # UTF-8 with zero-width or rare characters looks messy, and would lose to GBK's nonsense.
    names = [match.encoding for match in found]
    return "utf_8" if "utf_8" in names or not names else names[0]


def require_encoding(encoding: str, name: str) -> None:
    try:
        b" ".decode(encoding, MARK_UNDECODED)
    except (LookupError, UnicodeError):
        raise WordprobeError(f"{name}: '{encoding}' is no encoding. Try utf-8 or gbk.") from None


def read_bytes(path: Path) -> bytes:
    try:
        check_size(path.stat().st_size, str(path))
        with path.open("rb") as file:
            return read_bounded(file, str(path))
    except OSError as error:
        raise WordprobeError(f"{path}: {error.strerror}. Give a readable file.") from None


def read_bounded(file: IO[bytes], name: str) -> bytes:
    data = io.BytesIO()
    while chunk := file.read(2**20):  # one read up to the limit would reserve all that memory
        data.write(chunk)
        check_size(data.tell(), name)
    return data.getvalue()


def check_size(size: int, name: str) -> None:
    if size > MAX_FILE_BYTES:
        raise WordprobeError(f"{name} holds over {MAX_FILE_BYTES:,} bytes. Split it into parts.")


def check_line_length(line: str, name: str, number: int) -> None:
    if len(line) > MAX_LINE_CHARACTERS:
        raise line_error(name, number, f"over {MAX_LINE_CHARACTERS:,} characters. Split it.")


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
