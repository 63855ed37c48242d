"""The curve of each series over its steps, and Table 4's rows for models tuned elsewhere."""

from collections.abc import Iterator
from dataclasses import replace

from wordprobe.analyses.further.keys import further_models, series
from wordprobe.analyses.gaps.cells import unit_of
from wordprobe.analyses.gaps.results import GapResult
from wordprobe.analyses.inputs.doubts import with_doubts
from wordprobe.analyses.probe.cells import best_f1_cell, probes_of
from wordprobe.analyses.probe.changes import Change
from wordprobe.analyses.tuning.keys import TuningKeys
from wordprobe.errors import WordprobeError
from wordprobe.scores.intervals import Estimate
from wordprobe.study.cells import Cell, Origin
from wordprobe.study.study import Study

TUNED_ELSEWHERE = "tuned elsewhere, so perhaps on the test sentences"
OTHER_TOKENS = "fed other tokens than the base model, which alone can change F1"
UNLIKE_FIRST = "it has other tokens or another depth than the first step, so is another model"
ON_CURVE = ("bits_with_ngrams", "bits_beyond_ngrams", "f1_with_ngrams", "f1")


def make_cells(study: Study) -> Iterator[Cell]:
    yield from with_doubts(study, _series_cells(study))
    for name, model in further_models(study.params).items():
        if model.tuned_from_base:
            yield from with_doubts(study, _tuned_cells(study, name))


def caveats(study: Study, model: str) -> Iterator[str]:
    if further_models(study.params)[model].tuned_from_base:
        yield TUNED_ELSEWHERE


def _series_cells(study: Study) -> Iterator[Cell]:
    for name, steps in series(study.params).items():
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
        yield Cell(
            table="series",
            part=f"{name}/{origin.corpus}",
            row=str(step),
            column=measure,
            measure=f"series/{measure}",
            unit=unit_of(measure),
            model=origin.model,
            corpus=origin.corpus,
            best_layers=(result.best_layer,),
            size=step,
            estimate=Estimate.of(measures[measure]),
            origins=tuple(dict.fromkeys([origin, first])),
            notes=study.caveats(origin.model) + (() if is_alike else (UNLIKE_FIRST,)),
        )


def _tuned_cells(study: Study, model: str) -> Iterator[Cell]:
    # The same corpora as for the tasks, or the rows' deltas could not be compared.
    corpora = study.params.part(TuningKeys).reprobe or study.params.corpora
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
