"""Bytes become lines of text here, and nowhere else."""

import gzip
import io
import math
import re
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import charset_normalizer

from wordprobe.errors import WordprobeError, line_error

MAX_FILE_BYTES = 2**30  # also for a gzip file or an archive's member, once unpacked
MAX_LINE_CHARACTERS = 10_000_000
ENCODINGS = ["utf_8", "utf_16", "gb18030", "big5hkscs", "cp950"]
LINE_END = re.compile(r"\r\n|\r|\n")


@dataclass(frozen=True)
class Document:
    name: str
    encoding: str
    lines: list[str]

    def error(self, line: int, problem: str) -> WordprobeError:
        return line_error(self.name, line, problem)

    def numbered(self) -> list[tuple[int, str]]:
        """The lines that are not blank, with their numbers."""
        return [(number, line) for number, line in enumerate(self.lines, 1) if line.strip()]


def read_document(path: Path, encoding: str | None = None) -> Document:
    try:
        check_size(path.stat().st_size, str(path))
        with path.open("rb") as file:
            return parse_document(read_bounded(file, str(path)), str(path), encoding)
    except OSError as error:
        raise WordprobeError(f"{path}: {error.strerror}. Give a readable file.") from None


def parse_document(data: bytes, name: str, encoding: str | None = None) -> Document:
    if data.startswith(b"\x1f\x8b"):
        try:
            data = read_bounded(gzip.GzipFile(fileobj=io.BytesIO(data)), name)  # type: ignore[arg-type]
        except (OSError, EOFError, zlib.error):
            raise WordprobeError(f"{name} is a damaged gzip file. Get a new copy.") from None
    text, encoding = decode(data, name, encoding)
    # Files that were joined with `cat` have a byte-order mark at each seam.
    document = Document(name, encoding, [line.lstrip("\ufeff") for line in LINE_END.split(text)])
    if not any(line.strip() for line in document.lines):
        raise WordprobeError(f"{name} is empty. Give a file with text in it.")
    for number, line in enumerate(document.lines, 1):
        if "\0" in line:
            problem = "this is binary data. Give a text file, or state its encoding."
            raise document.error(number, problem)
        if len(line) > MAX_LINE_CHARACTERS:
            raise document.error(number, f"over {MAX_LINE_CHARACTERS:,} characters. Split it.")
    return document


def decode(data: bytes, name: str, encoding: str | None = None) -> tuple[str, str]:
    """The text, and the encoding that was used."""
    if encoding is None:
        found = charset_normalizer.from_bytes(data, cp_isolation=ENCODINGS, threshold=math.inf)
        # UTF-8 with zero-width or rare characters looks messy, and would lose to GBK's nonsense.
        match = max(found, key=lambda own: own.encoding == "utf_8", default=None)
        if match is None:
            raise WordprobeError(
                f"{name} is binary, damaged, or in an encoding other than UTF-8, UTF-16, GBK "
                "or Big5. Give a text file, or state its encoding."
            )
        return str(match), match.encoding
    try:
        return data.decode(encoding), encoding
    except LookupError:
        raise WordprobeError(f"{name}: '{encoding}' is no encoding. Try utf-8 or gbk.") from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise line_error(name, line, f"this is not {encoding}. State another encoding.") from None


def read_bounded(file: IO[bytes], name: str) -> bytes:
    data = file.read(MAX_FILE_BYTES + 1)
    check_size(len(data), name)
    return data


def check_size(size: int, name: str) -> None:
    if size > MAX_FILE_BYTES:
        raise WordprobeError(f"{name} holds over {MAX_FILE_BYTES:,} bytes. Split it into parts.")
