"""A finished run as its cells and scores give it, which is enough for its tables and figures."""

from collections.abc import Iterable, Mapping
from dataclasses import MISSING, fields
from pathlib import Path
from typing import Any

from wordprobe.jobs import Origin
from wordprobe.keys import Params
from wordprobe.report.exhibits import Finding
from wordprobe.report.study import SIZES, SUBSTITUTES, Cell, Study
from wordprobe.scores.intervals import Estimate
from wordprobe.scores.results import StudyScores
from wordprobe.scores.scores import Unit
from wordprobe.storage import Row
from wordprobe.views.listing import make_study

# What a table needs of a cell, besides its row of cells.csv.
DETAILS = (
    *("part", "row_label", "column_label", "layer", "best_layers", "size"),
    *("covers", "notes", "paper_row", "is_chosen"),
)


class Recorded(Study):
    rows: Mapping[str, Row]

    @classmethod
    def of(cls, params: Params, scores: StudyScores, rows: Mapping[str, Row]) -> "Recorded":
        results = {
            Origin(kind, model=model, corpus=corpus): result
            for kind, by_model in (("probe", scores.probes), ("gaps", scores.gaps))
            for model, by_corpus in by_model.items()
            for corpus, result in by_corpus.items()
        }
        study = make_study(params, list(results), Path(), kind=cls)
        study.loaded, study.rows = results, rows
        return study

    def label(self, cells: Iterable[Cell], with_feeding: bool = True) -> str:
        found = _data_of([self.rows[cell.id] for cell in cells])
        return " ".join(f"{name}: {'; '.join(parts)}." for name, parts in found.items() if parts)

    def in_full(self) -> dict[str, list[str]]:
        return _data_of(list(self.rows.values()))

    def data_behind(self, cell: Cell) -> dict[str, str]:
        return {key: self.rows[cell.id][key] for key in ("budget", "stand_in")}


def _data_of(rows: list[Row]) -> dict[str, list[str]]:
    return {
        name: list(dict.fromkeys(part for row in rows for part in row[key].split("; ") if part))
        for name, key in {SIZES: "budget", SUBSTITUTES: "stand_in"}.items()
    }


def as_recorded(finding: Finding) -> dict[str, Any]:
    return vars(finding) | {"evidence": {name: c.id for name, c in finding.evidence.items()}}


def recorded_finding(content: Mapping[str, Any], cells: Mapping[str, Cell]) -> Finding:
    evidence = {name: cells[cell] for name, cell in content["evidence"].items()}
    return Finding(**{**content, "evidence": evidence, "caveats": tuple(content["caveats"])})


def details_of(cell: Cell) -> dict[str, Any]:
    """Those of its `DETAILS` that are not the default, to be kept in the lineage."""
    defaults = {f.name: f.default for f in fields(Cell) if f.default is not MISSING}
    return {name: value for name in DETAILS if (value := getattr(cell, name)) != defaults[name]}


def recorded_cell(row: Row, details: Mapping[str, Any]) -> Cell:
    numbers = {n: float(row[n]) if row[n] else None for n in ("value", "low", "high", "paper")}
    typed: dict[str, Any] = {
        name: tuple(v) if isinstance(v, list) else v for name, v in details.items()
    }
    part = details.get("part")
    return Cell(
        table=row["table"],
        row=row["row"].removeprefix(f"{part}/") if part else row["row"],
        column=row["column"],
        measure=row["measure"],
        unit=Unit(row["unit"]),
        model=row["model"],
        corpus=row["corpus"],
        head=int(row["head"]) if row["head"] else None,
        paper=numbers.pop("paper"),
        estimate=Estimate(**numbers),
        origins=(),
        **typed,
    )
