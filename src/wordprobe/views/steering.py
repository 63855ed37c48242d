"""Do the model's predictions follow its own sense of where a word ends?"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from wordprobe.jobs import Origin
from wordprobe.keys import BASE
from wordprobe.report.doubts import MANY_UNKNOWN, REPEATED, SEEN, is_doubted, with_doubts
from wordprobe.report.exhibits import Finding, Picture, Table, Term, View
from wordprobe.report.figures import Drawing, draw_curve, pen_of, picture_name, whole_ticks
from wordprobe.report.study import Budget, Cell, Study
from wordprobe.scores.intervals import Estimate
from wordprobe.scores.scores import Scores, Unit
from wordprobe.views.shared import LEAST_EFFECT, answer_by_corpus, is_steered, steering_doubts

if TYPE_CHECKING:
    import pandas
    from matplotlib.figure import Figure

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
        blank = Cell(
            table="steering",
            row=f"{origin.model}/{origin.corpus}",
            column="all",
            measure="steering/all",
            unit=Unit.CHANGE_PER_UNIT,
            model=origin.model,
            corpus=origin.corpus,
            estimate=Estimate(value=None),
            covers="the training and the test sentences",
            origins=(origin,),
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


def make_pictures(study: Study, cells: list[Cell]) -> Iterator[Picture]:
    for origin in study.origins("steering"):
        if curve := [c for c in cells if c.origins == (origin,) and c.layer is not None]:
            footnote = study.label([origin]) + "".join(f" Note: {n}." for n in curve[0].notes)
            yield Drawing(partial(_draw, curve, pen_of(study, origin.model)[1]), footnote).of_stage(
                study, origin, "Steering", CAPTION
            )


def _draw(curve: list[Cell], colour: str, figure: "Figure") -> None:
    figure.set_size_inches(10, 3.4)
    axes = figure.subplots(gridspec_kw={"left": 0.08, "right": 0.98, "top": 0.95})
    axes.axhline(0, color="0.6", lw=0.8)
    draw_curve(axes, {cell.layers[0]: cell.estimate for cell in curve}, "", colour)
    axes.set(xlabel="layer pushed", ylabel="effect on the next unit, in bits")
    whole_ticks(axes.xaxis, 12)


def steering_table(result: Scores) -> "pandas.DataFrame":
    import pandas

    rows = ({"layer": s.row, **dict(result.estimate(s.row, "effect"))} for s in result.scores)
    table = pandas.DataFrame(rows).rename(columns={"value": "effect"})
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
    pictures=make_pictures,
    findings=make_findings,
)
