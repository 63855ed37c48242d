"""Known words, from a word list, a dictionary with further columns, or a whole corpus."""

import re

from wordprobe.corpora.doubts import NEARLY_ALL, Doubt, doubt_markup
from wordprobe.corpora.faults import Notes
from wordprobe.corpora.formats.positions import POSITION_TAG
from wordprobe.corpora.letters import has_script, share
from wordprobe.corpora.reading import detect_format, is_unchecked, read_documents, refusal
from wordprobe.corpora.records import Sentence
from wordprobe.corpora.refusals import UNCHECKED
from wordprobe.corpora.text import Document

# A comma parts cells only before a count or a tag, so that `1,000` and `,` stay words.
CELL_END = re.compile(r"\s+|(?<=[^\d\s,;])[,;](?=[\d.]+\b|[A-Za-z]+\b)")
# Words hold dots, hyphens and commas, but hardly these.
MARKUP = re.compile(r"""["'“”▁@#_|*=<>{}\[\]()（）【】]|\D[/:]|[,;]$""")
LEAST_MARKED_SHARE = 0.02


def read_vocabulary(document: Document, format: str | None, notes: Notes) -> set[str]:
    """The words of `document`. `format` is the corpus's, and counts only if it is unchecked."""
    rows = [CELL_END.split(line.strip()) for _, line in document.numbered()]
    format = UNCHECKED if is_unchecked(format) else None
    if _is_dictionary(document, rows):
        numbered = zip(document.numbered(), rows, strict=True)
        entries = [Sentence((cells[0],), line=number) for (number, _), cells in numbered]
    elif share(len(line.split()) == 1 for _, line in document.numbered()) >= NEARLY_ALL:
        # A list is no running text, so it has checks of its own.
        entries = read_documents([document], UNCHECKED, notes)
    else:
        sentences = read_documents([document], format, notes, needs_words=False)
        return {word for sentence in sentences for word in sentence.words}
    if not format and (doubt := doubt_markup(entries) or _doubt_entries(entries, notes)):
        raise refusal(document, format, doubt)
    return {word for entry in entries for word in entry.words}


def _doubt_entries(entries: list[Sentence], notes: Notes) -> Doubt | None:
    """Quotes, subword marks or tags on entries, which would then match no word of the text."""
    marked = [
        (entry, word)
        for entry in entries
        for word in entry.words
        if MARKUP.search(word) and has_script(word)
    ]
    if len(marked) < max(3, LEAST_MARKED_SHARE * len(entries)):
        notes["entries with a quote, a bracket or another mark, read as words"] += len(marked)
        return None
    entry, word = marked[0]
    return Doubt(entry, f"{len(marked):,} entries have a mark attached, as in {word[:40]!r}")


def _is_dictionary(document: Document, rows: list[list[str]]) -> bool:
    if detect_format(document) not in ("words", "vertical", "columns"):
        return False
    # `m`, `s` and `b` are parts of speech too, but only position tags stand on every row.
    if share(any(map(POSITION_TAG.fullmatch, cells[1:])) for cells in rows) > 0.9 and (
        share(len(cells[0]) == 1 for cells in rows) > 0.9
    ):
        return False
    if share(has_script(cells[0]) for cells in rows) <= 0.5:
        return False
    entries = [cells for cells in rows if len(cells) > 1]
    has_counts = share(not has_script(cells[1]) and _is_field(cells[1]) for cells in entries) > 0.9
    # In a user's dictionary, many entries are the word alone.
    return has_counts and len(entries) >= 0.05 * len(rows)


def _is_field(cell: str) -> bool:
    return any(map(str.isalnum, cell))
