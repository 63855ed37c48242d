"""Table 1, the best heads with their baselines, and the values of Figure 2."""

from collections.abc import Iterator
from dataclasses import replace

from wordprobe.analyses.attention.patterns import (
    BOUNDARY_PATTERNS,
    OFFSETS,
    PATTERNS,
    excess_name,
    matched_name,
    offset_name,
)
from wordprobe.analyses.attention.results import AttentionResult, Head
from wordprobe.config import BASE
from wordprobe.scores.intervals import Estimate
from wordprobe.study.budgets import Budget
from wordprobe.study.cells import Cell, Origin, Unit
from wordprobe.study.references import beside_the_paper
from wordprobe.study.study import Study

IMPOSSIBLE = "this model or text cannot have the pattern"


def make_cells(study: Study) -> Iterator[Cell]:
    for origin, result in study.results("attention", AttentionResult).items():
        maker = _CellMaker(origin, result)
        yield from beside_the_paper(study, maker.by_layer())
        yield from maker.best_heads()
        yield from maker.by_offset()


def budget(study: Study, origin: Origin) -> Budget:
    result = study.result(origin, AttentionResult)
    text = f"{origin.corpus}: attention on {result.characters:,} characters"
    text += f", {result.protocol} protocol"
    return Budget(text, result.characters, "characters", result.tokenization, origin.corpus)


class _CellMaker:
    def __init__(self, origin: Origin, result: AttentionResult) -> None:
        self._origin, self._result = origin, result

    def by_layer(self) -> Iterator[Cell]:
        for layer in range(1, len(self._result.heads["curr"]) + 1):
            for pattern in PATTERNS:
                cell = self._empty("attention", str(layer), pattern, measure=pattern)
                head = self._result.best_head(pattern, layer)
                yield replace(self._at(cell, pattern, head), layer=layer, best_layers=())

    def best_heads(self) -> Iterator[Cell]:
        result = self._result
        for pattern in PATTERNS:
            best = result.best_head(pattern)
            yield self._at(self._empty("heads", pattern, "best"), pattern, best)
            yield replace(
                self._empty("heads", pattern, "uniform"), estimate=result.uniform[pattern]
            )
            coverage = Estimate(value=result.coverage[pattern])
            yield replace(self._empty("heads", pattern, "coverage"), estimate=coverage)
            if pattern in BOUNDARY_PATTERNS:
                word_head = result.best_head(excess_name(pattern))
                yield from self._against_distance("heads", pattern, best)
                yield self._at(self._empty("wordheads", pattern, "attention"), pattern, word_head)
                yield from self._against_distance("wordheads", pattern, word_head)

    def by_offset(self) -> Iterator[Cell]:
        for target in ("word", "character"):
            for offset in OFFSETS:
                statistic = offset_name(target, offset)
                cell = self._empty("offsets", target, str(offset), measure=f"offsets/{statistic}")
                yield self._at(cell, statistic, self._result.best_head(statistic))

    def _against_distance(self, table: str, pattern: str, head: Head | None) -> Iterator[Cell]:
        yield self._at(self._empty(table, pattern, "matched"), matched_name(pattern), head)
        excess = replace(self._empty(table, pattern, "excess"), unit=Unit.CHANGE)
        yield self._at(excess, excess_name(pattern), head)

    def _empty(self, table: str, row: str, column: str, measure: str = "") -> Cell:
        return Cell(
            table=table,
            part=self._origin.corpus,
            row=row,
            column=column,
            measure=measure or f"{table}/{row}/{column}",
            model=BASE,
            corpus=self._origin.corpus,
            estimate=Estimate(value=None),
            origins=(self._origin,),
        )

    def _at(self, cell: Cell, statistic: str, head: Head | None) -> Cell:
        """`cell`, filled with a statistic of one head."""
        if head is None:
            return replace(cell, notes=(IMPOSSIBLE,))
        estimate = self._result.at(statistic, head)
        return replace(cell, estimate=estimate, best_layers=(head[0],), head=head[1])
