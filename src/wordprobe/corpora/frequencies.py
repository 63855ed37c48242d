"""How often words occur, by a text or by a word list."""

import csv
import json
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise

import numpy as np

from wordprobe.corpora.letters import has_script, nfc, share
from wordprobe.corpora.malformed import Notes
from wordprobe.corpora.markup_checks import NEARLY_ALL
from wordprobe.corpora.reading import (
    CELL_END,
    is_dictionary,
    is_unsegmented,
    read_documents,
    read_vocabulary,
)
from wordprobe.corpora.records import FULL_WIDTH, make_shards
from wordprobe.corpora.text import Document
from wordprobe.errors import WordprobeError
from wordprobe.progress import notice
from wordprobe.storage import Ints

NUMBER = re.compile(r"[-+]?[\d.,]*\d([eE][-+]?\d+)?", re.ASCII)
WHOLE = re.compile(r"(\d+|\d{1,3}(,\d{3})+)(\.0+)?", re.ASCII)
COUNT_HEADING = re.compile(
    r"(w|word)?[ _]?(count|freq|frequency)s?|n|[词詞][频頻]|[频頻][次数數]|次[数數]", re.IGNORECASE
)
LONGEST_ENTRY = 4  # characters, of most entries in a word list; lines of text are longer
MOST = 0.8  # of a list's rows, where a title, a heading or a few odd words may differ
HASH_BASE = np.uint64(0x9E3779B97F4A7C15)
REMEDY = "Give just a word and its count on each line."
Rows = list[list[str]]


def count_words(documents: Sequence[Document], words: Collection[str]) -> Counter[str]:
    """How often each of `words` occurs. Half-width and full-width forms count as one."""
    wide, counts, ways = {word: word.translate(FULL_WIDTH) for word in words}, Counter[str](), []
    for document in documents:
        found, way = _counts(document, set(wide.values()))
        ways.append(way)
        for word, count in found.items():
            counts[word.translate(FULL_WIDTH)] += count
    how, known = " and as ".join(dict.fromkeys(ways)), {w for w in words if counts[wide[w]]}
    if not any(map(has_script, known)):
        raise WordprobeError(f"Read as {how}, {documents[0].name} has none of the test words.")
    notice(
        f"The frequencies were read as {how}. They have {len(known):,} of the {len(words):,} "
        "different test words."
    )
    return Counter({word: counts[wide[word]] for word in words})


def _counts(document: Document, wanted: set[str]) -> tuple[Counter[str], str]:
    """The counts, and how the file was read."""
    lines = [line.strip(" \r\n") for _, line in document.numbered()]
    # A long text is told from a list by its start.
    may_be_list = document.is_json or any(
        _from_table(rows, document.name) for rows in _as_tables(document.sample, is_json=False)
    )
    for rows in _as_tables(lines, document.is_json) if may_be_list else ():
        if counts := _from_table(rows, document.name):
            return counts, "a list of words and counts"
    plain = replace(document, is_named_as_table=False, delimiter=None)
    cells = [CELL_END.split(line.strip()) for line in lines]
    has_single_words = share(len(row) == 1 for row in cells) >= NEARLY_ALL and (
        share(len(row[0]) <= LONGEST_ENTRY for row in cells) >= MOST
    )
    if has_single_words or is_dictionary(plain, cells):
        if share(any(map(NUMBER.fullmatch, row[1:])) for row in cells) > 1 - NEARLY_ALL:
            raise WordprobeError(f"{document.name} has counts for only some words. {REMEDY}")
        listed = read_vocabulary(document, None, Notes())
        found = Counter(word for row in cells if (word := nfc(row[0])) in listed)
        return found, "a list of words, in which each line counts once"
    sentences = read_documents([document], None, Notes(), needs_words=False)
    if is_unsegmented(sentences):
        texts = [" ".join(sentence.words).translate(FULL_WIDTH) for sentence in sentences]
        return _strings(texts, wanted), "unsegmented text, so a word counts inside others too"
    return Counter(word for sentence in sentences for word in sentence.words), "segmented text"


def _as_tables(lines: list[str], is_json: bool) -> Iterator[Rows]:
    """The cells of the lines, by each way in which lists are written."""
    if is_json:
        yield _json_rows(lines)
    else:
        yield [line.split("\t") for line in lines]
        for mark in ",;":  # a line at a time, so that a word which is a quote spoils no other
            with suppress(csv.Error):
                yield [next(csv.reader([line], delimiter=mark)) for line in lines]
        yield [re.split(r"(?<=.):\s*(?=\d+$)", line) for line in lines]
        yield [line.split() for line in lines]


def _json_rows(lines: list[str]) -> Rows:
    """Of one mapping from words to counts, or of records or pairs."""
    for texts in (["".join(lines)], lines):
        with suppress(ValueError, TypeError, AttributeError):
            values = list(map(json.loads, texts))
            records = values[0] if len(values) == 1 else values
            if isinstance(records, dict):
                records = list(records.items())
            elif isinstance(records[0], dict):
                records = [records[0], *([row.get(key) for key in records[0]] for row in records)]
            return [[_as_cell(value) for value in row] for row in records]
    return []


def _as_cell(value: object) -> str:
    return str(value) if isinstance(value, str | int | float) else ""


def _from_table(rows: Rows, name: str) -> Counter[str] | None:
    """The counts, if these rows have a column of different words and one of numbers."""
    rows = [cells for row in rows if any(cells := [cell.strip() for cell in row])]
    has_number = (
        n for n, row in enumerate(rows[:4]) if row[1:] and any(map(NUMBER.fullmatch, row))
    )
    first = next(has_number, None)  # after any title and heading
    if first is None:
        return None
    # A row under the heading is an entry, even if its count is missing.
    headed = (n for n, row in enumerate(rows[:first]) if any(map(COUNT_HEADING.fullmatch, row[1:])))
    first = next(headed, first - 1) + 1
    heading, body = rows[first - 1] if first else [], rows[first:]
    columns = [[row[n] if row[n:] else "" for row in body] for n in range(len(body[0]))]
    numeric = [
        n
        for n, column in enumerate(columns)
        if share(bool(NUMBER.fullmatch(c)) for c in column) >= MOST
    ]
    words = next((column for column in columns if share(map(has_script, column)) > 0.5), None)
    is_even = share(abs(len(row) - len(columns)) <= 1 for row in body) >= NEARLY_ALL
    # In a text with a word on each line, such as a treebank, words recur.
    if not (numeric and words and is_even) or len(set(words)) < MOST * len(words):
        return None
    if share(len(word) <= 2 * LONGEST_ENTRY for word in words) < MOST:  # sentences, with ids
        return None
    counts = Counter[str]()
    for word, count in zip(words, _count_column(columns, numeric, heading, name), strict=True):
        if WHOLE.fullmatch(count):
            counts[nfc(word)] += int(count.partition(".")[0].replace(",", ""))
        elif has_script(word):
            raise WordprobeError(f"{name}: '{word[:40]}' has no whole number. {REMEDY}")
    return counts


def _count_column(columns: Rows, numeric: list[int], heading: list[str], name: str) -> list[str]:
    """The one that is headed as counts, or else the only one of whole numbers that are no ranks."""
    whole = [n for n in numeric if share(bool(WHOLE.fullmatch(c)) for c in columns[n]) >= MOST]
    if not whole:
        raise WordprobeError(f"{name} has no whole numbers. Give counts, and not rates.")
    is_headed = len(heading) == len(columns)
    named = [n for n in whole if is_headed and COUNT_HEADING.fullmatch(heading[n])]
    chosen = named or [n for n in whole if not _counts_up(columns[n])]
    if len(chosen) != 1:
        problem = "several columns could be the counts" if chosen else "its numbers may be ranks"
        raise WordprobeError(f"{name}: {problem}. {REMEDY}")
    return columns[chosen[0]]


def _counts_up(column: list[str]) -> bool:
    numbers = [int(cell) for cell in column if cell.isdecimal()]
    return len(numbers) > 2 and all(after == before + 1 for before, after in pairwise(numbers))


def _strings(texts: list[str], wanted: set[str]) -> Counter[str]:
    """At how many places of `texts` each string begins, by a rolling hash of each length."""
    by_length: dict[int, list[str]] = {}
    for word in wanted:
        by_length.setdefault(len(word), []).append(word)
    hashes = {n: _hashes("".join(words), n)[::n] for n, words in by_length.items()}
    totals = {n: np.zeros(len(words), dtype=np.int64) for n, words in by_length.items()}
    for shard in make_shards(texts):
        for length, known in hashes.items():
            met = np.sort(_hashes("\n".join(shard), length))
            totals[length] += met.searchsorted(known, side="right") - met.searchsorted(known)
    pairs: Iterable[tuple[str, int]] = (
        pair
        for n, words in by_length.items()
        for pair in zip(words, totals[n].tolist(), strict=True)
    )
    return Counter(dict(pairs))


def _hashes(text: str, length: int) -> Ints:
    """Of the `length` characters from each place of `text`."""
    points = np.frombuffer(text.encode("utf-32-le"), np.uint32).astype(np.uint64)
    count = max(len(points) - length + 1, 0)
    hashes = np.zeros(count, dtype=np.uint64)
    for offset in range(length):
        hashes = hashes * HASH_BASE + points[offset : offset + count]
    return hashes.view(np.int64)
