"""Bootstrap intervals.

Every score in the study is a ratio of two sums over sentences, so one bootstrap serves all.
A statistic travels as its *replicates*: row 0 is the observed value, and the other rows are
the draws. The same seed gives the same draws, so subtracting replicates pairs them.
"""

from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike, NDArray

from wordprobe.storage import Floats, Record

DRAWS = 1000
BLOCK = 1024
# Drawing from more sentences than this takes long. They are then dealt into groups at random, and
# the groups are drawn, which gives the same interval within the draws' own noise.
MOST_SENTENCES, GROUPS = 20_000, 4096
Counts = NDArray[np.uint8]


class Estimate(Record):
    """A value with its 95% interval. `None` means that there was nothing to measure."""

    value: float | None
    low: float | None = None
    high: float | None = None

    @classmethod
    def of(cls, replicates: Floats) -> "Estimate":
        return cls.of_each(replicates[None])[0]

    @classmethod
    def of_each(cls, replicates: Floats) -> list["Estimate"]:
        """For [statistics, 1 + DRAWS] that share a denominator. A draw may leave that empty."""
        if np.isnan(replicates[0, 0]):
            return [cls(value=None)] * len(replicates)
        draws = replicates[:, ~np.isnan(replicates[0])][:, 1:]
        bounds = zip(replicates[:, 0], *np.percentile(draws, [2.5, 97.5], axis=1), strict=True)
        return [cls(value=value, low=low, high=high) for value, low, high in bounds]

    @property
    def sign(self) -> int:
        """1 or -1 if the whole interval lies on that side of zero, and otherwise 0."""
        return ((self.low or 0) > 0) - ((self.high or 0) < 0)


EMPTY = Estimate(value=None)


class Draws(Record):
    """A number's replicates, kept so that it can be paired with another on the same `sample`."""

    sample: str  # a hash of what was resampled
    replicates: list[float | None]

    @classmethod
    def of(cls, sample: str, replicates: Floats) -> "Draws":
        rounded = [None if np.isnan(n) else float(f"{n:.6g}") for n in replicates]
        return cls(sample=sample, replicates=rounded)

    def as_array(self) -> Floats:
        return np.array(self.replicates, dtype=float)


class _Sampler:
    def __init__(self, size: int, seed: int, draws: int) -> None:
        self._random = np.random.default_rng(seed)
        self._unseen = size
        self._undrawn = np.full(draws, size)

    def of_next(self, count: int) -> Counts:
        """How often each of the next sentences is taken, [1 + draws, count]."""
        # A binomial share for the block, spread evenly within it, is exactly multinomial.
        share = self._random.binomial(self._undrawn, count / self._unseen)
        self._undrawn -= share
        self._unseen -= count
        draws = self._random.multinomial(share, np.full(count, 1 / count))
        return np.vstack([np.ones(count), draws]).astype(np.uint8)


@lru_cache(maxsize=8)
def _all_draws(size: int, seed: int, draws: int) -> dict[int, Counts]:
    """By the start of each block. A report needs those of one test set hundreds of times."""
    source = _Sampler(size, seed, draws)
    return {start: source.of_next(min(BLOCK, size - start)) for start in range(0, size, BLOCK)}


class Bootstrap:
    """Draws `size` sentences with replacement while they stream past, in flat memory."""

    def __init__(self, size: int, seed: int) -> None:
        self._draws = _Sampler(size, seed, DRAWS)
        self._numerator: Floats = np.zeros(())
        self._denominator: Floats = np.zeros(())

    def update(self, numerators: ArrayLike, denominators: ArrayLike) -> None:
        """Take the next sentences. Both arrays are [sentences, ...], and must broadcast."""
        above, below = np.asarray(numerators), np.asarray(denominators)
        for start in range(0, len(above), BLOCK):
            block = slice(start, start + BLOCK)
            self.add(self._draws.of_next(len(above[block])), above[block], below[block])

    def add(self, counts: Counts, numerators: Floats, denominators: Floats) -> None:
        """Take sentences that are already drawn."""
        weights = counts.astype(float)
        self._numerator = self._numerator + np.tensordot(weights, numerators, 1)
        self._denominator = self._denominator + np.tensordot(weights, denominators, 1)

    def ratio(self, scale: int = 1) -> Floats:
        """Replicates of the ratio, [1 + DRAWS, ...]; NaN where the denominator is zero."""
        return scale * self._numerator / np.where(self._denominator > 0, self._denominator, np.nan)

    def percent(self) -> Floats:
        return self.ratio(scale=100)


def percent_replicates(numerators: ArrayLike, denominators: ArrayLike, seed: int) -> Floats:
    return _drawn(numerators, denominators, seed).percent()


def ratio_replicates(numerators: ArrayLike, denominators: ArrayLike, seed: int) -> Floats:
    return _drawn(numerators, denominators, seed).ratio()


def _drawn(numerators: ArrayLike, denominators: ArrayLike, seed: int) -> Bootstrap:
    above, below = np.asarray(numerators), np.asarray(denominators)
    if len(above) > MOST_SENTENCES:
        order = np.random.default_rng([seed, 1]).permutation(len(above))
        starts = np.arange(GROUPS) * len(above) // GROUPS
        above, below = (np.add.reduceat(x[order], starts, dtype=float) for x in (above, below))
    bootstrap = Bootstrap(len(above), seed)
    for start, counts in _all_draws(len(above), seed, DRAWS).items():
        bootstrap.add(counts, above[start : start + BLOCK], below[start : start + BLOCK])
    return bootstrap


def over_runs(runs: Floats, stream: int = 0) -> Floats:
    """The mean of [runs, 1 + DRAWS], with draws that also cover the spread between the runs.

    Resampling two or three runs would understate that, so it follows Student's t. Two
    statistics whose runs are independent need different streams.
    """
    count, replicates = len(runs), runs.mean(0)
    if count > 1:
        random = np.random.default_rng(stream)
        # Even quantiles of a larger sample, since a plain one leaves the heavy tails to chance.
        t = np.sort(random.standard_t(count - 1, 100 * DRAWS))[50::100]
        replicates[1:] += random.permutation(t) * runs[:, 0].std(ddof=1) / count**0.5
    return replicates


def simultaneous(replicates: Floats) -> list[Estimate]:
    """Intervals for [statistics, 1 + DRAWS] that all hold at once, by the largest deviation."""
    values = replicates[:, 0]
    deviations = replicates[:, 1:] - values[:, None]
    errors = deviations.std(1)
    scaled = np.abs(deviations) / np.where(errors > 0, errors, np.inf)[:, None]
    margins = np.percentile(scaled.max(0), 95) * errors
    return [
        Estimate(value=value, low=value - margin, high=value + margin)
        for value, margin in zip(values, margins, strict=True)
    ]
