"""Counting a corpus, and scoring a segmentation."""

from itertools import zip_longest
from pathlib import Path
from typing import Any

from wordprobe.api.inputs import StrPath, budget, read_corpus
from wordprobe.corpora.pools import within_budget
from wordprobe.corpora.reading import detect_format, read_sentences, require_segmented
from wordprobe.corpora.records import Sentence
from wordprobe.corpora.splits import count
from wordprobe.corpora.text import read_document
from wordprobe.errors import line_error


def corpus_stats(
    file: StrPath,
    *,
    format: str | None = None,
    encoding: str | None = None,
    max_chars: int | None = None,
) -> dict[str, Any]:
    """The counts of a file as read, with the format and the encoding that were used."""
    document = read_document(Path(file), encoding)
    format = format or detect_format(document)
    sentences = read_sentences(document, format)
    require_segmented(sentences, str(file))
    sentences = within_budget(sentences, budget(max_chars))
    return {
        **count(sentences),
        "word_types": len({word for sentence in sentences for word in sentence.words}),
        "longest_sentence": max(map(len, sentences)),
        "format": format,
        "encoding": document.encoding,
    }


def score_segmentation(
    gold: StrPath,
    predicted: StrPath,
    *,
    vocabulary: StrPath | None = None,
    format: str | None = None,
    encoding: str | None = None,
    max_chars: int | None = None,
) -> dict[str, float | None]:
    """Word precision, recall and F1 in percent; with a list of words, recall in and out of it."""
    from wordprobe.segmentation.scores import Gold, estimates
    from wordprobe.segmentation.tags import Words

    wanted = read_corpus(gold, format, encoding)
    # A poor segmentation is still one, so it is not asked to look segmented.
    found = read_sentences(read_document(Path(predicted), encoding), format)
    _require_same_text(wanted, found, str(gold), str(predicted))
    reference = Gold(within_budget(wanted, budget(max_chars)))
    words = Words.of(found[: len(reference.sentences)])
    ratios = reference.ratios(words)
    if vocabulary is not None:
        listed = read_sentences(read_document(Path(vocabulary), encoding))
        ratios |= reference.recalls(words, {word for line in listed for word in line.words})
    scores = estimates([ratios], reference.identity)
    interval = {"f1_low": scores["f1"].low, "f1_high": scores["f1"].high}
    return {name: estimate.value for name, estimate in scores.items()} | interval


def _require_same_text(
    wanted: list[Sentence], found: list[Sentence], gold: str, predicted: str
) -> None:
    for own, other in zip_longest(wanted, found):
        if own is None or other is None:
            longer, shorter, line = (
                (predicted, gold, other.line) if own is None else (gold, predicted, own.line)
            )
            raise line_error(longer, line, f"{shorter} has no such sentence. Give the same text.")
        if own.text != other.text:
            at = next(i for i, (a, b) in enumerate(zip_longest(own.text, other.text)) if a != b)
            problem = (
                f"the text differs from {gold}, line {own.line}, at character {at + 1}: "
                f"'{other.text[at : at + 10]}' for '{own.text[at : at + 10]}'. Give the same text."
            )
            raise line_error(predicted, other.line, problem)
