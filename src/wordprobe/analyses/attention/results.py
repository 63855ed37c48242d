"""What an attention pass leaves behind."""

from wordprobe.analyses.attention.patterns import BOUNDARY_PATTERNS, excess_name
from wordprobe.analyses.attention.settings import Protocol
from wordprobe.models.settings import Tokenization
from wordprobe.scores.intervals import Estimate
from wordprobe.storage import Record, Stored

Head = tuple[int, int]  # layer and head, both from 1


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
