"""The published values of Wang, Cui and Zhang (2020), under our cells' ids."""

import csv
from functools import cache
from pathlib import Path
from statistics import mean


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


def paper_value(cell: str) -> float | None:
    return _published().get(cell)


def paper_delta(model: str, corpora: list[str]) -> float | None:
    """The paper's Δ, recomputed over the corpora that were run."""
    values = _published()
    try:
        return mean(values[f"reprobe/{model}/{c}"] - values[f"reprobe/base/{c}"] for c in corpora)
    except KeyError:
        return None
