"""From documents to their sentences, in whichever format they are."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

from wordprobe.corpora.formats import columns, conllu, lines, lists, spans, tagged, trees, vertical
from wordprobe.corpora.formats.positions import POSITION_TAG
from wordprobe.corpora.formats.sentence_column import in_sentences
from wordprobe.corpora.letters import has_script, nfc, share
from wordprobe.corpora.malformed import MalformedLine, Notes, sound_records
from wordprobe.corpora.markup_checks import (
    NEARLY_ALL,
    Doubt,
    check_fields,
    check_joiners,
    check_markup,
    check_single_characters,
    check_single_words,
    check_spaced_script,
    check_title,
)
from wordprobe.corpora.rare_markup import check_rare_markup
from wordprobe.corpora.records import Sentence
from wordprobe.corpora.refusals import UNCHECKED, FormatChoice
from wordprobe.corpora.settings import Columns
from wordprobe.corpora.text import Document
from wordprobe.errors import WordprobeError, line_error
from wordprobe.progress import counted, notice

# A comma parts cells only before a count or a tag, so that `1,000` and `,` stay words.
CELL_END = re.compile(r"\s+|(?<=[^\d\s,;])[,;](?=[\d.]+\b|[A-Za-z]+\b)")
# Words hold dots, hyphens and commas, but hardly these.
MARKUP = re.compile(r"""["'“”▁@#_|*=<>{}\[\]()（）【】]|\D[/:]|[,;]$""")
LEAST_MARKED_SHARE = 0.02


class Format(NamedTuple):
    recognises: Callable[[Document], bool]
    read: Callable[[Document, Notes], Iterator[Sentence | MalformedLine]]


def _looks_tagged(document: Document) -> bool:
    return tagged.looks_tagged(document) and not vertical.has_attached_rows(document)


# The first that recognises a file reads it, so the most particular come first.
FORMATS = {
    "spans": Format(spans.looks_like_spans, spans.read_spans),
    "lists": Format(lambda document: document.is_json, lists.read_lists),
    "conllu": Format(conllu.looks_like_conllu, conllu.read_conllu),
    "sinica": Format(trees.looks_like_sinica, trees.read_sinica),
    "penn": Format(trees.looks_like_penn, trees.read_penn),
    "columns": Format(columns.looks_like_columns, columns.read_columns),
    "tagged": Format(_looks_tagged, tagged.read_tagged),
    "slashed": Format(lines.looks_slashed, lines.read_slashed),
    "barred": Format(lines.looks_barred, lines.read_barred),
    "vertical": Format(vertical.looks_vertical, vertical.read_vertical),
    "words": Format(lambda _: True, lines.read_words),
}


def detect_format(document: Document) -> str:
    return next(name for name, format in FORMATS.items() if format.recognises(document))


def is_unchecked(format: str | None) -> bool:
    return format is not None and format.split(":")[-1] == UNCHECKED


def format_name(document: Document, format: str | None) -> str:
    """The format to read with. `format` may end in `:unchecked`, and `lists:` in its columns."""
    if not format or format == UNCHECKED:
        return detect_format(document)
    name = "lists" if format.startswith("lists:") else format.removesuffix(f":{UNCHECKED}")
    if name not in FORMATS:
        known = ", ".join(FORMATS)
        raise WordprobeError(f"{document.name}: '{format}' is no format. Choose from {known}.")
    return detect_format(document) if name == "lists" and document.is_text else name


def read_sentences(
    documents: Sequence[Document] | Document, format: str | None = None
) -> list[Sentence]:
    """The sentences of one source. What was repaired on the way is said on standard error."""
    notes, documents = Notes(), [documents] if isinstance(documents, Document) else documents
    sentences = read_documents(documents, format, notes)
    tell_notes(name_of(documents), notes)
    return sentences


def name_of(documents: Sequence[Document]) -> str:
    """That of the one file, or of the folder of several."""
    names = [document.name for document in documents]
    return os.path.commonpath(names) if names[1:] else names[0]


def read_documents(
    documents: Sequence[Document],
    format: str | None,
    notes: Notes,
    skip_malformed: float = 0.0,
    needs_words: bool = True,
) -> list[Sentence]:
    """The sentences of a source's files, once their faults and any doubt have been dealt with."""
    documents, records = zip(*(_records(d, format, notes) for d in documents), strict=True)
    sentences = sound_records((r for part in records for r in part), skip_malformed, notes)
    if is_unchecked(format):
        return sentences
    for document, own in zip(documents, records, strict=True):
        if doubt := _check_layout(document, format, [r for r in own if isinstance(r, Sentence)]):
            raise refusal(document, format, doubt)
    doubt = (
        check_markup(sentences)
        or check_rare_markup(sentences, notes)
        or check_single_words(sentences)
    )
    has_words = needs_words and not _marks_only_entities(sentences)
    if not is_unsegmented(sentences):
        doubt = check_joiners(sentences) or doubt
    if not doubt and len(documents) == 1:
        doubt = check_fields(sentences, documents[0].lines)
    # In the plain format, whoever parts the words has put the spaces there, and knows they go.
    if not doubt and format_name(documents[0], format) != "words":
        doubt = check_spaced_script(sentences)
    if not doubt and has_words:
        doubt = check_single_characters(sentences)
    if not doubt:
        return sentences
    parts = zip(documents, records, strict=True)
    home = next(file for file, part in parts if any(r is doubt.sentence for r in part))
    if has_words and is_unsegmented(sentences):  # unchecked, it would only be refused again
        remedy = "That looks like markup. Remove it, and put white space between the words."
        remedy += " If a mark separates them, give it as --separator."
        raise refusal(home, format, doubt._replace(remedy=remedy), can_override=False)
    raise refusal(home, format, doubt)


def _check_layout(
    document: Document, format: str | None, sentences: Sequence[Sentence]
) -> Doubt | None:
    """The doubts that only one format can raise."""
    match format_name(document, format):
        case "vertical":
            return check_title(sentences)
        case "columns":
            return columns.doubt_rival_tags(document)
    return None


def read_predicted(document: Document, format: str | None, notes: Notes) -> list[Sentence]:
    """A system's output: ill-formed tags are decoded, and it need not look segmented."""
    _, records = _records(document, format, notes)
    for index, record in enumerate(records):
        if isinstance(record, MalformedLine) and record.decoded is not None:
            records[index] = record.decoded.in_nfc()
            notes["sentences with ill-formed tags, decoded by boundary"] += 1
    sentences = sound_records(records, 0.0, notes)
    _require_word_tags(sentences, document.name)
    return sentences


def refuse_markup(document: Document, format: str | None, sentences: Sequence[Sentence]) -> None:
    if not is_unchecked(format) and (
        doubt := check_markup(sentences) or check_rare_markup(sentences, Notes())
    ):
        raise refusal(_for_format(document, format, Notes())[0], format, doubt)


def refusal(
    document: Document, format: str | None, doubt: Doubt, can_override: bool = True
) -> WordprobeError:
    return FormatChoice(document, format, detect_format(document)).error(doubt, can_override)


def tell_notes(name: str, notes: Notes) -> None:
    if +notes:
        notice(f"Read {name}{counted(+notes)}.")


def require_segmented(sentences: Sequence[Sentence], name: str) -> None:
    """Refuse text whose "words" cannot be words, which would give plausible, wrong scores."""
    if not sentences:
        raise WordprobeError(f"{name} holds no sentence. Check its format.")
    _require_word_tags(sentences, name)
    if is_unsegmented(sentences):
        worst = max(sentences, key=lambda sentence: max(map(len, sentence.words)))
        problem = "the text is not segmented. Put white space between the words."
        problem += " If a mark separates them, give it as --separator."
        raise line_error(name, worst.line, problem)


def is_unsegmented(sentences: Sequence[Sentence]) -> bool:
    lengths = Counter(map(len, chain.from_iterable(sentence.words for sentence in sentences)))
    characters = sum(length * count for length, count in lengths.items())
    has_no_spaces = lengths.total() == len(sentences) and characters > 4 * len(sentences)
    in_long_words = sum(length * count for length, count in lengths.items() if length > 12)
    return has_no_spaces or 2 * in_long_words > characters


def _records(
    document: Document, format: str | None, notes: Notes
) -> tuple[Document, list[Sentence | MalformedLine]]:
    """The document as its format gets it, and what that makes of it."""
    notes["lines left out by skip_lines"] += len(document.skipped)
    if not is_unchecked(format):
        vertical.refuse_parses(document)
    document, malformed = _for_format(document, format, notes)
    read = FORMATS[format_name(document, format)].read(document, notes) if document.sample else ()
    return document, [*malformed, *document.checked(read)]


def _for_format(
    document: Document, format: str | None, notes: Notes
) -> tuple[Document, list[MalformedLine]]:
    if named := re.fullmatch(rf"lists:(?!{UNCHECKED}$)(.+?)(:{UNCHECKED})?", format or ""):
        text, _, label = named[1].partition(",")
        document = replace(document, columns=Columns(text=text, label=label or None))
    return in_sentences(document, notes)


def format_used(document: Document, format: str | None) -> str:
    """The format in which a document's sentences are read, also if they are a table's column."""
    return format_name(_for_format(document, format, Notes())[0], format)


def _marks_only_entities(sentences: Sequence[Sentence]) -> bool:
    return any(s.entities is not None and not s.tags for s in sentences)


def _require_word_tags(sentences: Sequence[Sentence], name: str) -> None:
    if _marks_only_entities(sentences):
        first = next((sentence for sentence in sentences if sentence.entities), sentences[0])
        problem = "these tags mark entities, not words. Use the file as a tagging task."
        raise line_error(name, first.line, problem)


def read_vocabulary(document: Document, format: str | None, notes: Notes) -> set[str]:
    """The words of `document`. `format` is the corpus's, and counts only if it is unchecked."""
    document = replace(document, is_named_as_table=False, delimiter=None)  # its first row is a word
    rows = [CELL_END.split(line.strip()) for _, line in document.numbered()]
    format = UNCHECKED if is_unchecked(format) else None
    if is_dictionary(document, rows):
        numbered = zip(document.numbered(), rows, strict=True)
        entries = [Sentence((nfc(cells[0]),), line=number) for (number, _), cells in numbered]
    elif share(len(line.split()) == 1 for _, line in document.numbered()) >= NEARLY_ALL:
        # A list is no running text, so it has checks of its own.
        entries = read_documents([document], UNCHECKED, notes)
    else:
        sentences = read_documents([document], format, notes, needs_words=False)
        return {word for sentence in sentences for word in sentence.words}
    if not format and (doubt := check_markup(entries) or _check_entries(entries, notes)):
        raise refusal(document, format, doubt)
    return {word for entry in entries for word in entry.words}


def _check_entries(entries: list[Sentence], notes: Notes) -> Doubt | None:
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


def is_dictionary(document: Document, rows: list[list[str]]) -> bool:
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
