"""What the gap probe leaves behind."""

from typing import Literal

from wordprobe.models.settings import Tokenization
from wordprobe.scores.intervals import ratio_replicates
from wordprobe.scores.words import F1Counts, f1_replicates
from wordprobe.storage import Floats, Record, Stored

Floor = Literal["ngrams", "tokenizer", "ngrams_and_tokenizer"]


class GapScores(Record):
    """One classifier on each test sentence: enough for a paired interval."""

    counts: F1Counts
    bits: list[float]
    dev_bits: float  # per gap
    c: float

    @property
    def f1(self) -> float:
        return 100 * sum(self.counts.twice_correct) / sum(self.counts.gold_and_predicted)


class LayerScores(Record):
    alone: GapScores
    with_ngrams: GapScores


class Sample(Record):
    """All that was fit to one sample of training sentences."""

    characters: int
    floors: dict[Floor, GapScores]
    layers: dict[int, LayerScores]


class GapResult(Stored):
    depth: int
    by_character: bool
    tokenization: Tokenization | None
    cs: tuple[float, ...]  # that dev chose from
    train_set: str
    test_set: str
    dev_characters: int
    gaps: list[int]  # in each test sentence
    tokens_as_words: F1Counts
    full: Sample
    best_layer: int  # by bits with n-grams on dev
    curve_layer: int
    curve: dict[int, list[Sample]]  # by the size asked for; those above `full` have no layers

    def f1(self, scores: GapScores) -> Floats:
        return f1_replicates([scores.counts], self.test_set)

    def bits(self, scores: GapScores) -> Floats:
        """Replicates of the cross-entropy per test gap, paired with those of any F1."""
        return ratio_replicates(scores.bits, self.gaps, int(self.test_set, 16))

    def measures(self, sample: Sample, layer: int) -> dict[str, Floats]:
        scores = sample.layers[layer]
        with_ngrams = self.bits(scores.with_ngrams)
        return {
            "f1": self.f1(scores.alone),
            "bits": self.bits(scores.alone),
            "f1_with_ngrams": self.f1(scores.with_ngrams),
            "bits_beyond_ngrams": self.bits(sample.floors["ngrams_and_tokenizer"]) - with_ngrams,
            "bits_with_ngrams": with_ngrams,
        }
