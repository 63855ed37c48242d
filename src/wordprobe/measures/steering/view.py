"""Do the model's predictions follow its own sense of where a word ends?"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Literal

from wordprobe.jobs import Origin
from wordprobe.keys import BASE
from wordprobe.report.caveats import (
    LITTLE_WEIGHT,
    MIN_WEIGHT,
    REPEATED,
    SEEN,
    corpus_doubts,
    feeding_doubts,
    is_doubted,
    sample_notes,
)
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
from wordprobe.report.quoting import number
from wordprobe.report.shared import answer_by_corpus, model_and_corpus, on_each, stage_cell
from wordprobe.report.study import Budget, Cell, Study
from wordprobe.scores.scores import Scores, Unit
from wordprobe.storage import Frame, frame

Verdict = Literal["yes", "not shown", "no verdict"]
LEAST_EFFECT = 0.003  # in bits
OF_THE_TEXT = (REPEATED, SEEN)  # the doubts about a corpus that matter here
METHOD = (
    "The same character can end a word or not: 生 ends 学生 (student), and begins 生活 (life). "
    "We find how its hidden state differs between the two cases, on average, and add that "
    "difference to it. This edit is called steering. The model then predicts the next character, "
    "which is hidden from it. If the model relies on word boundaries, a false word end should "
    "raise its loss more than a true one. The effect is that difference, in bits. We compute it "
    "from the loss's gradient, without running the edited model."
)
IN_SHORT = (
    "We estimate what would happen if a character's hidden state were edited to look like the "
    "end of a word, while the model predicts the next, hidden character."
)
RULE = (
    f"Yes if the 95% interval of the mean effect over the layers lies above {LEAST_EFFECT} bits. "
    "It covers the training and the test sentences."
)
LIMITS = (
    "A small transformer that was trained only on bigram statistics fails this test, but one "
    "that was trained on trigram statistics passes it. So the test does not show that a word is "
    "more than local statistics to the model. The effect's size depends on a model's kind and "
    "depth. So read only whether it is above 0, and do not rank models by it."
)
CAPTION = (
    "The change in next-character loss when a hidden state is steered toward “word end”, inside "
    "words minus across their boundaries. Only this difference is tested, and the band is its "
    "95% interval."
)


def steering_doubts(result: Scores, corpus_doubts: Iterable[str] = ()) -> tuple[str, ...]:
    """Why this result can bear no verdict, if it cannot."""
    is_light = not result.refusal and result.facts["weight"] < MIN_WEIGHT
    return (
        *sample_notes(result.refusal, result.different_sentences),
        *([LITTLE_WEIGHT] if is_light else []),
        *(doubt for doubt in corpus_doubts if doubt in OF_THE_TEXT),
        *feeding_doubts(result.tokenization),
    )


def verdict(result: Scores, corpus_doubts: Iterable[str]) -> Verdict:
    """The one verdict, for the terminal, the report and the leaderboard alike."""
    if steering_doubts(result, corpus_doubts):
        return "no verdict"
    return "yes" if (result.estimate("all", "effect").low or 0) > LEAST_EFFECT else "not shown"


def _is_yes(study: Study, cell: Cell) -> bool:
    return (
        verdict(study.result(cell.origins[0], Scores), corpus_doubts(study, cell.corpus)) == "yes"
    )


def make_cells(study: Study) -> Iterator[Cell]:
    for origin, result in study.results("steering", Scores).items():
        blank = replace(
            stage_cell(origin, "steering", model_and_corpus(origin), "all", "steering/all"),
            unit=Unit.CHANGE_PER_UNIT,
            covers="the training and the test sentences",
            notes=study.caveats(origin.model)
            + steering_doubts(result, corpus_doubts(study, origin.corpus)),
            is_headline=True,
        )
        cells = [blank] if result.refusal else []
        for score in result.scores:
            cell = replace(blank, estimate=result.estimate(score.row, "effect"))
            if isinstance(score.row, int):
                cell = replace(cell, column=str(score.row), measure="steering", layer=score.row)
            cells.append(cell)
        yield from cells


def describe_sample(result: Scores) -> str:
    facts = defaultdict(float, result.facts)
    return (
        f"steering from {facts['train']:,.0f} training characters, tested at "
        f"{facts['sites']:,.0f} positions in {sum(result.lengths):,} test characters"
    )


def budget(study: Study, origin: Origin) -> Budget:
    result = study.result(origin, Scores)
    text, sites = (describe_sample(result), int(result.facts.get("sites", 0)))
    return Budget(text, sites, "steered positions", result.tokenization, "test")


def make_findings(study: Study, cells: list[Cell]) -> Iterator[Finding]:
    own = [cell for cell in cells if (cell.table, cell.model) == ("steering", BASE)]
    if not (means := [cell for cell in own if cell.layer is None]):
        return
    measured = [cell for cell in means if cell.estimate.value is not None]
    answer = (
        f"No verdict: {steering_doubts(study.result(means[0].origins[0], Scores))[0]}."
        if not measured
        else answer_by_corpus(
            study,
            measured,
            partial(_is_yes, study),
            yes="Yes.",
            no="Not shown. This test finds no effect, which does not rule out other uses of words.",
            partly="In part: only on {}.",
        )
    )
    sound = [cell for cell in measured if not is_doubted(cell)]
    if sound:
        answer += f" {IN_SHORT}{on_each(study, sound, _size)}"
    if any(_is_yes(study, cell) for cell in sound):
        answer += " But this is a weak test, which even a model that knows only trigrams passes."
    if measured and (
        empty := [study.corpus_name(cell.corpus) for cell in means if cell not in measured]
    ):
        answer += f" Not measured on {', '.join(empty)}."
    details = []
    for mean in (c for c in measured if _is_yes(study, c)):
        curve = (c for c in own if c.corpus == mean.corpus and c.layer is not None)
        peak = max(curve, key=lambda cell: cell.estimate.value or 0)
        details.append(
            f"On {study.corpus_name(mean.corpus)}, the effect is largest in layer {peak.layer}."
        )
    yield Finding(
        "Do word boundaries affect its predictions?",
        answer,
        RULE,
        {
            f"{study.corpus_name(cell.corpus)}: effect of steering in bits, mean over layers": cell
            for cell in means
        },
        detail=" ".join([*details, LIMITS] if details else []),
        method=METHOD,
        picture=picture_name((measured or means)[0].origins[0]),
    )


def _size(mean: Cell) -> str:
    effect = number(mean, " bits", with_interval=True)
    return (
        f"The edit would raise the loss by {effect} more where the word really goes on than where "
        "it ends, averaged over layers."
    )


def _draw(study: Study, cells: list[Cell], figure: Figure) -> None:
    (axes,) = panels(figure, 3.4)
    axes.axhline(0, color="0.6", lw=0.8)
    draw_curve(axes, [c for c in cells if c.layer is not None], "", colour_of(study, cells))
    axes.set(xlabel="layer that is steered", ylabel="effect of steering, in bits")
    whole_ticks(axes.xaxis, 12)


def steering_table(result: Scores) -> Frame:
    rows = ({"layer": s.row, **dict(result.estimate(s.row, "effect"))} for s in result.scores)
    table = frame(rows).rename(columns={"value": "effect"})
    return table.assign(weight=result.facts["weight"], sites=int(result.facts["sites"]))


VIEW = View(
    budget=budget,
    cells=make_cells,
    tables=(
        Table(
            "steering",
            "Steering",
            "layer",
            "The change in next-character loss, in bits, when a hidden state is steered toward "
            "“word end”: inside words minus across their boundaries. Its size depends on a "
            "model's depth, so do not rank models by it.",
            {"all": Term("all layers", "the mean from layer 1 to the last but one")},
            transposed=True,
        ),
    ),
    pictures=Chart("steering", "Steering", CAPTION, ("steering",), _draw),
    findings=make_findings,
)
