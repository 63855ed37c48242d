"""The time and disk of dumps and probes."""

from math import ceil

import numpy as np

from wordprobe.analyses.probe.keys import ProbeKeys
from wordprobe.study.cells import Origin
from wordprobe.study.workload import Cost, Workload


def features_cost(workload: Workload, origin: Origin) -> Cost:
    corpus, runs = origin.corpus, workload.checkpoints(origin.model)
    characters = sum(workload.corpus(corpus).summary.characters)
    seconds = workload.reading_seconds(corpus, characters)
    if not workload.params.part(ProbeKeys).features.store:
        return Cost(seconds)
    seconds += runs * encoding_seconds(workload, corpus, characters)
    return Cost(seconds, runs * dump_bytes(workload, characters))


def probe_cost(workload: Workload, origin: Origin) -> Cost:
    from wordprobe.analyses.probe import trials
    from wordprobe.analyses.probe.adam import total_updates
    from wordprobe.analyses.probe.checks import CUTS

    keys, corpus, layers = workload.params.part(ProbeKeys), origin.corpus, len(dumped(workload))
    probe, prepared = keys.probe, workload.corpus(corpus)
    train, dev, test = sizes = prepared.summary.characters

    def solved(c: float, size: int = train) -> float:
        return trials.solver_seconds(workload, corpus, size, c, layers)

    if probe.recipe == "paper":
        paper, lines = probe.paper, len(prepared.splits["train"])
        updates = total_updates(paper, lines)
        fitting = updates * workload.once(
            ("adam", corpus), lambda: trials.update_seconds(workload, corpus, paper, layers)
        )
        if not keys.features.store:
            encoded = updates * paper.batch_size / lines * train + paper.epochs * dev + test
            fitting += encoding_seconds(workload, corpus, encoded)
    else:
        fitting = sum(map(solved, set(probe.c_choices) or {probe.c}))
    checks = 2 * solved(probe.c) if probe.selectivity else 0
    if probe.description_length:
        checks += sum(solved(probe.c, max(ceil(cut * train), 100)) for cut in CUTS[:-1])
    seconds, at_step = fitting + checks, fitting
    if keys.features.store:
        seconds += workload.hashing_seconds(dump_bytes(workload, sum(sizes)))
        if workload.steps(origin.model):  # each is encoded here
            at_step += encoding_seconds(workload, corpus, sum(sizes))
    seconds += workload.steps(origin.model) * at_step
    reading = workload.reading_seconds(corpus, sum(sizes))
    return Cost(reading + workload.checkpoints(origin.model) * seconds)


def dumped(workload: Workload) -> set[int]:
    layers = workload.params.part(ProbeKeys).features.layers
    return set(layers or range(workload.config.num_hidden_layers + 1))


def encoding_seconds(workload: Workload, corpus: str, characters: float) -> float:
    """A pass stops at the deepest layer that is dumped."""
    share = max(dumped(workload)) / workload.config.num_hidden_layers
    return workload.forward_seconds(corpus, share * characters)


def dump_bytes(workload: Workload, characters: int) -> int:
    itemsize = np.dtype(workload.params.part(ProbeKeys).features.dtype).itemsize
    return int(characters * len(dumped(workload)) * workload.config.hidden_size * itemsize)
