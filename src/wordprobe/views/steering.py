"""Do the model's predictions follow its own sense of where a word ends?"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from wordprobe.jobs import Origin
from wordprobe.keys import BASE
from wordprobe.report.doubts import MANY_UNKNOWN, REPEATED, SEEN, is_doubted, with_doubts
from wordprobe.report.exhibits import Finding, Table, Term, View
from wordprobe.report.figures import (
    Chart,
    Figure,
    colour_of,
    draw_curve,
    panels,
    picture_name,
    whole_ticks,
)
from wordprobe.report.study import Budget, Cell, Study
from wordprobe.scores.scores import Scores, Unit
from wordprobe.storage import Frame, frame
from wordprobe.views.shared import (
    LEAST_EFFECT,
    answer_by_corpus,
    is_steered,
    model_and_corpus,
    stage_cell,
    steering_doubts,
)

METHOD = (
    "The same character ends a word in one context and not in another. Its vector is pushed along "
    "that difference. The effect is how many more bits the next character then costs where no word "
    "ends than where one does."
)
RULE = (
    f"Yes if the 95% interval of the mean effect over the layers lies above {LEAST_EFFECT} bits. "
    "It covers the training and the test sentences."
)
LIMITS = (
    "Pairs of characters cannot earn this. Longer n-grams can, so it does not show a word to be "
    "more than statistics."
)
CAPTION = (
    "Above zero, a push toward “a word ends here” hurts where none does, and helps where one "
    "does. The band is the 95% interval."
)


def make_cells(study: Study) -> Iterator[Cell]:
    for origin, result in study.results("steering", Scores).items():
        blank = replace(
            stage_cell(origin, "steering", model_and_corpus(origin), "all", "steering/all"),
            unit=Unit.CHANGE_PER_UNIT,
            covers="the training and the test sentences",
            notes=study.caveats(origin.model) + steering_doubts(result),
            is_headline=True,
        )
        cells = [blank] if result.refusal else []
        for score in result.scores:
            cell = replace(blank, estimate=result.estimate(score.row, "effect"))
            if isinstance(score.row, int):
                cell = replace(cell, column=str(score.row), measure="steering", layer=score.row)
            cells.append(cell)
        yield from with_doubts(study, cells, only=[REPEATED, SEEN, MANY_UNKNOWN])


def describe_sample(result: Scores) -> str:
    facts = defaultdict(float, result.facts)
    return (
        f"steering from {facts['train']:,.0f} training characters, of weight "
        f"{facts['weight']:,.0f}, at {facts['sites']:,.0f} sites in {sum(result.lengths):,} test "
        "characters"
    )


def budget(study: Study, origin: Origin) -> Budget:
    result = study.result(origin, Scores)
    text, sites = f"{origin.corpus}: {describe_sample(result)}", int(result.facts.get("sites", 0))
    return Budget(text, sites, "sites", result.tokenization, f"{origin.corpus} test")


def make_findings(study: Study, cells: list[Cell]) -> Iterator[Finding]:
    own = [cell for cell in cells if (cell.table, cell.model) == ("steering", BASE)]
    if not (means := [cell for cell in own if cell.layer is None]):
        return
    measured = [cell for cell in means if cell.estimate.value is not None]
    answer = (
        f"No verdict: {means[0].notes[-1]}."
        if not measured
        else answer_by_corpus(
            measured,
            lambda cell: is_steered(cell.estimate),
            yes="Yes. It tells from context whether a word ends, and its predictions follow that.",
            no="Not shown. This test finds no effect, which does not rule out other uses of words.",
            partly="In part. Its predictions follow its sense of where a word ends only on {}.",
        )
    )
    if measured and (empty := [cell.corpus for cell in means if cell not in measured]):
        answer += f" Not measured on {', '.join(empty)}."
    details = []
    for mean in (c for c in measured if is_steered(c.estimate) and not is_doubted(c)):
        curve = (c for c in own if c.corpus == mean.corpus and c.layer is not None)
        peak = max(curve, key=lambda cell: cell.estimate.value or 0)
        details.append(f"On {mean.corpus}, the effect is largest in layer {peak.layer}.")
    yield Finding(
        "Does it use them?",
        answer,
        RULE,
        {f"{cell.corpus}: bits that a push moves, over all layers": cell for cell in means},
        detail=" ".join([*details, LIMITS] if details else []),
        method=METHOD,
        picture=picture_name((measured or means)[0].origins[0]),
    )


def _draw(study: Study, cells: list[Cell], figure: Figure) -> None:
    (axes,) = panels(figure, 3.4)
    axes.axhline(0, color="0.6", lw=0.8)
    draw_curve(axes, [c for c in cells if c.layer is not None], "", colour_of(study, cells))
    axes.set(xlabel="layer pushed", ylabel="effect on the next unit, in bits")
    whole_ticks(axes.xaxis, 12)


def steering_table(result: Scores) -> Frame:
    rows = ({"layer": s.row, **dict(result.estimate(s.row, "effect"))} for s in result.scores)
    table = frame(rows).rename(columns={"value": "effect"})
    return table.assign(weight=result.facts["weight"], sites=int(result.facts["sites"]))


STEERING = View(
    budgets={"steering": budget},
    cells=make_cells,
    tables=(
        Table(
            "steering",
            "Steering",
            "layer",
            "The bits by which a push toward “a word ends here” raises the next unit's loss more "
            "within words than across them. Its size depends on a model's depth, so it ranks none.",
            {"all": Term("all layers", "the mean from layer 1 to the last but one")},
            transposed=True,
        ),
    ),
    pictures=Chart("steering", "Steering", CAPTION, ("steering",), _draw),
    findings=make_findings,
)
