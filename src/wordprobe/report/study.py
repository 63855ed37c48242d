"""A study's cells, and the results that they are made from."""

import csv
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from wordprobe.jobs import Origin
from wordprobe.keys import BASE, Params, is_found_checkpoint
from wordprobe.models.settings import Snapshot, Tokenization
from wordprobe.scores.intervals import EMPTY, Draws, Estimate
from wordprobe.scores.results import TaskResult
from wordprobe.scores.scores import Unit
from wordprobe.storage import Stored

if TYPE_CHECKING:
    from wordprobe.report.exhibits import View

NO_CHANGE = "no detectable change"
NOT_MEASURED = "not measured"
NOT_LEARNED = "task not learned"
TUNED_ELSEWHERE = "tuned elsewhere, so perhaps on the test sentences"
S = TypeVar("S", bound=Stored)
K = TypeVar("K")
SIZES, SUBSTITUTES = "Data used", "Substitute data"
STAND_INS_NAMED = 4  # in a brief label


@dataclass(frozen=True, kw_only=True)
class Cell:
    # Where it stands. These make its id, which is for people: nothing parses it.
    table: str
    part: str = ""  # for a table that is printed in parts, such as one for each corpus
    row: str
    column: str
    row_label: str = ""  # what a table shows in their place, such as a model's display name
    column_label: str = ""

    # What it is. `measure` names neither the model nor the corpus, so that like stages compare.
    measure: str
    unit: Unit = Unit.PERCENT
    model: str = ""
    corpus: str = ""
    layer: int | None = None  # its place on a curve over the layers
    best_layers: tuple[int, ...] = ()  # or where it was found: one for each seed or draw
    head: int | None = None
    size: int | None = None  # its place on a curve over training: in characters, or in steps

    estimate: Estimate = EMPTY
    # Of a headline whose result is not in scores.json: what pairs it with another experiment's.
    draws: Draws | None = field(default=None, compare=False)
    covers: str = ""  # what its interval covers, if more must be said than the sample scored
    origins: tuple[Origin, ...]
    notes: tuple[str, ...] = ()
    paper: float | None = None
    paper_row: str = ""  # if that value is for another task than this cell's
    is_chosen: bool = False  # on dev, and so in bold
    is_headline: bool = False  # shown by `dvc metrics show`, and in the study's MLflow run

    @property
    def full_row(self) -> str:
        return f"{self.part}/{self.row}" if self.part else self.row

    @property
    def id(self) -> str:
        return f"{self.table}/{self.full_row}/{self.column}"

    @property
    def layers(self) -> tuple[int, ...]:
        return self.best_layers if self.layer is None else (self.layer,)


@dataclass(frozen=True)
class Budget:
    text: str
    amount: int  # the number that matters most
    unit: str
    tokenization: Tokenization | None = None
    subject: str = ""  # the text that `tokenization` is of
    model: str = ""  # the name of the one that was fed so

    @property
    def parts(self) -> list[str]:
        """Set apart, so that what several stages share can be given once."""
        if fed := self.tokenization:
            return [self.text, fed.choice, f"{self.subject}: {fed.unknown}"]
        return [self.text]


def in_brief(budgets: Sequence[Budget]) -> Iterator[str]:
    amounts = defaultdict(list)
    for budget in budgets:
        amounts[budget.unit].append(budget.amount)
    for unit, found in amounts.items():
        ends = dict.fromkeys(f"{amount:,}" for amount in (min(found), max(found)))
        yield f"{' to '.join(ends)} {unit}"
    if feeds := [budget.tokenization for budget in budgets if budget.tokenization]:
        yield from _choices(budgets)
        worst = max(feeds, key=lambda fed: fed.unknown_percent)
        yield (
            worst.unknown if len({fed.unknown for fed in feeds}) == 1 else f"up to {worst.unknown}"
        )


def _choices(budgets: Sequence[Budget]) -> Iterator[str]:
    """If the models were not all fed alike, each choice of tokens names its own."""
    models = defaultdict(list)
    for budget in budgets:
        if budget.tokenization:
            models[budget.tokenization.choice].append(budget.model)
    for choice, names in models.items():
        yield f"{choice} ({', '.join(dict.fromkeys(names))})" if len(models) > 1 else choice


class Study:
    """The results of some jobs, which may be just those behind one cell, and the views of them."""

    def __init__(
        self,
        params: Params,
        origins: Sequence[Origin],
        root: Path,
        views: Mapping[str, "View"],
        result_types: Mapping[str, type[Stored]],
    ) -> None:
        """`views` are in the report's order. One that shows a kind of job has that kind's name."""
        self.params, self.root, self.views = params, root, views
        self._origins, self._result_types = origins, result_types
        self.loaded: dict[Origin, Any] = {}  # the results that need not be read from `root`
        self.doubts: dict[str, tuple[str, ...]] = {}  # by corpus, once they are known

    def origins(self, kind: str) -> list[Origin]:
        """The jobs of this kind whose results are shown in full."""
        return [origin for origin in self._shown if origin.kind == kind]

    @cached_property
    def _shown(self) -> list[Origin]:
        return [o for o in self._origins if not self.params.is_only_on_curve(o.model, o.kind)]

    def has(self, origin: Origin) -> bool:
        return origin in self._origins

    def result(self, origin: Origin, stored: type[S]) -> S:
        if origin not in self.loaded:
            self.loaded[origin] = stored.load(self.root / origin.result)
        return self.loaded[origin]

    def results(self, kind: str, stored: type[S]) -> dict[Origin, S]:
        return {origin: self.result(origin, stored) for origin in self.origins(kind)}

    def results_of(self, stored: type[S]) -> dict[Origin, S]:
        """Those of the measure that has this type of result, under whatever name it runs."""
        own = (o for o in self._shown if self._result_types.get(o.kind) is stored)
        return {origin: self.result(origin, stored) for origin in own}

    def caveats(self, model: str, step: int | None = None) -> tuple[str, ...]:
        """What a reader of this model's numbers must be told, at its end or at that step."""
        tuning = Origin("finetune", model=model)
        further = self.params.further_models.get(self.params.ancestor(model))
        holds = {
            TUNED_ELSEWHERE: further and further.tuned_from_base,
            NOT_LEARNED: self.has(tuning) and not self.result(tuning, TaskResult).was_learned(step),
        }
        return tuple(caveat for caveat in holds if holds[caveat])

    def name(self, model: str) -> str:
        return self.params.display_name(model)

    def corpus_name(self, corpus: str) -> str:
        return self.params.corpus_name(corpus)

    def tokenization(self, origin: Origin) -> Tokenization | None:
        budget = self._budget(origin)
        return budget.tokenization if budget else None

    def stand_ins(self, origins: Sequence[Origin]) -> str:
        return "; ".join(self._stand_ins(origins))

    def budget(self, origins: Sequence[Origin]) -> str:
        parts = (part for budget in self._budgets(origins) for part in budget.parts)
        return "; ".join(dict.fromkeys(parts))

    def data_behind(self, cell: Cell) -> dict[str, str]:
        return {"budget": self.budget(cell.origins), "stand_in": self.stand_ins(cell.origins)}

    def label(self, cells: Iterable[Cell], with_feeding: bool = True) -> str:
        """The budgets and stand-ins in brief, to be shown wherever these cells are."""
        origins = origins_of(cells)
        named = self._stand_ins(origins)
        if (more := len(named) - STAND_INS_NAMED) > 1:
            named[STAND_INS_NAMED:] = [f"and {more} more"]
        budgets = [
            b if with_feeding else replace(b, tokenization=None) for b in self._budgets(origins)
        ]
        parts = {SIZES: list(in_brief(budgets)), SUBSTITUTES: named}
        return " ".join(f"{name}: {'; '.join(texts)}." for name, texts in parts.items() if texts)

    def in_full(self) -> dict[str, list[str]]:
        """Every stand-in, budget and tokenization of the study, by kind."""
        owners: dict[str, dict[str, None]] = {}  # of each budget
        fed = []
        for budget in filter(None, map(self._budget, self._shown)):
            owners.setdefault(budget.text, {})[budget.model] = None
            if budget.tokenization:
                fed.append(f"{budget.model}, {budget.subject}: {budget.tokenization.describe()}")
        return {
            SUBSTITUTES: self._stand_ins(self._origins),
            SIZES: [f"{text} ({'; '.join(models)})" for text, models in owners.items()],
            "How the text was tokenized": list(dict.fromkeys(fed)),
        }

    def _stand_ins(self, origins: Sequence[Origin]) -> list[str]:
        params = self.params
        tasks = (origin.task or origin.model for origin in origins)
        labels = {
            f"{name} task": params.task[name].stand_in for name in tasks if name in params.tasks
        }
        corpora = (origin.corpus for origin in origins if origin.corpus)
        labels |= {name: params.corpus[name].stand_in for name in corpora}
        return [f"{name}: {label}" for name, label in labels.items() if label]

    def _budgets(self, origins: Sequence[Origin]) -> list[Budget]:
        """Those of each stage, and of the one that made its model."""
        stages = (s for o in origins for s in (o, Origin("finetune", model=o.model)) if self.has(s))
        return [budget for stage in stages if (budget := self._budget(stage))]

    def _budget(self, stage: Origin) -> Budget | None:
        say = self.views[stage.kind].budget if stage.kind in self.views else None
        if say is None:
            return None
        budget, corpus = say(self, stage), self.corpus_name(stage.corpus)
        if corpus:
            subject = f"{corpus} {budget.subject}".strip()
            budget = replace(budget, text=f"{corpus}: {budget.text}", subject=subject)
        is_on_curve = is_found_checkpoint(stage.model)
        name = (
            self.params.entry_name(stage.model) if is_on_curve else self.name(stage.model or BASE)
        )
        return replace(budget, model=name)


def grouped(cells: Iterable[Cell], key: Callable[[Cell], K]) -> dict[K, list[Cell]]:
    groups = defaultdict(list)
    for cell in cells:
        groups[key(cell)].append(cell)
    return dict(groups)


def in_column(cells: Iterable[Cell], table: str, name: str) -> list[Cell]:
    return [cell for cell in cells if (cell.table, cell.column) == (table, name)]


def origins_of(cells: Iterable[Cell]) -> list[Origin]:
    return list(dict.fromkeys(origin for cell in cells for origin in cell.origins))


def is_papers_model(study: Study) -> bool:
    base = Origin("snapshot", model=BASE)
    return study.has(base) and study.result(base, Snapshot).is_papers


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


@dataclass(frozen=True)
class Difference:
    """The mean of some cells less the mean of others."""

    first: Sequence[Cell]
    second: Sequence[Cell]


Derivation = Difference | str  # or a sum in words and numbers


class CellIndex:
    """A study's cells, by their places."""

    def __init__(self, study: Study, cells: Sequence[Cell]) -> None:
        self.study = study
        self._cells = {(cell.table, cell.full_row, cell.column): cell for cell in cells}
        self._measured = {(cell.measure, cell.origins): cell for cell in cells}

    def at(self, table: str, row: str, column: object) -> Cell:
        """`row` includes the part."""
        return self._cells[table, row, str(column)]

    def measured(self, measure: str, origin: Origin) -> Cell:
        """A cell that comes from one stage alone."""
        return self._measured[measure, (origin,)]

    def in_row(self, cell: Cell, first: str, second: str, table: str = "") -> Difference:
        """One column of the cell's row less another, in its own table unless one is given."""
        ours, theirs = (self.at(table or cell.table, cell.full_row, n) for n in (first, second))
        return Difference([ours], [theirs])
