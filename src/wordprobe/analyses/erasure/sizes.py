"""How much erasure computes and keeps, from the characters of each split."""

from collections.abc import Sequence

FLOAT_BYTES = 4


def probes(layers: Sequence[int], depth: int) -> int:
    """From the lowest of `layers` up when intact, and from each of them up when it is erased."""
    return sum(depth - layer + 1 for layer in [layers[0], *layers])


def tokens_read(layers: Sequence[int], depth: int, train: int, dev: int, test: int) -> float:
    """In passes of one token through all layers."""
    rerun = sum(depth - layer for layer in layers) / depth
    return train * layers[-1] / depth + dev * (1 + rerun) + test * (1 + 2 * rerun)


def stored_bytes(
    layers: Sequence[int], depth: int, width: int, train: int, dev: int, test: int
) -> int:
    return FLOAT_BYTES * width * (train * len(layers) + (dev + test) * probes(layers, depth))
