"""Which tables and pictures stand in the page's overview, and under which heading the rest fold."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from wordprobe.report.grids import Grid
from wordprobe.study.exhibits import Picture
from wordprobe.study.study import Study

OVERALL = "Across the study"
MOST_OPEN = 2  # with more folds than this, all start closed


@dataclass
class Fold:
    pictures: list[Picture] = field(default_factory=list)
    grids: list[Grid] = field(default_factory=list)


def papers_tables(grids: Iterable[Grid]) -> list[Grid]:
    """Of one that comes in parts, the first."""
    firsts: dict[int, Grid] = {}
    for grid in grids:
        if grid.table.number:
            firsts.setdefault(grid.table.number, grid)
    return list(firsts.values())


def folds(study: Study, grids: Iterable[Grid], pictures: Iterable[Picture]) -> dict[str, Fold]:
    """By title: what is about the whole study, and then by corpus and further model."""

    def title(corpus: str, model: str) -> str:
        if not corpus:
            return OVERALL
        is_further = model in study.params.further_models
        return f"On {corpus}: {study.name(model)}" if is_further else f"On {corpus}"

    found = defaultdict[str, Fold](Fold)
    for picture in pictures:
        found[title(picture.corpus, picture.model)].pictures.append(picture)
    for grid in grids:
        cells = [entry.cell for entry in grid.entries.values()]
        corpus = _only(cell.corpus for cell in cells) if grid.part else ""
        found[title(corpus, _only(cell.model for cell in cells))].grids.append(grid)
    return dict(sorted(found.items()))


def _only(names: Iterable[str]) -> str:
    first, *others = set(names)
    return "" if others else first
