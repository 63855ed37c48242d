"""Reading and counting a corpus, and scoring a segmentation."""

from itertools import zip_longest
from pathlib import Path
from typing import Any

from wordprobe.corpora.faults import Notes
from wordprobe.corpora.reading import (
    format_name,
    read_predicted,
    read_sentences,
    read_vocabulary,
    refuse_markup,
    require_segmented,
    tell_notes,
)
from wordprobe.corpora.records import Sentence, within_budget
from wordprobe.corpora.splits import count
from wordprobe.corpora.text import read_document
from wordprobe.errors import WordprobeError, line_error

StrPath = str | Path
SENTENCES_SHOWN = 3
WORDS_SHOWN = 30


def read_corpus(file: StrPath, format: str | None, encoding: str | None) -> list[Sentence]:
    sentences = read_sentences(read_document(Path(file), encoding), format)
    require_segmented(sentences, str(file))
    return sentences


def budget(max_chars: int | None) -> int | None:
    if max_chars is not None and max_chars < 1:
        raise WordprobeError("--max-chars must be 1 or more.")
    return max_chars


def corpus_sentences(
    file: StrPath, *, format: str | None = None, encoding: str | None = None
) -> list[list[str]]:
    """A segmented corpus in any format: its sentences in order, each as a list of words."""
    return [list(sentence.words) for sentence in read_corpus(file, format, encoding)]


def corpus_stats(
    file: StrPath,
    *,
    format: str | None = None,
    encoding: str | None = None,
    max_chars: int | None = None,
) -> dict[str, Any]:
    """A file's counts, the format and the encoding used, and its first sentences as read."""
    document = read_document(Path(file), encoding)
    sentences = read_sentences(document, format)
    require_segmented(sentences, str(file))
    sentences = within_budget(sentences, budget(max_chars))
    return {
        **count(sentences),
        "word_types": len({word for sentence in sentences for word in sentence.words}),
        "longest_sentence": max(map(len, sentences)),
        "format": format_name(document, format),
        "encoding": document.encoding,
        "first_sentences": [_shown(sentence) for sentence in sentences[:SENTENCES_SHOWN]],
    }


def _shown(sentence: Sentence) -> str:
    return " ".join(sentence.words[:WORDS_SHOWN]) + (" ..." if sentence.words[WORDS_SHOWN:] else "")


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
    from wordprobe.scores.words import Gold, Words, estimates

    wanted = read_corpus(gold, format, encoding)
    output, notes = read_document(Path(predicted), encoding), Notes()
    found = read_predicted(output, format, notes)
    tell_notes(output, notes)
    # Output that spells the gold text holds no markup, however oddly it is cut.
    if [sentence.text for sentence in found] != [sentence.text for sentence in wanted]:
        refuse_markup(output, format, found)
        _require_same_text(wanted, found, str(gold), str(predicted))
    reference = Gold(within_budget(wanted, budget(max_chars)))
    words = Words.of(found[: len(reference.sentences)])
    ratios = reference.ratios(words)
    if vocabulary is not None:
        listed, notes = read_document(Path(vocabulary), encoding), Notes()
        ratios |= reference.recalls(words, read_vocabulary(listed, format, notes))
        tell_notes(listed, notes)
    scores = estimates([ratios], reference.identity)
    interval = {"f1_low": scores["f1"].low, "f1_high": scores["f1"].high}
    return {name: estimate.value for name, estimate in scores.items()} | interval


def _require_same_text(
    wanted: list[Sentence], found: list[Sentence], gold: str, predicted: str
) -> None:
    for right, guess in zip(wanted, found, strict=False):
        if right.text != guess.text:
            at = next(i for i, (a, b) in enumerate(zip_longest(right.text, guess.text)) if a != b)
            problem = (
                f"the text differs from {gold}, line {right.line}, at character {at + 1}: "
                f"'{guess.text[at : at + 10]}' for '{right.text[at : at + 10]}'. "
                "Give the same text."
            )
            raise line_error(predicted, guess.line, problem)
    if len(wanted) > len(found):
        problem = f"{predicted} has no such sentence. Give the same text."
        raise line_error(gold, wanted[len(found)].line, problem)
    if len(found) > len(wanted):
        problem = f"{gold} has no such sentence. Give the same text."
        raise line_error(predicted, found[len(wanted)].line, problem)
