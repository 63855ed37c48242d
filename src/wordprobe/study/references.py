"""The published values of Wang, Cui and Zhang (2020), under our cells' ids."""

import csv
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path

from wordprobe.models.settings import Snapshot
from wordprobe.study.cells import Cell
from wordprobe.study.study import Study


def is_papers_model(study: Study) -> bool:
    return any(snapshot.is_papers for snapshot in study.results("snapshot", Snapshot).values())


def paper_value(study: Study, cell_id: str) -> float | None:
    """None for any model but the paper's, whose values say nothing of another."""
    return _published().get(cell_id) if is_papers_model(study) else None


def beside_the_paper(study: Study, cells: Iterable[Cell]) -> Iterator[Cell]:
    return (replace(cell, paper=paper_value(study, cell.id)) for cell in cells)


@cache
def _published() -> dict[str, float]:
    def rows(number: int) -> list[dict[str, str]]:
        path = Path(__file__).with_name("paper") / f"table{number}.csv"
        return list(csv.DictReader(path.read_text().splitlines()))

    values = {f"attention/{r['corpus']}/{r['layer']}/{r['pattern']}": r["percent"] for r in rows(1)}
    for count in ("sentences", "words", "characters"):
        values |= {f"data/{r['corpus']}/{r['split']}/{count}": r[count] for r in rows(2)}
    values |= {f"probe/{r['corpus']}/{r['layer']}": r["f1"] for r in rows(3)}
    values |= {f"reprobe/{r['model']}/{r['corpus']}": r["f1"] for r in rows(4)}
    return {cell: float(value) for cell, value in values.items()}
