"""Which words does the model find with no probe, and no labels?"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from wordprobe.corpora.records import Sentence
from wordprobe.jobs import Origin
from wordprobe.progress import counted
from wordprobe.report.doubts import IN_DEV, MANY_UNKNOWN, REPEATED, sample_notes, with_doubts
from wordprobe.report.exhibits import Picture, Table, Term, View
from wordprobe.report.figures import Drawing, draw_bars
from wordprobe.report.study import Budget, Cell, Difference, Sheet, Study, origins_of
from wordprobe.scores.intervals import Estimate
from wordprobe.scores.results import INDUCED_SCORES, InducedResult
from wordprobe.scores.scores import Unit
from wordprobe.scores.words import Words

if TYPE_CHECKING:
    import pandas
    from matplotlib.figure import Figure

BARS = {
    "masking": ("perturbed masking", "C0"),
    "entropy": ("next-token entropy", "C0"),
    "bigrams": ("bigrams", "tan"),
    "tokenizer": ("its tokens as words", "C2"),
    "characters": ("every character a word", "0.7"),
}
GROUPS = ["word precision", "word recall", "word F1", "area under the ROC curve"]


def make_cells(study: Study) -> Iterator[Cell]:
    return with_doubts(study, _cells(study), only=[MANY_UNKNOWN, REPEATED, IN_DEV])


def _cells(study: Study) -> Iterator[Cell]:
    for origin, result in study.results("induce", InducedResult).items():
        if result.method is None:
            notes = sample_notes(result.refusal, result.different_sentences)
            yield replace(_cell(origin, result, "masking", "f1", Estimate(value=None)), notes=notes)
        for method, segmentation in result.segmentations.items():
            for measure, estimate in segmentation.scores.items():
                yield _cell(origin, result, method, measure, estimate)
        for column in ("above_bigrams", "above_tokenizer"):
            if result.method and (lead := getattr(result, column)):
                yield replace(_cell(origin, result, result.method, column, lead), unit=Unit.CHANGE)


def budget(study: Study, origin: Origin) -> Budget:
    result = study.result(origin, InducedResult)
    text, subject = f"{origin.corpus}: {result.budget}", f"{origin.corpus} test"
    return Budget(text, result.characters, "test characters", result.tokenization, subject)


def _cell(
    origin: Origin, result: InducedResult, method: str, measure: str, estimate: Estimate
) -> Cell:
    needs_raw_text = "bigrams" in method or "bigrams" in measure
    caveats = (result.floor_caveat,) if needs_raw_text and result.floor_caveat else ()
    return Cell(
        table="induced",
        part=f"{origin.model}/{origin.corpus}",
        row=method,
        column=measure,
        measure=f"induced/{method}/{measure}",
        model=origin.model,
        corpus=origin.corpus,
        estimate=estimate,
        origins=(origin,),
        notes=sample_notes(None, result.different_sentences) + caveats,
        is_headline=measure == "f1" and method == result.method,
    )


def make_pictures(study: Study, _cells: list[Cell]) -> Iterator[Picture]:
    for origin, result in study.results("induce", InducedResult).items():
        if result.method:
            drawing = Drawing(partial(_draw, result), study.label([origin]))
            caption = f"Lines are 95% intervals. {result.thresholds()}"
            yield drawing.of_stage(study, origin, "Induced words", caption)


def _draw(result: InducedResult, figure: "Figure") -> None:
    figure.set_size_inches(10, 3.6)
    axes = figure.subplots(gridspec_kw={"left": 0.07, "right": 0.98, "top": 0.96})
    series = {
        BARS[method]: [
            found.scores.get(measure, Estimate(value=None)) for measure in INDUCED_SCORES
        ]
        for method, found in result.segmentations.items()
    }
    draw_bars(axes, GROUPS, series)
    axes.set(ylabel="percent", ylim=(0, 112), yticks=range(0, 101, 20))


def induced_table(result: InducedResult) -> "pandas.DataFrame":
    import pandas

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
    return pandas.DataFrame(rows).assign(characters=result.characters)


def segmented_lines(sentences: Sequence[Sentence], words: Words) -> Iterator[str]:
    ends, offset = set(words.ends.tolist()), 0
    for sentence in sentences:
        places = enumerate(sentence.text, offset + 1)
        yield "".join(character + " " * (end in ends) for end, character in places)[:-1] + "\n"
        offset += len(sentence)


def _thresholds(study: Study, cells: list[Cell]) -> Iterator[str]:
    return (study.result(origin, InducedResult).thresholds() for origin in origins_of(cells))


def _notes(study: Study) -> Iterator[str]:
    for origin, result in study.results("induce", InducedResult).items():
        if result.notes:
            name = study.name(origin.model)
            yield f"{origin.corpus}, words induced by {name}{counted(result.notes)}."


def _above_bigrams(sheet: Sheet, cell: Cell) -> Difference | None:
    if not cell.column.startswith("above_"):
        return None
    ours, floor = (
        sheet.at(cell.table, f"{cell.part}/{m}", "f1")
        for m in (cell.row, cell.column.removeprefix("above_"))
    )
    return Difference([ours], [floor])


INDUCE = View(
    budgets={"induce": budget},
    cells=make_cells,
    tables=(
        Table(
            "induced",
            "Induced words",
            "method",
            "Words that are found with no probe, in percent. All methods cut at punctuation.",
            {
                "masking": Term("perturbed masking", "joins if masking one moves the other far"),
                "entropy": Term("next-token entropy", "cuts where a decoder is unsure"),
                "bigrams": Term("bigrams", "a floor, by mutual information in raw text"),
                "tokenizer": Term("tokenizer", "a floor: each of its tokens is a word"),
                "above_tokenizer": Term("F1 above the tokenizer"),
                "characters": Term("every character a word"),
                "f1": Term("F1"),
                "auc": Term("AUC", "the area under the ROC curve, on gaps without punctuation"),
                "above_bigrams": Term("F1 above bigrams"),
            },
            decimals=1,
            remarks=_thresholds,
            working=_above_bigrams,
        ),
    ),
    pictures=make_pictures,
    notes=_notes,
)
