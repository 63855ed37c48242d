"""Reading and counting a corpus, and scoring a segmentation."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import Any, TypeGuard

from wordprobe.corpora.malformed import Notes
from wordprobe.corpora.reading import (
    format_name,
    is_unchecked,
    read_predicted,
    read_sentences,
    read_vocabulary,
    refuse_markup,
    require_segmented,
    tell_notes,
)
from wordprobe.corpora.records import SPLITS, Sentence, checked_sentences, listed, within_budget
from wordprobe.corpora.refusals import UNCHECKED
from wordprobe.corpora.sources import SourceFinder
from wordprobe.corpora.splits import count
from wordprobe.corpora.text import Document, read_document, require_text
from wordprobe.errors import WordprobeError, line_error
from wordprobe.keys import OWN_CORPUS

StrPath = str | Path
Text = StrPath | Iterable[str | Sequence[str]]  # a file, or its sentences
SENTENCES_SHOWN = 3
WORDS_SHOWN = 30


def is_path(given: object) -> TypeGuard[StrPath]:
    return isinstance(given, str | os.PathLike)


def word_lists(sentences: Any, name: str = "sentences") -> list[list[str]]:
    """Of sentences that are each a list of words, or a string with spaces between them."""
    found = []
    for number, sentence in enumerate(listed(sentences, name)):
        place = f"{name}[{number}]"
        words = sentence.split() if isinstance(sentence, str) else listed(sentence, place)
        if not all(isinstance(word, str) for word in words):
            raise WordprobeError(f"{place} must be a list of words, each a string.")
        found.append(checked_sentences(words, place))
    return found


def document_of(text: Text, encoding: str | None, name: str = "corpus") -> Document:
    """A list is read just as the file that holds its items as lines."""
    if is_path(text):
        return read_document(Path(text), encoding)
    items = listed(text, name)
    if all(isinstance(item, str) for item in items):
        lines = checked_sentences(items, name)
    else:
        lines = [json.dumps({"words": w}, ensure_ascii=False) for w in word_lists(items, name)]
    document = Document(f"the list `{name}`", "utf_8", lines)
    require_text(document)
    return document


def read_corpus(
    text: Text, format: str | None, encoding: str | None, name: str = "corpus"
) -> list[Sentence]:
    return _sentences(document_of(text, encoding, name), format)


def _sentences(document: Document, format: str | None) -> list[Sentence]:
    sentences = read_sentences(document, format)
    require_segmented(sentences, document.name)
    return sentences


@dataclass(frozen=True)
class TextChoice:
    """The keyword arguments that say how each text is read."""

    format: str | None = None
    encoding: str | None = None
    max_chars: int | None = None

    @property
    def budgets(self) -> dict[str, int | None]:
        return dict.fromkeys(SPLITS, budget(self.max_chars))


def corpus_keys(
    name: str, given: Mapping[str, Any], choice: TextChoice, finder: SourceFinder
) -> dict[str, Any]:
    """A corpus's keys of params.yaml, from keys whose sources are texts.

    A text that cannot be read again, such as a list or a pipe, is handed to `finder`.
    """
    keys = {"characters": choice.budgets} | {k: v for k, v in given.items() if v is not None}
    for part in (part for part in (*SPLITS, "raw") if part in keys):
        text, label = keys[part], part if name == OWN_CORPUS else f"{name}.{part}"
        file = Path(text).expanduser() if is_path(text) else None
        if file and not file.exists():
            raise WordprobeError(f"{text} is missing. Check the path.")
        path = str(file.absolute()) if file else f"the list `{label}`"
        if not (file and (file.is_file() or file.is_dir())):
            finder.given[path] = document_of(text, choice.encoding, label)
        # Raw text may be unsegmented, so its layout is always detected.
        format = choice.format if part != "raw" else UNCHECKED * is_unchecked(choice.format)
        source = {"path": path, "format": format, "encoding": choice.encoding}
        keys[part] = {key: value for key, value in source.items() if value}
    return keys


def budget(max_chars: int | None) -> int | None:
    if max_chars is not None and max_chars < 1:
        raise WordprobeError("--max-chars must be 1 or more.")
    return max_chars


def corpus_sentences(
    file: Text, *, format: str | None = None, encoding: str | None = None
) -> list[list[str]]:
    """A segmented corpus in any format: its sentences in order, each as a list of words."""
    return [list(sentence.words) for sentence in read_corpus(file, format, encoding)]


def corpus_stats(
    file: Text,
    *,
    format: str | None = None,
    encoding: str | None = None,
    max_chars: int | None = None,
) -> dict[str, Any]:
    """A file's counts, the format and the encoding used, and its first sentences as read."""
    document = document_of(file, encoding)
    sentences = within_budget(_sentences(document, format), budget(max_chars))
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
    gold: Text,
    predicted: Text,
    *,
    vocabulary: Text | None = None,
    format: str | None = None,
    encoding: str | None = None,
    max_chars: int | None = None,
) -> dict[str, float | None]:
    """Word precision, recall and F1 in percent; with a list of words, recall in and out of it."""
    from wordprobe.scores.words import Gold, Words, estimates

    right = document_of(gold, encoding, "gold")
    wanted = _sentences(right, format)
    output, notes = document_of(predicted, encoding, "predicted"), Notes()
    found = read_predicted(output, format, notes)
    tell_notes(output, notes)
    # Output that spells the gold text holds no markup, however oddly it is cut.
    if [sentence.text for sentence in found] != [sentence.text for sentence in wanted]:
        refuse_markup(output, format, found)
        _require_same_text(wanted, found, right.name, output.name)
    reference = Gold(within_budget(wanted, budget(max_chars)))
    words = Words.of(found[: len(reference.sentences)])
    ratios = reference.ratios(words)
    if vocabulary is not None:
        known, notes = document_of(vocabulary, encoding, "vocabulary"), Notes()
        ratios |= reference.recalls(words, read_vocabulary(known, format, notes))
        tell_notes(known, notes)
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
