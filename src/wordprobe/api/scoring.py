"""Scoring a segmentation against a gold one."""

import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from itertools import zip_longest

import numpy as np

from wordprobe.api.text import Column, Text, TextChoice, budget
from wordprobe.corpora.formats.sentence_column import is_table
from wordprobe.corpora.malformed import Notes
from wordprobe.corpora.reading import read_predicted, read_vocabulary, refuse_markup, tell_notes
from wordprobe.corpora.records import Sentence, within_budget
from wordprobe.corpora.settings import Columns
from wordprobe.corpora.text import Document
from wordprobe.errors import line_error
from wordprobe.scores.words import Gold, Words, estimates

Placed = list[tuple[str, Sentence]]  # each sentence with the name of its file


def score_segmentation(
    gold: Text,
    predicted: Text,
    *,
    vocabulary: Text | None = None,
    format: str | None = None,
    encoding: str | None = None,
    column: Column | None = None,
    separator: str | None = None,
    max_chars: int | None = None,
) -> dict[str, float | None]:
    """Word precision, recall and F1 in percent; with a list of words, recall in and out of it.

    The two texts may differ in where their lines break, and in the width of a character.
    """
    choice, notes = TextChoice(format, encoding, None, column, separator), Notes()
    rights, outputs = choice.documents(gold, "gold"), choice.documents(predicted, "predicted")
    rights, outputs = _column_of_tables(rights, outputs), _column_of_tables(outputs, rights)
    wanted = [(right.name, s) for right in rights for s in choice.sentences([right])]
    found = [(output.name, s) for output in outputs for s in read_predicted(output, format, notes)]
    # Output that spells the gold text holds no markup, however oddly it is cut.
    if _spelling(found) != _spelling(wanted):
        refuse_markup(outputs[0], format, [sentence for _, sentence in found])
        _refuse_other_text(wanted, found, outputs[0].name)
    tell_notes(outputs[0].name, notes + _differences(wanted, found))
    reference = Gold(within_budget([sentence for _, sentence in wanted], budget(max_chars)))
    every = Words.of([sentence for _, sentence in found])
    is_scored = every.starts < reference.lengths.sum()
    words = Words(every.starts[is_scored], every.ends[is_scored])
    ratios = reference.ratios(words)
    if vocabulary is not None:
        lists, notes = TextChoice(encoding=encoding).documents(vocabulary, "vocabulary"), Notes()
        known = {word for document in lists for word in read_vocabulary(document, format, notes)}
        ratios |= reference.recalls(words, known)
        tell_notes(lists[0].name, notes)
    scores = estimates([ratios], reference.identity)
    interval = {"f1_low": scores["f1"].low, "f1_high": scores["f1"].high}
    return {name: estimate.value for name, estimate in scores.items()} | interval


def _column_of_tables(own: list[Document], others: list[Document]) -> list[Document]:
    """If only the other text is a table, the column that was named is that one's."""
    plain, other = (replace(documents[0], columns=Columns()) for documents in (own, others))
    if is_table(other) and not is_table(plain):
        return [replace(document, columns=Columns()) for document in own]
    return own


@cache
def _in_usual_width(character: str) -> str:
    other = unicodedata.normalize("NFKC", character)
    has_two_widths = unicodedata.east_asian_width(character) in ("F", "H") and len(other) == 1
    return other if has_two_widths else character


def _text(sentences: Placed) -> str:
    return "".join(sentence.text for _, sentence in sentences)


def _spelling(sentences: Placed) -> str:
    text = _text(sentences)
    return text.translate({ord(character): _in_usual_width(character) for character in set(text)})


def _ends(sentences: Placed) -> Sequence[int]:
    return np.cumsum([len(sentence) for _, sentence in sentences], dtype=int).tolist()


def _differences(wanted: Placed, found: Placed) -> Notes:
    texts = _text(wanted), _text(found)
    widths = 0 if texts[0] == texts[1] else sum(a != b for a, b in zip(*texts, strict=True))
    moved = len(set(_ends(wanted)) - set(_ends(found))), len(set(_ends(found)) - set(_ends(wanted)))
    return Notes(
        {
            "characters in another width than the gold text's": widths,
            "lines that break elsewhere than the gold text's": max(moved),
        }
    )


def _refuse_other_text(wanted: Placed, found: Placed, predicted: str) -> None:
    pairs = enumerate(zip_longest(_spelling(wanted), _spelling(found)))
    at = next(place for place, (ours, theirs) in pairs if ours != theirs)
    right, guess = _at(wanted, at), _at(found, at)
    if right is None and guess:
        problem = f"{wanted[-1][0]} has no such text. Give the same text."
        raise line_error(guess[0], guess[1].line, problem)
    assert right
    if guess is None:
        raise line_error(
            right[0], right[1].line, f"{predicted} has no such text. Give the same text."
        )
    (gold, sentence, place), (output, other, other_place) = right, guess
    problem = (
        f"the text differs from {gold}, line {sentence.line}, at character {place + 1}: "
        f"'{other.text[other_place:][:10]}' for '{sentence.text[place:][:10]}'. Give the same text."
    )
    raise line_error(output, other.line, problem)


def _at(sentences: Placed, offset: int) -> tuple[str, Sentence, int] | None:
    """The file, the sentence and the place in it of the whole text's character at `offset`."""
    for (file, sentence), end in zip(sentences, _ends(sentences), strict=True):
        if offset < end:
            return file, sentence, offset - end + len(sentence)
    return None
