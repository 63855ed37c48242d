"""What each job leaves behind, in every format that was ever stored."""

from collections.abc import Iterable
from typing import Literal

import numpy as np
from pydantic import Field

from wordprobe.keys import Decoding, Protocol, Recipe
from wordprobe.models.settings import Precision, TokenChoice, Tokenization
from wordprobe.scores.examples import Cuts
from wordprobe.scores.intervals import Draws, Estimate, ratio_replicates
from wordprobe.scores.patterns import BOUNDARY_PATTERNS, excess_name
from wordprobe.scores.scores import Scores, Unit
from wordprobe.scores.words import F1Counts, f1_replicates
from wordprobe.storage import Floats, Record, Stored

Head = tuple[int, int]  # layer and head, both from 1
Floor = Literal["ngrams", "tokenizer", "ngrams_and_tokenizer"]


def head_name(head: Head) -> str:
    return f"{head[0]}-{head[1]}"


class HeadView(Record):
    """One head on one sentence, for Figure 3."""

    head: Head
    labels: list[str]
    words: list[int]  # each token's word; a special token is a word of its own
    weights: list[list[float]]
    unknown: list[int] = []  # the tokens for which the model has no entry


class Case(Record):
    statistic: str
    best: HeadView | None
    papers: HeadView | None


class Example(Record):
    """Every head on one sentence, for the report's reader to choose from."""

    labels: list[str]
    words: list[int]
    unknown: list[int]
    weights: str  # base64 of [layers, heads, tokens, tokens], with a byte of 255 for 1


class AttentionResult(Stored):
    """Format 1 lacks the examples and the tokenization."""

    format: int = 2
    protocol: Protocol
    sentences: int
    characters: int
    notes: dict[str, int]
    causal: bool
    heads: dict[str, list[list[Estimate]]]  # statistic, layer, head
    uniform: dict[str, Estimate]
    coverage: dict[str, float | None]
    cases: tuple[Case, ...] = ()
    examples: tuple[Example, ...] = ()
    tokenization: Tokenization | None = None

    def at(self, statistic: str, head: Head) -> Estimate:
        return self.heads[statistic][head[0] - 1][head[1] - 1]

    def ranked(self, statistic: str) -> list[tuple[float, Head]]:
        """Heads with their values, the largest first. Empty if the model lacks the pattern."""
        values = [
            (estimate.value, (layer, head))
            for layer, row in enumerate(self.heads[statistic], 1)
            for head, estimate in enumerate(row, 1)
            if estimate.value is not None
        ]
        return sorted(values, key=lambda item: -item[0])

    def best_head(self, statistic: str, layer: int | None = None) -> Head | None:
        return next((head for _, head in self.ranked(statistic) if layer in (None, head[0])), None)

    def boundary_heads(self) -> list[Head]:
        """Heads by their largest excess over the distance-matched baseline."""
        ranked = [item for name in BOUNDARY_PATTERNS for item in self.ranked(excess_name(name))]
        return list(dict.fromkeys(head for _, head in sorted(ranked, key=lambda item: -item[0])))


class ProbeRun(Record):
    """The probes of one checkpoint."""

    best_layer: int  # chosen on dev
    dev_f1: dict[int, float]
    counts: dict[int, F1Counts]
    dev_counts: dict[int, F1Counts] = {}
    chosen_c: dict[int, float] = {}  # if there was a choice


class ProbeResult(Stored):
    """Test scores. With several checkpoints of one model, each is the mean over them.

    Format 1 lacks the counts on dev, and all else that has a default.
    """

    format: int = 2
    recipe: Recipe
    decoding: Decoding
    depth: int
    causal: bool
    train_set: str = ""
    dev_set: str = ""
    test_set: str
    layers: dict[int, dict[str, Estimate]]
    best: dict[str, Estimate]  # at each run's best layer, with the analysis of its errors
    tokenizer_floor: F1Counts | None
    runs: list[ProbeRun]
    tokenization: Tokenization | None = None
    by_step: dict[int, list[ProbeRun]] = {}  # of checkpoints on the way to this model

    def at_step(self, step: int) -> "ProbeResult":
        """With the runs of that step of training. The last step's are the model's own."""
        return self.model_copy(update={"runs": self.by_step.get(step, self.runs)})

    @property
    def best_layers(self) -> list[int]:
        return [run.best_layer for run in self.runs]

    def best_by_run(self) -> list[float]:
        return [run.counts[run.best_layer].f1 for run in self.runs]

    def best_replicates(self) -> Floats:
        return f1_replicates([run.counts[run.best_layer] for run in self.runs], self.test_set)


class FloorResult(Stored):
    test_set: str
    ngram_c: float
    counts: dict[str, F1Counts]
    f1: dict[str, Estimate]


class Tally(Record):
    """What a classifier says of one kind of gap, in each test sentence."""

    cuts: list[int]
    right_cuts: list[int]
    bits: list[float]


class GapsOfKind(Record):
    """In each test sentence."""

    gaps: list[int]
    cuts: list[int]


class GapScores(Record):
    """One classifier on each test sentence: enough for a paired interval."""

    counts: F1Counts
    bits: list[float]
    dev_bits: float  # per gap
    dev_sums: list[float] = []  # the bits of each dev sentence
    c: float
    kinds: dict[str, Tally] = {}

    @property
    def f1(self) -> float:
        return self.counts.f1


class LayerScores(Record):
    alone: GapScores
    with_ngrams: GapScores


class Sample(Record):
    """All that was fit to one sample of training sentences."""

    characters: int
    floors: dict[Floor, GapScores]
    layers: dict[int, LayerScores]


class GapResult(Stored):
    """Format 1 lacks the fields that have defaults, and had one classifier for all gaps.

    Before format 3, the n-grams did not know a gap's place in its sentence.
    """

    format: int = 3
    depth: int
    by_character: bool
    tokenization: Tokenization | None
    cs: tuple[float, ...]  # that dev chose from
    train_set: str
    test_set: str
    dev_set: str = ""
    dev_characters: int
    copied_characters: int = 0  # of the training sentences that repeat an earlier one
    gaps: list[int]  # in each test sentence
    tokens_as_words: F1Counts
    full: Sample
    best_layer: int  # by bits with n-grams on dev
    curve_layer: int
    curve: dict[int, list[Sample]]  # by the size asked for; those above `full` have no layers
    causal: bool = False
    look_ahead: bool = False
    kinds: dict[str, GapsOfKind] = {}  # `ambiguous`; under its own tokens, `edges` and `insides`
    lookup: Tally | None = None  # on the ambiguous gaps
    examples: list[Cuts] = []  # sentences of our own, as the probes alone cut them

    def f1(self, scores: GapScores) -> Floats:
        return f1_replicates([scores.counts], self.test_set)

    def bits(self, scores: GapScores) -> Floats:
        """Replicates of the cross-entropy per test gap, paired with those of any F1."""
        return ratio_replicates(scores.bits, self.gaps, int(self.test_set, 16))

    def measures(self, sample: Sample, layer: int) -> dict[str, Floats]:
        scores = sample.layers[layer]
        with_ngrams = self.bits(scores.with_ngrams)
        found = {
            "f1": self.f1(scores.alone),
            "bits": self.bits(scores.alone),
            "f1_with_ngrams": self.f1(scores.with_ngrams),
            "bits_beyond_ngrams": self.bits(sample.floors["ngrams_and_tokenizer"]) - with_ngrams,
            "bits_with_ngrams": with_ngrams,
        }
        if 0 in sample.layers:
            found["bits_beyond_embeddings"] = self.bits(sample.layers[0].with_ngrams) - with_ngrams
        return found

    def of_kind(self, kind: str, tally: Tally) -> dict[str, Floats]:
        """Replicates of its scores. A join is a gap that is not cut."""
        gaps, cuts, said, right = map(
            np.array, (self.kinds[kind].gaps, self.kinds[kind].cuts, tally.cuts, tally.right_cuts)
        )
        joins = gaps - cuts - said + right  # that are right
        ratios = {
            "precision": (100 * right, said),
            "recall": (100 * right, cuts),
            "join_precision": (100 * joins, gaps - said),
            "join_recall": (100 * joins, gaps - cuts),
            "accuracy": (100 * (right + joins), gaps),
        } | ({"bits": (np.array(tally.bits), gaps)} if tally.bits else {})
        above, below = (np.column_stack(side) for side in zip(*ratios.values(), strict=True))
        found = ratio_replicates(above, below, int(self.test_set, 16))
        return dict(zip(ratios, found.T, strict=True))


class LossResult(Stored):
    """Sums for each test sentence: enough for a paired interval."""

    test_set: str
    different_sentences: int
    characters: int
    predictions: list[int] = Field(default_factory=list)
    base_bits: list[float] = Field(default_factory=list)
    bits: list[list[float]] = Field(default_factory=list)  # for each draw of heads
    causal: bool = False  # then every next token is predicted, and otherwise masked characters
    refusal: str | None = None  # why the model has no values

    def base(self) -> Floats:
        """Replicates of the base model's bits for each prediction."""
        return ratio_replicates(self.base_bits, self.predictions, int(self.test_set, 16))

    def runs(self) -> Floats:
        """The same for each of the control's checkpoints."""
        seed = int(self.test_set, 16)
        return np.array([ratio_replicates(bits, self.predictions, seed) for bits in self.bits])


class RemovedHeads(Stored):
    runs: list[list[Head]]


class Rival(Record):
    """What the tuned model must beat, on the main metric, for the task to count as learned."""

    score: Estimate
    gain: Estimate  # the tuned model's, paired


def is_learned(gains: Iterable[Estimate]) -> bool:
    """Whether the paired gains, over the trivial baseline and every rival, all lie above zero."""
    return all(gain.sign > 0 for gain in gains)


class TaskResult(Stored):
    """Dev scores. With several seeds, each is the mean over them."""

    format: int = 2
    metric: str  # the one that decides whether the task was learned
    baseline: str
    scores: dict[str, Estimate]
    baseline_scores: dict[str, Estimate]
    gain: Estimate
    by_seed: list[float]
    steps: int
    batch_size: int
    losses: list[list[float]]
    notes: dict[str, int]
    tokenization: Tokenization | None = None  # of the dev texts
    lora_rank: int | None = None  # none if all weights were tuned
    rivals: dict[str, Rival] = {}  # none in format 1
    over_seeds: Estimate | None = None  # the main score, with the spread over seeds in its interval
    by_step: dict[int, Estimate] = {}  # the main score at each step that is probed
    learned_by_step: dict[int, bool] = {}  # as `learned`, at each earlier step that is probed
    draws: dict[str, Draws] = {}  # of `scores`

    @property
    def seeds_disagree(self) -> bool:
        """Whether a seed's score lies outside the interval of the seeds' mean."""
        score = self.scores[self.metric]
        if len(self.by_seed) == 1 or score.low is None or score.high is None:
            return False
        return min(self.by_seed) < score.low or max(self.by_seed) > score.high

    @property
    def learned(self) -> bool:
        return is_learned([self.gain, *(rival.gain for rival in self.rivals.values())])

    def was_learned(self, step: int | None) -> bool:
        """Whether the task was learned after that step, or else at the end."""
        return self.learned_by_step.get(step or self.steps, self.learned)


class ColumnValue(Record):
    """A model's number in a further column of the leaderboard."""

    name: str
    label: str
    estimate: Estimate
    unit: Unit
    notes: tuple[str, ...]


class StudyScores(Stored):
    """What a comparison needs, down to each test sentence's counts.

    Format 1 has no counts on dev, of a tuned model only those of its best layer, and nothing that
    has a default.
    """

    format: int = 2
    model: str
    probes: dict[str, dict[str, ProbeResult]]  # by model, then by corpus
    floors: dict[str, FloorResult]
    labels: dict[str, str]  # each corpus's budget and stand-in
    gaps: dict[str, dict[str, GapResult]] = {}  # without their curves
    steering: dict[str, dict[str, Scores]] = {}  # with the mean over layers alone
    parents: dict[str, str] = {}  # of the tuned models
    unseen: dict[str, dict[str, list[bool]]] = {}  # where a task trains on some test sentences
    ranked: dict[str, str] = {}  # the display names of the models for a leaderboard
    caveats: dict[str, tuple[str, ...]] = {}  # by model
    doubts: dict[str, tuple[str, ...]] = {}  # by corpus
    draws: dict[str, Draws] = {}  # of the other headlines, by their cells' ids
    columns: dict[str, dict[str, list[ColumnValue]]] = {}  # by model, then by corpus
    corpus_names: dict[str, str] = {}


class ProbeCard(Stored):
    """Format 1 does not name its start token."""

    format: int = 2
    model: str  # a name on the hub, or a folder, which may be relative; empty if in memory
    revision: str | None = None
    model_hash: str
    setup: dict[str, str] | None = None  # hashes of its config and tokenizer; older cards lack them
    best_layer: int
    tokens: TokenChoice = "auto"
    start_token: bool = False
    start_with: str | None = None
    tokenizer: str | None = None  # the name or folder of another model's, if it took that
    tokenizer_revision: str | None = None
    # How the vectors were computed and stored. Older cards lack these, and get the usual ones.
    precision: Precision = "float32"
    dtype: str = "float16"
    readout: Literal["tags", "gap"] = "tags"
