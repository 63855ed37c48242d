"""Is it the vectors or the probe? Selectivity and description length."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from wordprobe.analyses.probe.linear import Linear
from wordprobe.analyses.probe.solver import Blocks
from wordprobe.corpora.records import chance
from wordprobe.scores.intervals import Estimate, ratio_replicates
from wordprobe.scores.words import TAGS, Gold, Ratio
from wordprobe.storage import Floats, Ints

CUTS = (0.001, 0.002, 0.004, 0.008, 0.016, 0.032, 0.0625, 0.125, 0.25, 0.5, 1.0)
UNIFORM_BITS = math.log2(len(TAGS))

Fit = Callable[[str, Tensor], Linear]  # a probe, by a name of its own and its training tags


def control_tags(gold: Gold, train: Gold, seed: int) -> Ints:
    """One random tag per character type, from the real distribution (Hewitt and Liang 2019)."""
    ends = np.bincount(train.tags, minlength=len(TAGS)).cumsum() / len(train.tags)
    text = "".join(sentence.text for sentence in gold.sentences)
    points = {character: chance("control", seed, character) for character in set(text)}
    return ends.searchsorted([points[character] for character in text], side="right")


def selectivity(
    fit: Fit, test_blocks: Blocks, train: Gold, test: Gold, seed: int
) -> dict[str, Ratio]:
    def accuracy(name: str, train_tags: Ints, test_tags: Ints) -> Ratio:
        probe = fit(name, torch.from_numpy(train_tags))
        guesses = torch.cat([probe.logits(block).argmax(1) for block in test_blocks()])
        return test.accuracy(guesses.numpy(), test_tags)

    real, total = accuracy("tags", train.tags, test.tags)
    control, _ = accuracy("control", *(control_tags(gold, train, seed) for gold in (train, test)))
    return {"control_accuracy": (control, total), "selectivity": (real - control, total)}


def description_length(fit: Fit, blocks: Blocks, train: Gold) -> Floats:
    """Each sentence's bits in the online code (Voita and Titov 2020).

    Each part of the tags is coded by a probe that was fit to those before it.
    """
    tags = torch.from_numpy(train.tags)
    bits = np.full(len(tags), UNIFORM_BITS)
    for seen, end in pairwise(sorted({math.ceil(cut * len(tags)) for cut in CUTS})):
        # A probe gives no chance at all to a tag that it has not met.
        if len(tags[:seen].unique()) == len(TAGS):
            probe = fit(f"first{seen}", tags[:seen])
            log_p = torch.cat([probe.logits(block).log_softmax(1) for block in blocks()])
            bits[seen:end] = -log_p[range(seen, end), tags[seen:end]].numpy() / math.log(2)
    return np.add.reduceat(bits, train.starts)


def code_estimates(runs: Sequence[Floats], train: Gold) -> dict[str, Estimate]:
    """The length of the code in bits, and how many times shorter it is than the uniform code."""
    bits = np.array(runs).T  # sentence, run
    seed = int(train.identity, 16)
    per_sentence = ratio_replicates(bits, np.ones_like(bits), seed)
    compression = ratio_replicates(UNIFORM_BITS * train.lengths[:, None], bits, seed)
    return {
        "bits": Estimate.of(len(bits) * per_sentence.mean(1)),
        "compression": Estimate.of(compression.mean(1)),
    }
