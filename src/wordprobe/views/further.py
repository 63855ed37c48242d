"""Further models along a training, and those that were tuned elsewhere."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from wordprobe.errors import WordprobeError
from wordprobe.jobs import Origin
from wordprobe.keys import BASE
from wordprobe.models.settings import Snapshot
from wordprobe.report.caveats import with_doubts
from wordprobe.report.exhibits import Picture, Table, View
from wordprobe.report.figures import Drawing, Figure, draw_curve, footnote, panels, whole_ticks
from wordprobe.report.shared import MEASURE_TERMS, best_f1_cell, probes_of, stage_cell, unit_of
from wordprobe.report.shift import Change
from wordprobe.report.study import TUNED_ELSEWHERE, Cell, Study, grouped, in_column
from wordprobe.scores.intervals import Estimate
from wordprobe.scores.results import GapResult

OTHER_TOKENS = "fed other tokens than the base model, which alone can change F1"
UNLIKE_FIRST = "it has other tokens or another depth than the first step, so is another model"
ON_CURVE = ("bits_with_ngrams", "bits_beyond_ngrams", "f1_with_ngrams", "f1")
PANELS = {"bits_beyond_ngrams": "bits saved beyond n-grams", "f1": "word F1 of the gap probe"}
CAPTION = "Each step is read at its own best layer on dev. Bands are 95% intervals."
WIDE_RANGE = 100  # steps that span more than this factor get a logarithmic axis


def make_cells(study: Study) -> Iterator[Cell]:
    yield from with_doubts(study, _series_cells(study))
    for name, model in study.params.further_models.items():
        if model.tuned_from_base:
            yield from with_doubts(study, _tuned_cells(study, name))


def _series_cells(study: Study) -> Iterator[Cell]:
    for name, steps in study.params.series().items():
        for corpus in study.params.corpora:
            origins = {step: Origin("gaps", model=m, corpus=corpus) for step, m in steps.items()}
            first = origins[min(origins)]
            for step, origin in origins.items():
                if study.has(origin) and study.has(first):
                    yield from _step_cells(study, name, step, origin, first)


def _step_cells(
    study: Study, name: str, step: int, origin: Origin, first: Origin
) -> Iterator[Cell]:
    result, start = (study.result(stage, GapResult) for stage in (origin, first))
    is_alike = (result.depth, result.tokenization) == (start.depth, start.tokenization)
    measures = result.measures(result.full, result.best_layer)
    for measure in ON_CURVE:
        estimate = Estimate.of(measures[measure])
        yield replace(
            stage_cell(origin, "series", str(step), measure, f"series/{measure}", estimate),
            part=f"{name}/{origin.corpus}",
            unit=unit_of(measure),
            best_layers=(result.best_layer,),
            size=step,
            origins=tuple(dict.fromkeys([origin, first])),
            notes=study.caveats(origin.model) + (() if is_alike else (UNLIKE_FIRST,)),
        )


def _tuned_cells(study: Study, model: str) -> Iterator[Cell]:
    # The same corpora as for the tasks, or the rows' deltas could not be compared.
    corpora = study.params.reprobe or study.params.corpora
    label = study.params.display_name(model)
    for origin in probes_of(study, model):
        if origin.corpus in corpora:
            cell = best_f1_cell(study, origin, "reprobe", model, origin.corpus)
            yield replace(cell, is_headline=True, row_label=label)
    change = Change(study, model, corpora=corpora)
    for pair in change.pairs.values():
        require_same_depth(model, pair.model.depth, pair.reference.depth)
    is_fed_alike = all(
        p.model.tokenization == p.reference.tokenization for p in change.pairs.values()
    )
    for cell in (*change.delta_cells("reprobe", model), *change.shift_cells(model)):
        notes = cell.notes if is_fed_alike else (*cell.notes, OTHER_TOKENS)
        yield replace(cell, notes=notes, row_label=label)


def require_same_depth(model: str, depth: int, base_depth: int) -> None:
    if depth != base_depth:
        raise WordprobeError(
            f"params.yaml: further_models.{model}.tuned_from_base: it has {depth} layers, "
            f"and the base model {base_depth}. Take that key out; nothing is computed again."
        )


def make_pictures(study: Study, cells: list[Cell]) -> Iterator[Picture]:
    for part, shown in grouped((c for c in cells if c.table == "series"), lambda c: c.part).items():
        drawing = Drawing(partial(_draw, shown), footnote(study, shown))
        name, title = f"series_{part.replace('/', '-')}", f"Over the steps: {part}"
        yield drawing.as_picture(name, title, CAPTION, corpus=shown[0].corpus)


def _draw(cells: list[Cell], figure: Figure) -> None:
    for axes, (column, label) in zip(panels(figure, 3.6, 2), PANELS.items(), strict=True):
        curve = in_column(cells, "series", column)
        steps = [cell.size or 0 for cell in curve]
        draw_curve(axes, curve, "", "0.35")
        axes.set(xlabel="step", ylabel=label)
        first = min(filter(None, steps), default=1)
        if steps[-1] > WIDE_RANGE * first:
            axes.set_xscale("symlog", linthresh=first)
            axes.set_xlim(left=steps[0])
        else:
            whole_ticks(axes.xaxis, 7)


def _notes(study: Study) -> Iterator[str]:
    for origin, snapshot in study.results("snapshot", Snapshot).items():
        if origin.model != BASE:
            revision = f", revision {snapshot.revision}" if snapshot.revision else ""
            yield f"{study.name(origin.model)} is {snapshot.name}{revision}."


FURTHER = View(
    cells=make_cells,
    tables=(
        Table(
            "series",
            "Over the steps",
            "step",
            "The gap probe, at the layer that is best on dev for each step.",
            MEASURE_TERMS,
        ),
    ),
    marks={TUNED_ELSEWHERE: "§", OTHER_TOKENS: "¶", UNLIKE_FIRST: "¶"},
    pictures=make_pictures,
    notes=_notes,
)
