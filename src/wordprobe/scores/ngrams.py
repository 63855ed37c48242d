"""What characters alone give away: bigrams' co-occurrence, and logistic regression on n-grams.

The objective is scikit-learn's. Counts of n-grams differ a millionfold, which slows that library's
solvers more the longer the text is. Here Newton's method scales each column by its curvature.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import reduce
from itertools import compress, pairwise
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.linalg import LinearOperator, cg
from threadpoolctl import threadpool_limits

from wordprobe.corpora.records import Sentence, identity
from wordprobe.errors import WordprobeError
from wordprobe.scores.words import Gold, open_gaps
from wordprobe.storage import Floats, Ints, StepCache

ADDED_TO_BIGRAM = 0.5
ADDED_TO_CHARACTER = 1
MIN_SHARE_SEEN = 0.6  # 50,000 characters of like text give two thirds; repeats and others do not
QUOTED = 8  # a shorter sentence may stand within a line by chance
MIN_RAW_CHARACTERS = 50_000
CODE_POINTS = 0x110000
NGRAM_CS = (1.0, 10.0, 100.0)
# The share of the loss that the weights could still save, each moving alone. A small sample has
# many near ties, and is quick to solve exactly.
SMALL_ROWS, SMALL_TOLERANCE, TOLERANCE = 50_000, 1e-10, 1e-5
# These affect the speed alone.
STEP_TOLERANCE = 0.3  # how well each of Newton's steps is solved
STEP_SIZES = 0.5 ** np.arange(30)
MAX_STEPS = 200
PARTS = 4  # of the rows, each for a thread; fixed, so that rounding is alike on any machine
Sparse = Any


class Bigrams:
    def __init__(self, texts: Iterable[str]) -> None:
        """A text that is repeated counts once, since its copies tell nothing more."""
        self._characters: Counter[str] = Counter()
        self._pairs: Counter[tuple[str, str]] = Counter()
        self.size = 0
        for text in dict.fromkeys(texts):
            self._characters.update(text)
            self._pairs.update(pairwise(text))
            self.size += len(text)

    @classmethod
    def apart_from(cls, test: Iterable[Sentence], texts: Iterable[str]) -> "Bigrams":
        """Counted on those of `texts` that neither are test sentences, nor hold one."""
        held_out, by_start = {identity(sentence.text) for sentence in test}, defaultdict(list)
        for text in (text for text in held_out if len(text) >= QUOTED):
            by_start[text[:QUOTED]].append(text)

        def has_test(line: str) -> bool:
            return line in held_out or any(
                line.startswith(text, at)
                for at in range(len(line))
                for text in by_start.get(line[at : at + QUOTED], ())
            )

        return cls(text for text in texts if not has_test(identity(text)))

    def why_weak(self, test: Iterable[Sentence]) -> str:
        """Why they are no fair floor for these sentences, if they are not."""
        if self.size < MIN_RAW_CHARACTERS:
            return f"under {MIN_RAW_CHARACTERS:,} characters of raw text, too few for bigrams"
        if self.share_seen(test) < MIN_SHARE_SEEN:
            return f"the raw text has under {MIN_SHARE_SEEN:.0%} of the test sentences' bigrams"
        return ""

    def share_seen(self, sentences: Iterable[Sentence]) -> float:
        """Of the bigrams in `sentences`, without those at punctuation."""
        seen = [
            pair in self._pairs
            for sentence in sentences
            for pair in compress(pairwise(sentence.text), open_gaps(sentence.text))
        ]
        return sum(seen) / max(len(seen), 1)

    def mutual_information(self, text: str) -> Floats:
        """For each gap of `text`, that of the characters on its two sides: pointwise, in bits."""
        alone = np.array([self._characters[character] for character in text]) + ADDED_TO_CHARACTER
        together = np.array([self._pairs[pair] for pair in pairwise(text)]) + ADDED_TO_BIGRAM
        return np.log2(together * max(self.size, 1) / (alone[:-1] * alone[1:]))


def windows(gold: Gold, reach: int) -> Ints:
    """[characters, 2 * reach + 1] code points, with zeros beyond the ends of a sentence."""
    gap = "\0" * reach
    text = gap + gap.join(sentence.text for sentence in gold.sentences) + gap
    codes = np.frombuffer(text.encode("utf-32-le"), dtype=np.uint32).astype(np.int64)
    around = np.lib.stride_tricks.sliding_window_view(codes, 2 * reach + 1)
    return around[around[:, reach] != 0]


def with_bigrams(window: Ints) -> Ints:
    return np.hstack([window, window[:, :-1] * CODE_POINTS + window[:, 1:]])


class NgramColumns:
    """A column for each n-gram at each place of the training windows, and a last for the bias."""

    def __init__(self, ngrams: Ints) -> None:
        self._known = [np.unique(place) for place in ngrams.T]
        self._starts = np.cumsum([0, *map(len, self._known)])

    def inputs(self, ngrams: Ints) -> Sparse:
        """[rows, columns]. An n-gram that training did not have counts for nothing."""
        rows, places, bias = *ngrams.shape, self._starts[-1]
        columns = np.full((rows, places + 1), bias, dtype=np.int32)
        present = np.ones(columns.shape, dtype=np.float32)
        for place, known in enumerate(self._known):
            found = known.searchsorted(ngrams[:, place]).clip(max=len(known) - 1)
            columns[:, place] = self._starts[place] + found
            present[:, place] = known[found] == ngrams[:, place]
        edges = np.arange(0, columns.size + 1, places + 1, dtype=np.int32)
        return csr_array((present.ravel(), columns.ravel(), edges), (rows, bias + 1))


def fit_each(
    inputs: Sparse,
    targets: Any,
    cs: Sequence[float],
    kept: StepCache = StepCache(),
    advance: Callable[[float], None] = lambda _: None,
) -> Iterator[Floats]:
    """The weights, [columns, classes], for each of `cs`. A fit sets out from the one before.

    `targets` is [rows, classes] of booleans. A single class stands for a binary choice.
    `advance` is told of progress, which adds up to one for each fit.
    """
    # Rows that share an n-gram are put together, so that its weights stay in the CPU's cache.
    central = inputs.indices.reshape(len(targets), -1).take(-3, axis=1, mode="wrap")
    order = central.argsort(kind="stable")
    inputs, targets = inputs[order], targets[order]
    weights = np.zeros((inputs.shape[1], targets.shape[1]))
    for c in cs:
        with threadpool_limits(1), ThreadPoolExecutor(PARTS) as threads:
            weights = _Objective(inputs, targets, c, threads).minimise(weights, kept / c, advance)
        yield weights


class _Objective:
    def __init__(self, inputs: Sparse, targets: Any, c: float, threads: Executor) -> None:
        self._inputs, self._targets, self._c, self._threads = inputs, targets, c, threads
        is_small = len(targets) < SMALL_ROWS
        self._tolerance = SMALL_TOLERANCE if is_small else TOLERANCE
        edges = np.linspace(0, len(targets), 1 + (1 if is_small else PARTS), dtype=int)
        self._parts = [(slice(start, end), inputs[start:end]) for start, end in pairwise(edges)]
        self._penalty = np.full((inputs.shape[1], 1), 1 / c, dtype=np.float32)
        self._penalty[-1] = 0

    def minimise(
        self, weights: Floats, kept: StepCache, advance: Callable[[float], None]
    ) -> Floats:
        """A step depends on the weights alone, so going on from kept ones changes nothing."""
        weights = (kept.load() or {}).get("weights", weights)
        loss, chances = self._loss(weights)
        done = 0.0
        for _ in range(MAX_STEPS):
            errors = chances - self._targets
            gradient = self._inputs.T @ errors + self._penalty * weights
            # The loss is nearly straight where a row is badly wrong, and a step would overshoot.
            # So for its curvature, such a row is taken as up to half right.
            chances = (chances - errors * _row_maxima(np.abs(errors)) ** 4 / 2).astype(np.float32)
            # One value for all classes, so that a column's weights keep summing to zero.
            curvature = _row_sums(chances * (1 - chances)) / chances.shape[1]
            scale = (self._inputs.T @ curvature + 1 / self._c) ** -0.5
            left = max(np.square(gradient * scale).sum() / loss, self._tolerance)
            reached = max(done, np.log(left) / np.log(self._tolerance))  # in digits
            advance(reached - done)
            done = reached
            if left == self._tolerance:
                return weights
            step, before = self._newton_step(chances, gradient, scale), loss
            for size in STEP_SIZES:
                loss, chances = self._loss(weights + size * step)
                if loss <= before:
                    break
            weights = weights + size * step
            kept.save({"weights": weights})
        raise WordprobeError("The n-gram baseline did not converge. Please report this.")

    def _loss(self, weights: Floats) -> tuple[float, Floats]:
        """The loss, and the chance of each class in each row."""
        logits = self._inputs @ weights
        is_binary = logits.shape[1] == 1
        totals = np.logaddexp(logits, 0) if is_binary else _log_sum_exp(logits)
        loss = totals.sum() - logits[self._targets].sum() + (self._penalty * weights**2).sum() / 2
        return loss, np.exp(logits - totals)

    def _newton_step(self, chances: Any, gradient: Floats, scale: Any) -> Floats:
        scale, penalty = (np.tile(column, chances.shape[1]) for column in (scale, self._penalty))

        def times_hessian(flat: Any) -> Any:
            direction = flat.reshape(scale.shape) * scale

            def through(part: tuple[slice, Sparse]) -> Any:
                rows, inputs = part
                moved = inputs @ direction * chances[rows]
                moved -= chances[rows] * _row_sums(moved)
                return inputs.T @ moved

            total = penalty * direction
            for product in self._threads.map(through, self._parts):
                total += product
            return (total * scale).ravel()

        hessian = LinearOperator((scale.size, scale.size), times_hessian, dtype=np.float32)
        wanted = -(gradient * scale).astype(np.float32).ravel()
        step, _ = cg(hessian, wanted, rtol=STEP_TOLERANCE, maxiter=100)
        return step.reshape(scale.shape) * scale


def _row_sums(values: Any) -> Any:
    """[rows, 1]. Over so few columns, a product is several times faster than `sum`."""
    return values @ np.ones((values.shape[1], 1), dtype=values.dtype)


def _row_maxima(values: Floats) -> Floats:
    return reduce(np.maximum, values.T)[:, None]


def _log_sum_exp(logits: Floats) -> Floats:
    largest = _row_maxima(logits)
    return np.log(_row_sums(np.exp(logits - largest))) + largest
