"""The report and a comparison, each as one file that opens offline."""

import gzip
import json
from base64 import b64encode
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field, replace
from statistics import mean
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from wordprobe.keys import BASE
from wordprobe.privacy import public_text
from wordprobe.report.exhibits import Finding, Picture, Table, Widget
from wordprobe.report.files import NO_FONT, SAMPLE, escape_markdown, table_as_csv
from wordprobe.report.grids import Grid, Typesetter, subject_name
from wordprobe.report.latex import as_latex
from wordprobe.report.quoting import as_html, as_plain
from wordprobe.report.study import Cell, CellIndex, Difference, Study
from wordprobe.scores.scores import MEAN_BITS, UNIT_NAMES, Unit

OVERALL = "Across the study"
CHANGES_IN_F1 = ("delta", "shift", "joint", "between", "unseen", "along", "behind", "margin")
MOST_OPERANDS = 4  # that are listed on each side of a difference


@dataclass(frozen=True)
class Page:
    index: CellIndex
    typesetter: Typesetter
    code: str  # which commits made the numbers
    findings: list[Finding]
    grids: list[Grid]
    pictures: list[Picture]
    widgets: list[Widget]
    notes: list[str]
    origins: dict[str, Any]  # where each cell came from
    warning: str = ""  # to be seen before all else
    tables_at: str = "tables/"  # where the files are, from the page's own folder
    figures_at: str = "figures/"

    def moved_above(self, folder: str) -> "Page":
        """The same page, for a place from which its own folder is `folder`."""
        places = (f"{folder}/{place}" for place in (self.tables_at, self.figures_at))
        return replace(self, tables_at=next(places), figures_at=next(places))

    @property
    def main_pictures(self) -> list[Picture]:
        """Those of the answers, and the paper's."""
        named = {finding.picture for finding in self.findings}
        numbered = {picture.name for picture in papers_figures(self.pictures)}
        return [picture for picture in self.pictures if picture.name in named | numbered]

    @property
    def main_grids(self) -> list[Grid]:
        named = {finding.table for finding in self.findings}
        numbered = {grid.slug for grid in papers_tables(self.grids)}
        return [grid for grid in self.grids if grid.slug in named | numbered]


def main_results(page: Page) -> str:
    """As Markdown: the answers, and which few of the files show them."""
    return template("results.md").render(page=page, model=page.index.study.name(BASE))


def render_page(page: Page) -> str:
    index, typesetter = page.index, page.typesetter
    study, numbered = index.study, papers_tables(page.grids)
    featured = {picture.name for picture in page.main_pictures} | {w.picture for w in page.widgets}
    placed = {grid.slug for grid in page.main_grids}
    rest = folds(
        study,
        (grid for grid in page.grids if grid.slug not in placed),
        (picture for picture in page.pictures if picture.name not in featured),
    )
    return _render(
        "report.html",
        {
            "files": _files(page.grids, page.pictures, page.tables_at, page.figures_at),
            "cells": Explainer(index, typesetter).explain(page.grids),
            "origins": page.origins,
        },
        page.pictures,
        page=page,
        model=study.name(BASE),
        source=public_text(study.params.model.name),
        label=study.label,
        corpora={
            study.corpus_name(name): study.params.corpus[name].stand_in
            for name in study.params.corpora
        },
        in_full=study.in_full(),
        typesetter=typesetter,
        grids={grid.slug: grid for grid in page.grids},
        numbered=numbered,
        numbered_figures=papers_figures(page.pictures),
        folds=rest,
        is_tracked=any("link" in run for run in page.origins["runs"].values()),
    )


def render_exhibits(
    subject: str, about: str, warnings: list[str], grids: list[Grid], pictures: list[Picture]
) -> str:
    """Tables and figures alone, as for a comparison."""
    data, header = {"files": _files(grids, pictures, "", "")}, {"subject": subject, "about": about}
    return _render("exhibits.html", data, pictures, **header, warnings=warnings, grids=grids)


def _files(
    grids: list[Grid], pictures: list[Picture], tables: str, figures: str
) -> dict[str, dict[str, str]]:
    """What the page can save, by name: its `text` or `bytes`, and its `path` beside the page."""
    files = {}
    for grid in grids:
        files[f"{grid.slug}.csv"] = {"text": table_as_csv(grid)}
        files[f"{grid.slug}.tex"] = {"text": as_latex([grid]), "path": f"{tables}{grid.slug}.tex"}
    for picture in pictures:
        svg, pdf = f"{picture.name}.svg", f"{picture.name}.pdf"
        files[svg] = {"text": picture.svg, "path": figures + svg}
        if picture.pdf:
            files[pdf] = {"bytes": b64encode(picture.pdf).decode(), "path": figures + pdf}
    return files


def _render(name: str, data: dict[str, Any], pictures: list[Picture], **values: Any) -> str:
    """`data` is for the page's scripts. It repeats itself a lot, and so is compressed."""
    pointing = {picture.name: asdict(picture.pointing) for picture in pictures}
    packed = gzip.compress(json.dumps(data | {"pointing": pointing}).encode(), mtime=0)
    return template(name).render(
        data=b64encode(packed).decode(),
        pictures={picture.name: picture for picture in pictures},
        **values,
    )


def template(name: str) -> Template:
    templates = Environment(
        loader=PackageLoader("wordprobe.report"),
        autoescape=name != "results.md",
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals["no_font"] = NO_FONT
    templates.filters |= {"linked": as_html, "plain": as_plain, "markdown": escape_markdown}
    return templates.get_template(name)


@dataclass
class Fold:
    pictures: list[Picture] = field(default_factory=list)
    grids: list[Grid] = field(default_factory=list)


def papers_figures(pictures: Iterable[Picture]) -> list[Picture]:
    """By their numbers. Of one that is drawn for each corpus, the first."""
    firsts = {picture.number: picture for picture in reversed(list(pictures)) if picture.number}
    return [firsts[number] for number in sorted(firsts)]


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
        return (
            f"On {study.corpus_name(corpus)}: {study.name(model)}"
            if is_further
            else f"On {study.corpus_name(corpus)}"
        )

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


def with_unit(value: str, cell: Cell) -> str:
    if cell.column == "rank":
        return f"rank {value}"
    is_f1 = cell.unit == Unit.CHANGE and cell.measure.startswith(CHANGES_IN_F1)
    return f"{value} {'F1 points' if is_f1 else UNIT_NAMES.get(cell.unit, cell.unit)}".strip()


class Explainer:
    def __init__(self, index: CellIndex, typesetter: Typesetter) -> None:
        self._index, self._typesetter = index, typesetter

    def explain(self, grids: list[Grid]) -> dict[str, dict[str, Any]]:
        """By the cells' ids."""
        return {
            entry.cell.id: self._explain(entry.cell, grid)
            for grid in grids
            for entry in grid.entries.values()
            if entry.cell.table == grid.table.name
        }

    def _explain(self, cell: Cell, grid: Grid) -> dict[str, Any]:
        entry, study = self._typesetter.entry(cell), self._index.study
        is_made_from_base = cell.model not in ("", BASE) and not cell.row_label
        return {
            "title": self._title(cell, grid.table),
            "value": with_unit(entry.value, cell) if entry.value else "Empty",
            "where": entry.where,
            "meaning": " ".join(self._meaning(cell, grid.table)),
            "interval": entry.interval and f"{entry.interval}. It covers {cell.covers or SAMPLE}.",
            "paper": entry.paper,
            **self._arithmetic(cell, grid.table),
            "notes": cell.notes,
            "model": study.name(cell.model) if is_made_from_base else "",
            **study.data_behind(cell),
            "head": [cell.layers[0], cell.head] if cell.head and cell.model == BASE else None,
            "table": grid.slug,
        }

    def _meaning(self, cell: Cell, table: Table) -> Iterator[str]:
        yield table.caption
        for heading in self._typesetter.headings(cell):
            if heading.meaning:
                yield f"“{heading.name}”: {heading.meaning}."
        if table.remarks:
            yield from table.remarks(self._index.study, [cell])

    def _arithmetic(self, cell: Cell, table: Table) -> dict[str, Any]:
        derivation = None
        if table.derivation and cell.origins and cell.estimate.value is not None:
            derivation = table.derivation(self._index, cell)
        if not isinstance(derivation, Difference):
            return {"arithmetic": derivation, "operands": []}
        sides = (
            side for side in (derivation.first, derivation.second) if len(side) <= MOST_OPERANDS
        )
        operands = [operand.id for side in sides for operand in side]
        return {"arithmetic": _subtraction(derivation, cell), "operands": operands}

    def _title(self, cell: Cell, table: Table) -> str:
        headings = self._typesetter.headings(cell)
        row, column = headings[:: -1 if table.transposed else 1]
        is_number = row.key.lstrip("-")[:1].isdigit()
        part = subject_name(self._index.study, cell, cell.part) or cell.part
        names = [part, f"{table.corner} {row.name}" if is_number else row.name, column.name]
        return f"{table.title}: {', '.join(filter(None, names))}"


def _subtraction(difference: Difference, cell: Cell) -> str:
    """With a digit more than the table has, so that the rounding of the operands does not show."""
    decimals = 4 if cell.unit in MEAN_BITS else 3
    sides, terms = (difference.first, difference.second), []
    for side in sides:
        value = f"{mean(operand.estimate.value or 0 for operand in side):.{decimals}f}"
        terms.append(value if len(side) == 1 else f"{value} (the mean of {len(side)} scores)")
    return f"{' − '.join(terms)} = {cell.estimate.value:+.{decimals}f}"
