"""Timing a small part of a job, to tell how long all of it will take."""

import time
from collections.abc import Callable

TRIAL_SECONDS = 2.0


def seconds_of(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def seconds_each(work: Callable[[int], float], least: int, most: float) -> float:
    """The time for one unit. `work` takes a size, and returns how many units it did.

    The size grows from `least` until the trial is long enough to trust, or is the whole job.
    """
    size = least
    while True:
        start = time.perf_counter()
        units = work(int(min(size, most)))
        seconds = time.perf_counter() - start
        if seconds >= TRIAL_SECONDS or size >= most:
            return seconds / max(units, 1)
        size = int(size * min(max(1.3 * TRIAL_SECONDS / seconds, 2), 16))
