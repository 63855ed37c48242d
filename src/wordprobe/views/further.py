"""Further models: which they are, and the shift of those that were tuned elsewhere."""

from collections.abc import Iterator
from dataclasses import replace

from wordprobe.errors import WordprobeError
from wordprobe.keys import BASE
from wordprobe.models.settings import Snapshot
from wordprobe.report.caveats import with_doubts
from wordprobe.report.exhibits import View
from wordprobe.report.shared import best_f1_cell, probes_of
from wordprobe.report.shift import Change
from wordprobe.report.study import TUNED_ELSEWHERE, Cell, Study

OTHER_TOKENS = "given other tokens than the base model, which alone can change F1"


def make_cells(study: Study) -> Iterator[Cell]:
    for name, model in study.params.further_models.items():
        if model.tuned_from_base:
            yield from with_doubts(study, _tuned_cells(study, name))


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


def _notes(study: Study) -> Iterator[str]:
    for origin, snapshot in study.results("snapshot", Snapshot).items():
        if origin.model != BASE:
            revision = f", revision {snapshot.revision}" if snapshot.revision else ""
            yield f"{study.name(origin.model)} is {snapshot.name}{revision}."


FURTHER = View(
    cells=make_cells,
    marks={TUNED_ELSEWHERE: "§", OTHER_TOKENS: "¶"},
    notes=_notes,
)
