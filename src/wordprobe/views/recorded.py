"""A finished run as its cells and scores give it, which is enough for its tables and figures."""

import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from wordprobe.jobs import Origin
from wordprobe.keys import Params
from wordprobe.report.files import SAMPLE
from wordprobe.report.study import Cell, Study
from wordprobe.scores.intervals import Estimate
from wordprobe.scores.results import StudyScores
from wordprobe.scores.scores import Unit
from wordprobe.storage import Row
from wordprobe.views.leaderboard import NGRAMS
from wordprobe.views.listing import VIEWS
from wordprobe.views.tuning import paper_row

# What 0.2 stored of knockout's excess, which a model that knows no word can earn.
WITHDRAWN = {("knockout", "excess"), ("knockout", "shuffled"), ("leaderboard", "knockout")}
BY_SIZE = ("curve", "curvespread", "match", "series", "along")  # whose rows are sizes or steps


class Recorded(Study):
    def __init__(self, params: Params, scores: StudyScores, rows: Mapping[str, Row]) -> None:
        results = {
            Origin(kind, model=model, corpus=corpus): result
            for kind, by_model in (("probe", scores.probes), ("gaps", scores.gaps))
            for model, by_corpus in by_model.items()
            for corpus, result in by_corpus.items()
        }
        super().__init__(params, list(results), Path(), {})
        self._results, self._scores, self._rows = results, scores, rows

    def label(self, cells: Iterable[Cell], with_feeding: bool = True) -> str:
        rows, said = [self._rows[cell.id] for cell in cells], []
        for name, key in {"Budget": "budget", "Stand-ins": "stand_in"}.items():
            parts = dict.fromkeys(part for row in rows for part in row[key].split("; ") if part)
            said += [f"{name}: {'; '.join(parts)}."] * bool(parts)
        return " ".join(said)

    def cells(self, steps: Mapping[str, int | None]) -> Iterator[Cell]:
        """`steps` has each cell's place on a curve over the layers."""
        for name, row in self._rows.items():
            if (row["table"], row["column"]) not in WITHDRAWN:
                yield self._cell(row, steps[name])

    def _cell(self, row: Row, layer: int | None) -> Cell:
        table, model, corpus = row["table"], row["model"], row["corpus"]
        part, _, key = row["row"].rpartition("/")
        if table == "data" or row["row"] == f"{model}/{corpus}":
            part, key = "", row["row"]
        numbers = {n: float(row[n]) if row[n] else None for n in ("value", "low", "high", "paper")}
        labels = dict.fromkeys(("leaderboard", "pairs"), self.name(key) if model else NGRAMS)
        labels["baseline"] = self.params.task_name(model) if model in self.params.task else ""
        labels["knockout"] = " to ".join(dict.fromkeys(key.split("to")))
        return Cell(
            table=table,
            part=part,
            row=key,
            column=row["column"],
            row_label=labels.get(table, ""),
            column_label=self.name(row["column"]) if table in ("pairs", "between") else "",
            measure=row["measure"],
            unit=Unit(row["unit"]),
            model=model,
            corpus=corpus,
            layer=layer,
            best_layers=tuple(map(int, row["layer"].split())) if layer is None else (),
            head=int(row["head"]) if row["head"] else None,
            size=int(key) if table in BY_SIZE else None,
            paper=numbers.pop("paper"),
            paper_row=paper_row(self, model) if table == "reprobe" else "",
            estimate=Estimate(**numbers),
            covers=row["interval_covers"].removeprefix(SAMPLE),
            origins=(),
            notes=_notes(row["note"]),
            is_chosen=layer in self._best_layers(table, model, corpus),
        )

    def _best_layers(self, table: str, model: str, corpus: str) -> list[int]:
        if table == "ambiguous":
            return [self._scores.gaps[model][corpus].best_layer]
        probes = self._scores.probes.get(model, {})
        return probes[corpus].best_layers if corpus in probes else []


def _notes(joined: str) -> tuple[str, ...]:
    """They were joined by semicolons, which some of those with a mark hold too."""
    marked = [note for view in VIEWS for note in view.marks]
    return tuple(re.findall("|".join([*map(re.escape, marked), "[^; ][^;]*"]), joined))
