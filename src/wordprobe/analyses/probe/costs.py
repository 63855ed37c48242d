"""Rough costs of dumps and probes."""

import numpy as np

from wordprobe.analyses.probe.keys import ProbeKeys
from wordprobe.study.cells import Origin
from wordprobe.study.workload import Cost, Workload

SOLVER_SECONDS = 1.4e-7  # per stored number
ADAM_SECONDS = 3e-9  # per number in a batch


def features_cost(workload: Workload, origin: Origin) -> Cost:
    features = workload.params.part(ProbeKeys).features
    if not features.store:
        return Cost()
    characters = sum(workload.corpus(origin.corpus).summary.characters)
    characters *= workload.checkpoints(origin.model)
    size = characters * numbers_per_character(workload) * np.dtype(features.dtype).itemsize
    return Cost(workload.forward_seconds(characters), size)


def probe_cost(workload: Workload, origin: Origin) -> Cost:
    keys, corpus = workload.params.part(ProbeKeys), workload.corpus(origin.corpus)
    probe, (train, dev, test) = keys.probe, corpus.summary.characters
    runs = workload.checkpoints(origin.model)
    numbers = train * numbers_per_character(workload)
    solved = max(len(probe.c_choices), 1) if probe.recipe == "converged" else 0
    fits = solved + 2 * probe.selectivity + probe.description_length
    seconds = fits * numbers * SOLVER_SECONDS
    if probe.recipe == "paper":
        lines, paper = len(corpus.splits["train"]), probe.paper
        passes = paper.updates * paper.batch_size / lines if paper.updates else paper.epochs
        seconds += passes * numbers * ADAM_SECONDS
        if not keys.features.store:
            seconds += workload.forward_seconds(passes * train + paper.epochs * dev + test)
    steps = workload.steps(origin.model)  # each is encoded here, and probed
    seconds += steps * (seconds + features_cost(workload, origin).seconds / runs)
    return Cost(runs * seconds)


def numbers_per_character(workload: Workload) -> int:
    config, layers = workload.config, workload.params.part(ProbeKeys).features.layers
    return int(len(set(layers or range(config.num_hidden_layers + 1))) * config.hidden_size)
