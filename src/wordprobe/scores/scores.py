"""The sums behind a measure's numbers, from which every value and interval follows."""

import re
from collections.abc import Sequence
from enum import StrEnum
from numbers import Integral
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from wordprobe.corpora.copies import count_different
from wordprobe.corpora.records import Sentence
from wordprobe.errors import WordprobeError
from wordprobe.models.settings import Tokenization
from wordprobe.privacy import public_text
from wordprobe.scores.intervals import Draws, Estimate, ratio_replicates
from wordprobe.scores.words import Gold
from wordprobe.storage import Floats, Record, Stored


class Unit(StrEnum):
    PERCENT = "percent"
    CHANGE = "change in points"  # a difference of percentages, shown with its sign
    POINTS = "points"
    COUNT = "count"
    BITS = "bits"
    BITS_PER_GAP = "bits per gap"
    CHANGE_IN_BITS = "change in bits per gap"
    BITS_PER_TOKEN = "bits per token"
    CHANGE_IN_LOSS = "change in bits per token"
    CHANGE_PER_UNIT = "change in bits per unit of tokens"
    BITS_PER_WORD = "bits per word"
    CHANGE_PER_WORD = "change in bits per word"
    VERDICT = "1 for yes"
    RATIO = "ratio"
    CHANGE_IN_RATIO = "change in a ratio"


# What a reader is told, where that is not what cells.csv has.
UNIT_NAMES = {
    Unit.CHANGE: "percentage points",
    Unit.POINTS: "percentage points",
    **dict.fromkeys((Unit.BITS_PER_GAP, Unit.CHANGE_IN_BITS), "bits per boundary position"),
    **dict.fromkeys((Unit.CHANGE_IN_LOSS, Unit.CHANGE_PER_UNIT), "bits per prediction"),
    Unit.CHANGE_PER_WORD: "bits per word",
    **dict.fromkeys((Unit.COUNT, Unit.VERDICT, Unit.RATIO, Unit.CHANGE_IN_RATIO), ""),
}
CHANGES = (
    Unit.CHANGE,
    Unit.CHANGE_IN_BITS,
    Unit.CHANGE_IN_LOSS,
    Unit.CHANGE_PER_UNIT,
    Unit.CHANGE_PER_WORD,
    Unit.CHANGE_IN_RATIO,
)
# Small numbers, which need a third decimal.
MEAN_BITS = (
    Unit.BITS_PER_GAP,
    Unit.CHANGE_IN_BITS,
    Unit.BITS_PER_TOKEN,
    Unit.CHANGE_IN_LOSS,
    Unit.CHANGE_PER_UNIT,
    Unit.BITS_PER_WORD,
    Unit.CHANGE_PER_WORD,
)


UNITS = {
    "percent": Unit.PERCENT,
    "bits per token": Unit.BITS_PER_TOKEN,
    "bits per gap": Unit.BITS_PER_GAP,
    "ratio": Unit.RATIO,
}
DIFFERENCES = {
    Unit.PERCENT: Unit.CHANGE,
    Unit.BITS_PER_TOKEN: Unit.CHANGE_IN_LOSS,
    Unit.BITS_PER_GAP: Unit.CHANGE_IN_BITS,
    Unit.RATIO: Unit.CHANGE_IN_RATIO,
}
RowKey = int | str  # a layer, or a name
NAME = re.compile(r"[^\W\d][\w.-]{0,39}")  # it goes into ids, MLflow's keys and spreadsheets


class Score(Record):
    """One number: a ratio of sums over the sentences, or a difference of two such numbers."""

    row: RowKey
    column: str
    unit: Unit
    sums: list[float] = []  # for each sentence
    counts: list[float] = []
    draws: list[float] = []  # the replicates themselves, where the sums are too large to keep
    difference: tuple[tuple[RowKey, str], tuple[RowKey, str]] | None = None


class Question(Record):
    question: str
    row: RowKey
    column: str
    above: float


class Scores(Stored):
    """A measure's numbers on some sentences. Make one with `Scores.on`."""

    title: str
    caption: str = ""
    test_set: str
    lengths: list[int]  # of the sentences
    different_sentences: int
    tokenization: Tokenization | None = None
    refusal: str | None = None  # why the model has no values
    facts: dict[str, float] = {}  # such as the size of a sample, for the budget and the verdict
    scores: list[Score] = []
    tests: list[Question] = []

    @classmethod
    def on(cls, sentences: Sequence[Sentence], title: str, caption: str = "") -> "Scores":
        """No scores yet, for these sentences. `title` and `caption` are their table's."""
        if not sentences or not all(isinstance(sentence, Sentence) for sentence in sentences):
            raise WordprobeError("`Scores.on` takes the sentences that are scored: `corpus.test`.")
        return cls(
            title=public_text(title),
            caption=public_text(caption),
            test_set=Gold(sentences).identity,
            lengths=list(map(len, sentences)),
            different_sentences=count_different(sentence.text for sentence in sentences),
        )

    def add(
        self,
        row: RowKey,
        column: str,
        sums: ArrayLike,
        counts: ArrayLike,
        unit: Literal["percent", "bits per token", "bits per gap", "ratio"] = "percent",
    ) -> None:
        """A score, which is all of `sums` over all of `counts`. Each has a number per sentence."""
        where = f"The score {row}/{column}"
        above, below = np.asarray(sums, dtype=float), np.asarray(counts, dtype=float)
        if unit not in UNITS:
            raise WordprobeError(f"{where} has the unit '{unit}'. Choose from {list(UNITS)}.")
        if not above.shape == below.shape == (len(self.lengths),):
            raise WordprobeError(
                f"{where} needs a sum and a count for each of the {len(self.lengths):,} sentences, "
                f"and has the shapes {above.shape} and {below.shape}."
            )
        if not np.isfinite([above, below]).all() or (below < 0).any() or above[below == 0].any():
            raise WordprobeError(
                f"{where} needs finite sums, and counts of 0 or more; a sum of nothing must be 0."
            )
        if unit == "percent" and ((above < 0) | (above > below * (1 + 1e-6))).any():
            raise WordprobeError(
                f"{where} is in percent, so each sum must lie between 0 and its count. Give the "
                "sums first and then the counts, or give another `unit`."
            )
        self._append(row, column, unit=UNITS[unit], sums=above.tolist(), counts=below.tolist())

    def contrast(
        self, row: RowKey, column: str, first: tuple[RowKey, str], second: tuple[RowKey, str]
    ) -> None:
        """A score that is `first` less `second`, each a (row, column), with a paired interval."""
        ours, theirs = self._at(*first), self._at(*second)
        if ours.unit != theirs.unit:
            raise WordprobeError(
                f"The score {row}/{column} compares {ours.unit} with {theirs.unit}."
            )
        difference = (ours.row, ours.column), (theirs.row, theirs.column)
        self._append(row, column, unit=DIFFERENCES.get(ours.unit, ours.unit), difference=difference)

    def judge(self, question: str, row: RowKey, column: str, above: float = 0.0) -> None:
        """Ask for a verdict, which is Yes if the score's whole 95% interval lies `above` that."""
        score = self._at(row, column)
        self.tests.append(
            Question(question=public_text(question), row=score.row, column=column, above=above)
        )

    def estimate(self, row: RowKey, column: str) -> Estimate:
        """The score's `value`, and its 95% interval from `low` to `high`."""
        return Estimate.of(self.replicates(row, column))

    def replicates(self, row: RowKey, column: str) -> Floats:
        """With the draws of every other score on these sentences."""
        score = self._at(row, column)
        if score.draws:
            return np.array(score.draws)
        if score.difference:
            first, second = score.difference
            return self.replicates(*first) - self.replicates(*second)
        ratio = ratio_replicates(score.sums, score.counts, int(self.test_set, 16))
        return 100 * ratio if score.unit == Unit.PERCENT else ratio

    def draws(self, row: RowKey, column: str) -> Draws:
        return Draws.of(self.test_set, self.replicates(row, column))

    def sentences_behind(self, row: RowKey, column: str) -> int:
        """At most how many different sentences the score rests on. A count of 0 adds none."""
        score = self._at(row, column)
        if score.difference:
            return min(self.sentences_behind(*side) for side in score.difference)
        counted = np.count_nonzero(score.counts) if score.counts else len(self.lengths)
        return min(int(counted), self.different_sentences)

    def _at(self, row: RowKey, column: str) -> Score:
        for score in self.scores:
            if (score.row, score.column) == (row, column):
                return score
        raise WordprobeError(f"There is no score {row}/{column}. Add it first.")

    def _append(self, row: RowKey, column: str, **content: Any) -> None:
        is_layer = isinstance(row, Integral) and int(row) >= 0
        for name in [column] if is_layer else [row, column]:
            if not isinstance(name, str) or not NAME.fullmatch(name):
                raise WordprobeError(
                    f"{name!r} cannot name a score. Begin with a letter, and go on with letters, "
                    "digits, `_`, `.` or `-`. A row may also be the number of a layer."
                )
        if any((score.row, score.column) == (row, column) for score in self.scores):
            raise WordprobeError(f"The score {row}/{column} is added twice. Name one otherwise.")
        self.scores.append(Score(row=int(row) if is_layer else row, column=column, **content))
