"""From a document to its sentences, in whichever format it is."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from wordprobe.corpora.formats import columns, conllu, lines, trees
from wordprobe.corpora.records import Sentence
from wordprobe.corpora.text import Document
from wordprobe.errors import WordprobeError, line_error


class Format(NamedTuple):
    recognises: Callable[[list[str]], bool]
    read: Callable[[Document], Iterator[Sentence]]


# The first that recognises a file reads it, so the most particular come first.
FORMATS = {
    "conllu": Format(conllu.looks_like_conllu, conllu.read_conllu),
    "sinica": Format(trees.looks_like_sinica, trees.read_sinica),
    "penn": Format(trees.looks_like_penn, trees.read_penn),
    "columns": Format(columns.looks_like_columns, columns.read_columns),
    "tagged": Format(lines.looks_tagged, lines.read_tagged),
    "words": Format(lambda _: True, lines.read_words),
}


def detect_format(document: Document) -> str:
    sample = list(islice((line[:2000] for line in document.lines if line.strip()), 200))
    return next(name for name, format in FORMATS.items() if format.recognises(sample))


def read_sentences(document: Document, format: str | None = None) -> list[Sentence]:
    format = format or detect_format(document)
    if format not in FORMATS:
        known = ", ".join(FORMATS)
        raise WordprobeError(f"{document.name}: '{format}' is no format. Choose from {known}.")
    return list(FORMATS[format].read(document))


def require_segmented(sentences: Sequence[Sentence], name: str) -> None:
    """Refuse text whose "words" cannot be words, which would give plausible, wrong scores."""
    if not sentences:
        raise WordprobeError(f"{name} holds no sentence. Check its format.")
    if any(sentence.phrases for sentence in sentences) and not any(s.tags for s in sentences):
        problem = "these tags mark entities, not words. Use the file as a tagging task."
        raise line_error(name, next(s.line for s in sentences if s.phrases), problem)
    lengths = [len(word) for sentence in sentences for word in sentence.words]
    has_no_spaces = len(lengths) == len(sentences) and sum(lengths) > 4 * len(lengths)
    if has_no_spaces or 2 * sum(length for length in lengths if length > 12) > sum(lengths):
        worst = max(sentences, key=lambda sentence: max(map(len, sentence.words)))
        problem = "the text is not segmented. Put white space between the words."
        raise line_error(name, worst.line, problem)
