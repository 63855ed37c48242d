"""How often words occur, by a text or by a word list."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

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
from wordprobe.errors import WordprobeError, line_error
from wordprobe.progress import notice
from wordprobe.storage import Ints

NUMBER = re.compile(r"[-+]?[\d.,]*\d([eE][-+]?\d+)?", re.ASCII)
WHOLE = re.compile(r"(\d+|\d{1,3}(,\d{3})+)(\.0+)?", re.ASCII)
LONGEST_ENTRY = 4  # characters, of most entries in a word list; lines of text are longer
HASH_BASE = np.uint64(0x9E3779B97F4A7C15)
Rows = list[tuple[int, list[str]]]  # each line's number and cells


def count_words(documents: Sequence[Document], words: Collection[str]) -> Counter[str]:
    """How often each of `words` occurs. Half-width and full-width forms count as one."""
    wide, counts, ways = {word: word.translate(FULL_WIDTH) for word in words}, Counter[str](), []
    for document in documents:
        found, way = _counts(document, set(wide.values()))
        ways.append(way)
        for word, count in found.items():
            counts[word.translate(FULL_WIDTH)] += count
    notice(f"The frequencies were read as {' and as '.join(dict.fromkeys(ways))}.")
    return Counter({word: counts[wide[word]] for word in words})


def _counts(document: Document, wanted: set[str]) -> tuple[Counter[str], str]:
    """The counts, and how the file was read."""
    plain = replace(document, is_named_as_table=False, delimiter=None)
    rows = [(number, CELL_END.split(line.strip())) for number, line in plain.numbered()]
    cells = [row for _, row in rows]
    if not document.is_json and share(bool(NUMBER.fullmatch(row[0])) for row in cells) > 0.9:
        return _listed(document, _count_last(document, rows)), "a list of counts and words"
    if is_dictionary(plain, cells):
        if share(len(row) > 1 and bool(NUMBER.fullmatch(row[1])) for row in cells) > 0.5:
            return _listed(document, rows), "a list of words and counts"
        if any(NUMBER.fullmatch(cell) for row in cells for cell in row[1:]):
            raise WordprobeError(
                f"{document.name}: not every word has its count right after it. Give a word and "
                "its count on each line, or only words."
            )
    elif share(len(row) == 1 for row in cells) < NEARLY_ALL or (
        share(len(row[0]) <= LONGEST_ENTRY for row in cells) < 0.8
    ):
        sentences = read_documents([document], None, Notes(), needs_words=False)
        if is_unsegmented(sentences):
            texts = [" ".join(sentence.words).translate(FULL_WIDTH) for sentence in sentences]
            return _strings(texts, wanted), "unsegmented text, so a word counts inside others too"
        return Counter(word for sentence in sentences for word in sentence.words), "segmented text"
    listed = read_vocabulary(document, None, Notes())
    found = Counter(word for row in cells if (word := nfc(row[0])) in listed)
    return found, "a list of words, in which each line counts once"


def _count_last(document: Document, rows: Rows) -> Rows:
    """The lines of `uniq -c`, turned round. A first column that only numbers them is no count."""
    firsts = [int(row[0]) for _, row in rows if row[0].isdecimal()]
    is_rank = len(firsts) > 2 and set(np.diff(firsts)) == {1}
    if is_rank or share(len(row) == 2 for _, row in rows) < 0.9:
        raise WordprobeError(
            f"{document.name}: its lines begin with a number, which may be a rank. Give a word and "
            "its count on each line."
        )
    return [(number, row[::-1]) for number, row in rows]


def _listed(document: Document, rows: Rows) -> Counter[str]:
    counts = Counter[str]()
    for number, (word, *rest) in rows:
        if rest and WHOLE.fullmatch(rest[0]):
            counts[nfc(word)] += int(rest[0].partition(".")[0].replace(",", ""))
        elif counts and (has_script(word) or rest):  # any other is a heading
            problem = f"'{word[:40]}' has no whole number after it. Give each word's count."
            raise line_error(document.name, number, problem)
    if not counts:
        raise WordprobeError(f"{document.name} has no whole numbers. Give counts, and not rates.")
    return counts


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
