"""Each word's bits, and their contrasts. No text is stored."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations
from statistics import mean, stdev
from typing import NamedTuple

from wordprobe.models.settings import Tokenization
from wordprobe.scores.intervals import EMPTY, Estimate
from wordprobe.storage import Stored

ROUNDING_BITS = 1e-3  # the same text's surprisal can differ by less, between batches


class Contrast(NamedTuple):
    position: int
    first: int  # the numbers of two conditions
    second: int
    difference: Estimate
    items: int


def over_items(values: list[float]) -> Estimate:
    """Return their mean, with Student's interval. Resampling a few items gives too narrow a one."""
    from scipy.special import stdtrit  # every command loads the views, and few need this

    if not values:
        return EMPTY
    centre, count = mean(values), len(values)
    if max(values) - min(values) < ROUNDING_BITS:  # one observation, however many items repeat it
        return Estimate(value=centre)
    margin = float(stdtrit(count - 1, 0.975)) * stdev(values) / count**0.5
    return Estimate(value=centre, low=centre - margin, high=centre + margin)


class SurprisalResult(Stored):
    method: str = ""
    seed: int = 0
    tokenization: Tokenization | None = None
    refusal: str | None = None  # why the model has no values
    bits: list[list[float | None]] = []  # by sentence and position
    aligned: list[list[bool]] = []
    items: list[int] = []  # for each sentence, if they are paired
    conditions: list[int] = []
    condition_names: list[str] = []

    @property
    def positions(self) -> range:
        return range(max(map(len, self.bits), default=0))

    def by_item(self, condition: int, position: int) -> dict[int, float]:
        """Each item's bits there, if it has any. Rows that repeat an item are averaged."""
        found = defaultdict(list)
        for bits, item, own in zip(self.bits, self.items, self.conditions, strict=True):
            if own == condition and position < len(bits) and (value := bits[position]) is not None:
                found[item].append(value)
        return {item: mean(values) for item, values in found.items()}

    def contrasts(self) -> Iterator[Contrast]:
        """At each position, the mean over items of one condition less another."""
        for position in self.positions:
            values = [self.by_item(number, position) for number in range(len(self.condition_names))]
            for (first, ours), (second, theirs) in combinations(enumerate(values), 2):
                paired = [ours[item] - theirs[item] for item in sorted(ours.keys() & theirs.keys())]
                yield Contrast(position, first, second, over_items(paired), len(paired))

    def lost(self, condition: int) -> int:
        """How many items have no row in this condition, or a word without a value."""
        rows = zip(self.bits, self.items, self.conditions, strict=True)
        whole = {item for bits, item, own in rows if own == condition and None not in bits}
        return len(set(self.items) - whole)

    @property
    def uneven_items(self) -> int:
        """How many have more words in one condition than in another, which shifts positions."""
        lengths = defaultdict(set)
        for bits, item in zip(self.bits, self.items, strict=False):
            lengths[item].add(len(bits))
        return sum(len(found) > 1 for found in lengths.values())
