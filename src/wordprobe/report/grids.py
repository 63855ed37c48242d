"""Cells, laid out as the tables that the terminal, the page, Markdown and LaTeX all show."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from wordprobe.keys import BASE
from wordprobe.report.exhibits import Placed, Table, Term, View
from wordprobe.report.study import NO_CHANGE, NOT_MEASURED, Cell, Study, grouped
from wordprobe.scores.scores import CHANGES, MEAN_BITS, Unit

WHOLE_NUMBERS = (Unit.COUNT, Unit.BITS)
MOST_COLUMNS = 10  # that fit across a printed page
Place = tuple[str, str]
INTERVALS = "Square brackets: 95% intervals."
PAPER = "Round brackets: Wang, Cui and Zhang (2020)."


@dataclass(frozen=True)
class Entry:
    cell: Cell
    value: str
    where: str  # the head or the layer at which it was found, or else what it is
    interval: str
    paper: str
    marks: str
    is_bold: bool = False


@dataclass(frozen=True)
class Heading:
    """Of a row or a column."""

    key: str  # as in the cells' ids
    name: str
    meaning: str = ""

    @property
    def is_renamed(self) -> bool:
        """Whether a reader could not guess the key from the name."""
        return self.key.lower() not in self.name.lower()


def entry_of(cell: Cell, table: Table, marks: str) -> Entry:
    sign = "+" if cell.unit in CHANGES else ""
    decimals = 3 if cell.unit in MEAN_BITS else table.decimals
    style = ",.0f" if cell.unit in WHOLE_NUMBERS else f"{sign}.{decimals}f"
    value, low, high, paper = (
        "" if number is None else format(number, style)
        for number in (cell.estimate.value, cell.estimate.low, cell.estimate.high, cell.paper)
    )
    if value and cell.unit == Unit.VERDICT:
        value = "Yes" if cell.estimate.value else "Not shown"
    elif cell.unit == Unit.VERDICT and cell.notes:
        value = "Not run" if any(NOT_MEASURED in note for note in cell.notes) else "No verdict"
    where = ""
    if cell.head:
        where = f"head {cell.layers[0]}-{cell.head}"
    elif cell.best_layers and table.shows_layer:
        where = f"layer {', '.join(map(str, cell.best_layers))}"
    if paper and cell.paper_row:
        paper += f", tuned on {cell.paper_row}"
    return Entry(
        cell,
        value,
        where,
        low and f"{low} to {high}",
        paper,
        marks,
        cell.is_chosen and table.marks_chosen,
    )


def row_heading(study: Study | None, table: Table, cell: Cell) -> Heading:
    if name := cell.row_label or subject_name(study, cell, cell.row):
        return Heading(cell.row, name)
    return term_heading(table, cell.row)


def column_heading(study: Study | None, table: Table, cell: Cell) -> Heading:
    if cell.column_label:
        view = study.views.get(cell.column) if study else None
        meaning = view.column.term.meaning if view and view.column else ""
        return Heading(cell.column, cell.column_label, meaning)
    if study and cell.column == cell.corpus:
        return Heading(cell.column, study.corpus_name(cell.corpus))
    return term_heading(table, cell.column)


def term_heading(table: Table, key: str) -> Heading:
    return Heading(key, *table.terms.get(key, Term(key)))


def subject_name(study: Study | None, cell: Cell, key: str) -> str:
    """The words for a row or a part that stands for the cell's model, its corpus, or both."""
    model = study.name(cell.model) if study and cell.model else cell.model
    corpus = study.corpus_name(cell.corpus) if study else cell.corpus
    both = f"{cell.model}/{cell.corpus}"
    return {cell.corpus: corpus, cell.model: model, both: f"{model}, {corpus}"}.get(key, "")


@dataclass(frozen=True)
class Grid:
    table: Table
    part: str
    name: str  # the title without its number, which LaTeX gives itself
    key: str  # to the bold type and the marks
    details: str  # on the method, and on what the intervals cover
    label: str  # the budgets and stand-ins
    rows: list[Heading]
    columns: list[Heading]
    entries: dict[Place, Entry]

    @property
    def title(self) -> str:
        return f"Table {self.table.number}. {self.name}" if self.table.number else self.name

    @property
    def slug(self) -> str:
        """For a file's name, and LaTeX's label. No id has a hyphen."""
        return "_".join(filter(None, [self.table.name, self.part.replace("/", "-")]))

    @property
    def cells(self) -> list[Cell]:
        return [entry.cell for entry in self.entries.values()]

    @property
    def has_paper(self) -> bool:
        return any(entry.paper for entry in self.entries.values())

    @property
    def has_intervals(self) -> bool:
        return any(entry.interval for entry in self.entries.values())

    @property
    def explained(self) -> list[Heading]:
        return [heading for heading in (*self.columns, *self.rows) if heading.meaning]

    @property
    def renamed(self) -> list[Heading]:
        return [heading for heading in (*self.columns, *self.rows) if heading.is_renamed]

    def line(self, row: Heading) -> list[Entry | None]:
        return [self.entries.get((row.key, column.key)) for column in self.columns]

    def pieces(
        self, most_rows: int | None = None, most_columns: int = MOST_COLUMNS
    ) -> Iterator["Grid"]:
        """The grid in parts that each fit a page."""
        for columns in _even_parts(self.columns, most_columns):
            filled = [r for r in self.rows if any((r.key, c.key) in self.entries for c in columns)]
            for rows in _even_parts(filled, most_rows or len(filled)):
                yield replace(self, rows=rows, columns=columns)


class Typesetter:
    """Puts cells into words and grids, as the views' tables say.

    Without a study, as for cells that compare several, a caption has only what the cells say.
    """

    def __init__(self, study: Study | None, views: Sequence[View]) -> None:
        self._study = study
        self.tables = {table.name: table for view in views for table in view.tables}
        if study:
            self.tables |= {t.name: t for view in views for t in view.more_tables(study)}
        self._marks = {n: mark for view in views for n, mark in view.marks.items()}
        self._marks[NO_CHANGE] = "≈"

    def grids(self, cells: list[Cell]) -> list[Grid]:
        """The paper's tables first, by their numbers."""
        by_table, grids = grouped(cells, lambda cell: cell.table), []
        # A record is drawn without running the code of a user's measure, which has its tables.
        self.tables |= {n: Table(n, n, "row", "") for n in by_table if n not in self.tables}
        for table in sorted(self.tables.values(), key=lambda t: (not t.number, t.number)):
            for own in grouped(by_table.get(table.name, []), lambda cell: cell.part).values():
                borrowed = (
                    table.borrows(self._study, cells) if table.borrows and self._study else {}
                )
                grids.append(self._grid(table, own, borrowed))
        return grids

    def entry(self, cell: Cell) -> Entry:
        marks = "".join(dict.fromkeys(self._marks.get(note, "") for note in cell.notes))
        return entry_of(cell, self.tables[cell.table], marks)

    def headings(self, cell: Cell) -> tuple[Heading, Heading]:
        table = self.tables[cell.table]
        return row_heading(self._study, table, cell), column_heading(self._study, table, cell)

    def notes(self, cells: Iterable[Cell]) -> list[str]:
        """Each once. One that has no mark, and is not about all the models, names its own."""
        models, whose = set(), defaultdict[str, dict[str, None]](dict)
        for cell in cells:
            models.add(name := self._model_name(cell))
            for note in cell.notes:
                whose[note][name] = None
        openings = {
            note: "Note:" if "" in names or models <= {"", *names} else f"{', '.join(names)}:"
            for note, names in whose.items()
        }
        return [f"{self._marks.get(note, opening)} {note}." for note, opening in openings.items()]

    def _model_name(self, cell: Cell) -> str:
        if self._study and cell.model:
            return self._study.name(cell.model)
        return cell.row_label if cell.model else ""

    def _grid(self, table: Table, own: list[Cell], borrowed: Placed) -> Grid:
        if table.of_base_alone and all(cell.model == BASE for cell in own):
            title, caption = table.of_base_alone
            table = replace(table, title=title, caption=caption, number=None)
        rows, columns, entries = dict[str, Heading](), dict[str, Heading](), {}
        for cell in own:
            row, column = self.headings(cell)[:: -1 if table.transposed else 1]
            rows.setdefault(row.key, row)
            columns.setdefault(column.key, column)
            entries[row.key, column.key] = self.entry(cell)
        for (row_key, column_key), cell in borrowed.items():
            row, measure = self.headings(cell)
            rows.setdefault(row_key, row)
            columns.setdefault(column_key, term_heading(table, column_key))
            # Such a column may mix measures, so each cell names its own.
            entries[row_key, column_key] = replace(self.entry(cell), where=measure.name)
        part, cells = own[0].part, [*own, *borrowed.values()]
        subject = subject_name(self._study, own[0], part) or part
        remarks = table.remarks(self._study, cells) if self._study and table.remarks else ()
        return Grid(
            table=table,
            part=part,
            name=f"{table.title}: {subject}" if part else table.title,
            key=" ".join(self._key(table, cells)),
            details=" ".join([*remarks, *self._coverage(cells)]),
            label=self._study.label(cells) if self._study else "",
            rows=list(rows.values()),
            columns=list(columns.values()),
            entries=entries | (_highest(entries) if table.marks_highest else {}),
        )

    def _key(self, table: Table, cells: list[Cell]) -> Iterator[str]:
        if table.marks_chosen:
            yield "Bold: the layer that is best on dev."
        if table.marks_highest:
            yield "Bold: the highest of each column."
        yield from self.notes(cells)

    def _coverage(self, cells: list[Cell]) -> Iterator[str]:
        """What the intervals cover, by columns if whole columns agree, and otherwise by rows."""
        ranged = [cell for cell in cells if cell.estimate.low is not None]
        for covers in dict.fromkeys(cell.covers for cell in ranged if cell.covers):
            these = [self.headings(cell) for cell in ranged if cell.covers == covers]
            others = [self.headings(cell) for cell in ranged if cell.covers != covers]
            rows, columns = (dict.fromkeys(headings) for headings in zip(*these, strict=True))
            if not any(column in columns for _, column in others):
                names = [f"“{column.name}”" for column in columns]
            elif not any(row in rows for row, _ in others):
                names = [f"“{row.name}”" for row in rows]
            else:
                names = [f"“{column.name}” for “{row.name}”" for row, column in these]
            yield f"Intervals{' of ' + ', '.join(names) if others else ''} cover {covers}."


def _highest(entries: dict[Place, Entry]) -> dict[Place, Entry]:
    """The highest entries of each column, marked. Those that are shown alike are all marked."""
    by_column = defaultdict(list)
    for (_, column), entry in entries.items():
        if entry.value:
            by_column[column].append(entry)
    tops = {c: max(e, key=lambda e: e.cell.estimate.value or 0) for c, e in by_column.items()}
    return {
        place: replace(entry, is_bold=True)
        for place, entry in entries.items()
        if entry.value and entry.value == tops[place[1]].value
    }


def _even_parts(headings: list[Heading], most: int) -> list[list[Heading]]:
    count = -(-len(headings) // most)
    size = -(-len(headings) // count)
    return [headings[start : start + size] for start in range(0, len(headings), size)]


def footnote(grid: Grid) -> str:
    """What must stand under the table wherever it goes."""
    brackets = [INTERVALS if grid.has_intervals else "", PAPER if grid.has_paper else ""]
    return " ".join(filter(None, [*brackets, grid.key, grid.label]))


def explanation(grid: Grid) -> str:
    terms = (f"“{heading.name}”: {heading.meaning}." for heading in grid.explained)
    return " ".join(filter(None, [grid.details, *terms, identifiers(grid)]))


def identifiers(grid: Grid) -> str:
    """How the table's names lead to its cells' ids."""
    example = next(iter(grid.entries.values())).cell.id
    renamed = ", ".join(f"“{heading.name}” is {heading.key}" for heading in grid.renamed)
    return f"In ids such as {example}, {renamed}." if renamed else f"Ids are like {example}."
