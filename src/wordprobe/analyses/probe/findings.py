"""In which layers can words be read best?"""

from collections.abc import Iterator
from statistics import mean

from wordprobe.analyses.inputs.doubts import is_doubted
from wordprobe.analyses.probe.cells import probes_of
from wordprobe.config import BASE
from wordprobe.study.cells import Cell
from wordprobe.study.exhibits import Finding
from wordprobe.study.study import Study

PARTS = "The middle runs from a quarter to three quarters of the model's depth."
RULE = (
    "The best layers are those that do not fall short of the best on dev, by simultaneous paired "
    f"95% intervals on test. {PARTS}"
)
METHOD = (
    "For each layer, a probe learns to tag each character's place in its word, from that "
    "character's vector alone. This is the paper's probe, so its scores and its floor differ a "
    "little from those of the probe of gaps."
)
RELEASED_RULE = (
    f"The best layer is chosen on dev. {PARTS} With several corpora, their best layers are "
    "averaged. This is the earlier release's rule: other layers may be as good."
)


def follows_released_rules(study: Study) -> bool:
    """Whether dvc.yaml is from before the gap probe, so that its findings keep their rules."""
    return not study.origins("gaps") and "gaps" not in study.params.skip


def best_layers(cells: list[Cell], corpus: str) -> list[int]:
    behind = (cell for cell in cells if cell.table == "behind" and cell.corpus == corpus)
    return [cell.layers[0] for cell in behind if cell.estimate.sign >= 0]


def make_findings(study: Study, cells: list[Cell]) -> Iterator[Finding]:
    best = [cell for cell in cells if cell.model == BASE and cell.measure == "best_f1"]
    result = next(iter(probes_of(study, BASE).values()))
    sound = [cell for cell in best if not is_doubted(cell)]
    is_released, detail = follows_released_rules(study), ""
    if len(result.layers) == 1:
        answer = f"No verdict: only layer {result.best_layers[0]} was probed."
    elif not sound:
        answer = "No verdict: these test sentences cannot bear one."
    elif is_released:
        winners = [cell.best_layers[0] for cell in sound]
        answer = (
            f"In the {_part(mean(winners) / result.depth)} ones. The best on dev: "
            f"{_listed(winners)} of {result.depth}."
        )
    else:
        sets = {cell.corpus: best_layers(cells, cell.corpus) for cell in sound}
        answer, detail = _answer(sets, list(result.layers), result.depth)
    yield Finding(
        "In which layers?",
        answer,
        RELEASED_RULE if is_released else RULE,
        {f"{cell.corpus}: word F1 at the layer that is best on dev": cell for cell in best},
        detail=detail,
        method=METHOD,
        picture=f"layers_{study.params.corpora[0]}",
    )


def _answer(sets: dict[str, list[int]], probed: list[int], depth: int) -> tuple[str, str]:
    """The answer, and the layers themselves."""
    named = "; ".join(
        _listed(layers) + (f" on {corpus}" if len(sets) > 1 else f" (the last is {depth})")
        for corpus, layers in sets.items()
    )
    if not set(range(1, depth + 1)) <= set(probed):
        answer = f"No verdict on the whole model: only {_listed(probed)} were probed."
        return answer, f"Best: {named}."
    layers = sorted({layer for layers in sets.values() for layer in layers})
    parts = dict.fromkeys(_part(layer / depth) for layer in layers)
    if parts.keys() >= {_part(layer / depth) for layer in range(1, depth + 1)}:
        return "No part of the model stands out.", f"As good as the best: {named}."
    return f"In the {' and '.join(parts)} ones.", f"As good as the best: {named}."


def _part(share: float) -> str:
    return "lower" if share < 0.25 else "upper" if share > 0.75 else "middle"


def _listed(layers: list[int]) -> str:
    distinct = sorted(set(layers))
    return f"layer{'s' if len(distinct) > 1 else ''} {', '.join(map(str, distinct))}"
