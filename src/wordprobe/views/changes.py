"""How each headline of an experiment differs from that of the commit which it started from."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from wordprobe.report.caveats import DOUBTS
from wordprobe.scores import paired
from wordprobe.scores.intervals import Estimate
from wordprobe.scores.results import ProbeResult, StudyScores
from wordprobe.scores.words import f1_replicates
from wordprobe.storage import Floats, Row
from wordprobe.views.comparison import pairs_with_parent

GAP_MEASURES = (
    *("gapbest/f1_with_ngrams", "gapbest/bits_beyond_ngrams"),
    "leaderboard/bits_with_ngrams",
)
ROUNDING = 2e-4  # of a stored cell, and of stored replicates


class Side(NamedTuple):
    rows: Mapping[str, Row]  # of cells.csv
    scores: StudyScores


class _Resampled(NamedTuple):
    sample: object  # two numbers can be paired only if this is equal
    ways: list[Floats]  # replicates; a second has the layer chosen again


def headline_changes(headlines: Iterable[str], after: Side, before: Side) -> dict[str, Estimate]:
    """`after` minus `before`. A change has a paired interval if both had the same sentences."""
    shared = (cell for cell in headlines if before.rows.get(cell, {}).get("value"))
    return {cell: _change(cell, after, before) for cell in shared if after.rows[cell]["value"]}


def _change(cell: str, after: Side, before: Side) -> Estimate:
    rows = after.rows[cell], before.rows[cell]
    value = round(float(rows[0]["value"]) - float(rows[1]["value"]), 6)
    if rows[0]["fingerprint"] == rows[1]["fingerprint"] and not value:
        return Estimate(value=0, low=0, high=0)
    if any(doubt in row["note"] for row in rows for doubt in DOUBTS):
        return Estimate(value=value)
    ours, theirs = (_resampled(cell, side, number) for number, side in enumerate((after, before)))
    if not ours or not theirs or ours.sample != theirs.sample:
        return Estimate(value=value)
    found = paired.widest([a - b for a, b in zip(ours.ways, theirs.ways, strict=False)])
    return found.model_copy(update={"value": value})


def _resampled(cell: str, side: Side, stream: int) -> _Resampled | None:
    """The replicates of a cell. Those of independent seeds need different streams."""
    row = side.rows[cell]
    try:
        found = _from_scores(row, side.scores, stream)
    except KeyError:  # the scores of an earlier release lack some results
        return None
    # A cell that compares two other models has the same measure, and is not this one.
    return found if found and abs(found.ways[0][0] - float(row["value"])) < ROUNDING else None


def _from_scores(row: Row, scores: StudyScores, stream: int) -> _Resampled | None:
    measure, model, corpus = row["measure"], row["model"], row["corpus"]
    if draws := scores.draws.get(row["cell"]):
        return _Resampled((draws.sample, len(draws.replicates)), [draws.as_array()])
    if measure in GAP_MEASURES:
        gaps = scores.gaps[model][corpus]
        replicates = gaps.measures(gaps.full, gaps.best_layer)[row["column"]]
        return _Resampled((gaps.train_set, gaps.test_set), [replicates])
    if measure == "steering/all":
        steering = scores.steering[model][corpus]
        replicates = steering.replicates("all", "effect")
        return _Resampled((steering.test_set, len(replicates)), [replicates])
    if measure == "floor/ngram":
        floors, probe = scores.floors[corpus], next(iter(scores.probes.values()), {})[corpus]
        return _Resampled(_sample(probe), [f1_replicates([floors.counts["ngram"]], probe.test_set)])
    if measure == "best_f1":
        probe = scores.probes[model][corpus]
        return _Resampled(_sample(probe), paired.at_best([(probe, None)], stream))
    if measure in ("delta", "shift_all", "shift_top") or row["table"] == "joint":
        return _from_parent(row, scores, stream)
    return None


def _from_parent(row: Row, scores: StudyScores, stream: int) -> _Resampled | None:
    pairs = list(pairs_with_parent(scores, row["model"]).values())
    if row["table"] != "joint":  # which alone leaves out the sentences that the task trains on
        pairs = [pair._replace(test_mask=None) for pair in pairs]
    sample = [(_sample(pair.model), pair.test_mask) for pair in pairs]
    if pairs and row["measure"] == "delta":
        return _Resampled(sample, paired.delta_replicates(pairs, stream + 2))
    shift = paired.shift_replicates(pairs, row["column"], stream) if pairs else None
    return None if shift is None else _Resampled(sample, [shift])


def _sample(probe: ProbeResult) -> tuple[str, str]:
    return probe.train_set, probe.test_set
