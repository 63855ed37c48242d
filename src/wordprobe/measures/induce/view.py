"""Which words does the model find with no probe, and no labels?"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate

from wordprobe.corpora.records import Sentence
from wordprobe.jobs import Origin
from wordprobe.progress import counted
from wordprobe.report.caveats import IN_DEV, MANY_UNKNOWN, REPEATED, sample_notes, with_doubts
from wordprobe.report.exhibits import Table, Term, View
from wordprobe.report.figures import Chart, Figure, colour_of, draw_bars, panels
from wordprobe.report.shared import part_cell
from wordprobe.report.study import Budget, Cell, CellIndex, Difference, Study, grouped, origins_of
from wordprobe.scores.intervals import EMPTY, Estimate
from wordprobe.scores.scores import Unit
from wordprobe.storage import Frame, frame

from .results import InducedResult

BARS = {  # without a colour, the model's
    "masking": ("perturbed masking", ""),
    "entropy": ("next-token entropy", ""),
    "bigrams": ("bigrams", "tan"),
    "tokenizer": ("its tokens as words", "sienna"),
    "characters": ("every character a word", "0.8"),
}
GROUPS = {name: f"word {name}" for name in ("precision", "recall")}
GROUPS |= {"f1": "word F1", "auc": "area under the ROC curve"}


def make_cells(study: Study) -> Iterator[Cell]:
    return with_doubts(study, _cells(study), only=[MANY_UNKNOWN, REPEATED, IN_DEV])


def _cells(study: Study) -> Iterator[Cell]:
    for origin, result in study.results_of(InducedResult).items():
        if result.method is None:
            notes = sample_notes(result.refusal, result.different_sentences)
            yield replace(_cell(origin, result, "masking", "f1", EMPTY), notes=notes)
        for method, segmentation in result.segmentations.items():
            for measure, estimate in segmentation.scores.items():
                yield _cell(origin, result, method, measure, estimate)
        for column in ("above_bigrams", "above_tokenizer"):
            if result.method and (lead := getattr(result, column)):
                yield replace(_cell(origin, result, result.method, column, lead), unit=Unit.CHANGE)


def budget(study: Study, origin: Origin) -> Budget:
    result = study.result(origin, InducedResult)
    return Budget(result.budget, result.characters, "test characters", result.tokenization, "test")


def _cell(
    origin: Origin, result: InducedResult, method: str, measure: str, estimate: Estimate
) -> Cell:
    needs_raw_text = "bigrams" in method or "bigrams" in measure
    caveats = (result.floor_caveat,) if needs_raw_text and result.floor_caveat else ()
    return replace(
        part_cell(origin, "induced", method, measure, estimate),
        notes=sample_notes(None, result.different_sentences) + caveats,
        is_headline=measure == "f1" and method == result.method,
    )


def _draw(study: Study, cells: list[Cell], figure: Figure) -> None:
    (axes,), series = panels(figure, 3.6), {}
    for method, own in grouped(cells, lambda cell: cell.row).items():
        label, colour = BARS[method]
        series[label, colour or colour_of(study, own)] = {cell.column: cell for cell in own}
    draw_bars(axes, GROUPS, series)
    axes.set(ylabel="percent", ylim=(0, 112), yticks=range(0, 101, 20))


def induced_table(result: InducedResult) -> Frame:
    rows = []
    for method, found in result.segmentations.items():
        scores, threshold = found.scores, found.threshold
        rows.append(
            {"method": method}
            | {name: scores[name].value for name in ("precision", "recall", "f1")}
            | {"low": scores["f1"].low, "high": scores["f1"].high}
            | {"auc": scores["auc"].value if "auc" in scores else None}
            | {"threshold": threshold and threshold.value}
            | {"threshold_from": threshold and threshold.choice}
        )
    return frame(rows).assign(characters=result.characters)


def segmented_lines(sentences: Sequence[Sentence], word_lengths: list[int]) -> Iterator[str]:
    ends, offset = set(accumulate(word_lengths)), 0
    for sentence in sentences:
        places = enumerate(sentence.text, offset + 1)
        yield "".join(character + " " * (end in ends) for end, character in places)[:-1] + "\n"
        offset += len(sentence)


def _thresholds(study: Study, cells: list[Cell]) -> Iterator[str]:
    return (study.result(origin, InducedResult).thresholds() for origin in origins_of(cells))


def _notes(study: Study) -> Iterator[str]:
    for origin, result in study.results_of(InducedResult).items():
        if result.notes:
            name = study.name(origin.model)
            corpus = study.corpus_name(origin.corpus)
            yield f"{corpus}, words induced by {name}{counted(result.notes)}."


def _above_bigrams(index: CellIndex, cell: Cell) -> Difference | None:
    if not cell.column.startswith("above_"):
        return None
    ours, floor = (
        index.at(cell.table, f"{cell.part}/{m}", "f1")
        for m in (cell.row, cell.column.removeprefix("above_"))
    )
    return Difference([ours], [floor])


VIEW = View(
    budget=budget,
    cells=make_cells,
    tables=(
        Table(
            "induced",
            "Induced words",
            "method",
            "Words that are found with no probe, in percent. All methods put a boundary at "
            "punctuation.",
            {
                "masking": Term(
                    "perturbed masking",
                    "joins two characters if masking one moves the other's hidden state far",
                ),
                "entropy": Term(
                    "next-token entropy",
                    "puts a boundary where a decoder is unsure of the next token",
                ),
                "bigrams": Term("bigrams", "a baseline, by mutual information in raw text"),
                "tokenizer": Term("tokenizer", "a baseline in which each of its tokens is a word"),
                "above_tokenizer": Term("F1 above the tokenizer"),
                "characters": Term("every character a word"),
                "f1": Term("F1"),
                "auc": Term(
                    "AUC", "the area under the ROC curve, at positions without punctuation"
                ),
                "above_bigrams": Term("F1 above bigrams"),
            },
            decimals=1,
            remarks=_thresholds,
            derivation=_above_bigrams,
        ),
    ),
    pictures=Chart("induce", "Induced words", "Lines are 95% intervals.", ("induced",), _draw),
    notes=_notes,
)
