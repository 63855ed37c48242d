"""Does the model lean on a neighbour more when the two are one word?"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from wordprobe.jobs import Origin
from wordprobe.keys import BASE
from wordprobe.report.doubts import REPEATED, is_doubted, sample_notes, with_doubts
from wordprobe.report.exhibits import Finding, Picture, Table, Term, View
from wordprobe.report.figures import Drawing, draw_bars, picture_name
from wordprobe.report.study import Budget, Cell, Study
from wordprobe.scores.results import KnockoutResult, Window
from wordprobe.scores.scores import Unit
from wordprobe.views.shared import MATCHED_COLUMNS, answer_by_corpus, matching_doubts, why_empty

if TYPE_CHECKING:
    import pandas
    from matplotlib.figure import Figure

COLUMNS = ("within", "across", *MATCHED_COLUMNS)
CAPTION = (
    "Left: how much harder a masked character is to restore, when it and a neighbour cannot "
    "attend to each other. Right: how much more so within a word than across a boundary. Lines "
    "are 95% intervals."
)
NEGLIGIBLE_BITS = 0.01
METHOD = (
    "No probe takes part. A character is masked, and the model must restore it, while some layers "
    "keep it and one neighbour from attending to each other. The excess is how many more bits "
    "that costs if the two are in one word, among pairs that occur together equally often."
)
RULE = (
    "Yes if, in some window of layers, cutting the attention between a masked character and its "
    "neighbour raises the model's loss more within a word than across a boundary, among pairs "
    "that co-occur alike. The 95% interval of that excess, widened to hold for all windows at "
    f"once, must lie above {NEGLIGIBLE_BITS} bits."
)


def make_cells(study: Study) -> Iterator[Cell]:
    return with_doubts(study, _cells(study), only=[REPEATED])


def _cells(study: Study) -> Iterator[Cell]:
    for origin, result in study.results("knockout", KnockoutResult).items():
        intact = Cell(
            table="intact",
            row=f"{origin.model}/{origin.corpus}",
            column="bits",
            measure="intact/bits",
            unit=Unit.BITS_PER_TOKEN,
            model=origin.model,
            corpus=origin.corpus,
            estimate=result.intact,
            origins=(origin,),
            notes=study.caveats(origin.model)
            + sample_notes(result.refusal, result.different_sentences),
        )
        for window in result.windows:
            yield from (_rise(intact, result, window, column) for column in COLUMNS)
        yield intact


def row_of(window: Window) -> str:
    return f"{window.first_layer}to{window.last_layer}"


def budget(study: Study, origin: Origin) -> Budget:
    result = study.result(origin, KnockoutResult)
    text, subject = f"{origin.corpus}: {result.budget}", f"{origin.corpus} test"
    return Budget(text, result.masked, "masked characters", result.tokenization, subject)


def _rise(intact: Cell, result: KnockoutResult, window: Window, column: str) -> Cell:
    estimate, notes = getattr(window, column), intact.notes
    if estimate.value is None and not result.refusal:
        notes += (why_empty(result, column),)
    elif column == "excess":
        notes += matching_doubts(result)
    return replace(
        intact,
        table="knockout",
        part=intact.row,
        row=row_of(window),
        row_label=window.numbers,
        column=column,
        measure=f"knockout/{row_of(window)}/{column}",
        unit=Unit.CHANGE_IN_LOSS,
        estimate=estimate,
        notes=notes,
        is_headline=column == "excess",
    )


def make_pictures(study: Study, cells: list[Cell]) -> Iterator[Picture]:
    for origin, result in study.results("knockout", KnockoutResult).items():
        if result.pairs_within or result.pairs_across:
            own = (c for c in cells if (c.table, c.origins) == ("knockout", (origin,)))
            notes = dict.fromkeys(note for cell in own for note in cell.notes)
            footnote = study.label([origin]) + "".join(f" Note: {note}." for note in notes)
            drawing = Drawing(partial(_draw, result.windows), footnote)
            yield drawing.of_stage(study, origin, "Knockout", CAPTION)


def _draw(windows: list[Window], figure: "Figure") -> None:
    figure.set_size_inches(10, 3.9)
    plain, matched = figure.subplots(
        1, 2, sharey=True, gridspec_kw={"left": 0.08, "right": 0.98, "top": 0.92, "wspace": 0.1}
    )
    groups = [window.numbers for window in windows]
    rises = {
        ("within a word", "C0"): [window.within for window in windows],
        ("across a boundary", "tan"): [window.across for window in windows],
    }
    excesses = {
        ("real words", "C0"): [window.excess for window in windows],
        ("word lengths shuffled", "0.7"): [window.shuffled for window in windows],
    }
    draw_bars(plain, groups, rises)
    draw_bars(matched, groups, excesses)
    plain.set(title="Rise in loss", xlabel="layers cut", ylabel="bits")
    matched.set(
        title="Excess within words, matched on co-occurrence", xlabel="layers cut", ylabel="bits"
    )


def windows_that_matter(result: KnockoutResult) -> list[Window]:
    return [w for w in result.windows if (w.joint_excess.low or 0) > NEGLIGIBLE_BITS]


def make_findings(study: Study, cells: list[Cell]) -> Iterator[Finding]:
    found = study.results("knockout", KnockoutResult)
    results = {origin.corpus: result for origin, result in found.items() if origin.model == BASE}
    if not results:
        return
    named = {(cell.corpus, cell.measure): cell for cell in cells if cell.model == BASE}

    def excess(corpus: str, window: Window) -> Cell:
        return named[corpus, f"knockout/{row_of(window)}/excess"]

    firsts = [excess(corpus, result.windows[0]) for corpus, result in results.items()]
    measured = [cell for cell in firsts if cell.estimate.value is not None]
    answer = f"No verdict: {firsts[0].notes[-1]}." if not measured else _answer(measured, results)
    if measured and (empty := [cell.corpus for cell in firsts if cell not in measured]):
        answer += f" Not measured on {', '.join(empty)}."
    sound = [cell.corpus for cell in measured if not is_doubted(cell)]
    yield Finding(
        "Does it use them?",
        answer,
        RULE,
        {
            f"{corpus}: excess bits, {window.layers}": excess(corpus, window)
            for corpus, result in results.items()
            for window in result.windows
        },
        detail=" ".join(filter(None, (_where(corpus, results[corpus]) for corpus in sound))),
        method=METHOD,
        picture=picture_name(firsts[0].origins[0]),
    )


def _answer(measured: list[Cell], results: dict[str, KnockoutResult]) -> str:
    return answer_by_corpus(
        measured,
        lambda cell: bool(windows_that_matter(results[cell.corpus])),
        yes="Yes. To restore a character, it leans more on a neighbour from the same word.",
        no="Not shown. This test finds no excess, which does not rule out other uses of words.",
        partly="In part. It is shown to lean more on a neighbour from the same word only on {}.",
    )


def _where(corpus: str, result: KnockoutResult) -> str:
    if not (windows := windows_that_matter(result)):
        return ""
    largest = max(windows, key=lambda window: window.excess.value or 0)
    return f"On {corpus}, the excess is largest in {largest.layers}."


def window_table(result: KnockoutResult) -> "pandas.DataFrame":
    import pandas

    rows = []
    for window in result.windows:
        row = {
            "first_layer": window.first_layer,
            "last_layer": window.last_layer,
            "within": window.within.value,
            "across": window.across.value,
            "excess": window.excess.value,
            "low": window.excess.low,
            "high": window.excess.high,
            "shuffled": window.shuffled.value,
        }
        for name in ("shuffled", "within", "across"):
            estimate = getattr(window, name)
            row |= {f"{name}_low": estimate.low, f"{name}_high": estimate.high}
        rows.append(row | {"intact": result.intact.value})
    table = pandas.DataFrame(rows, dtype=float).astype({"first_layer": int, "last_layer": int})
    return table.assign(masked=result.masked, raw_characters=result.raw_characters)


def _notes(study: Study) -> Iterator[str]:
    for origin, result in study.results("knockout", KnockoutResult).items():
        if not result.refusal:
            yield f"{origin.corpus}, knockout of {study.name(origin.model)}: {result.pairs}."


KNOCKOUT = View(
    budgets={"knockout": budget},
    cells=make_cells,
    tables=(
        Table(
            "knockout",
            "Knockout",
            "layers",
            "The rise in a masked character's loss, in bits, when these layers cut its attention "
            "with a neighbour.",
            {
                "within": Term("within a word"),
                "across": Term("across a boundary"),
                "excess": Term(
                    "excess",
                    "that difference, taken between pairs that occur together equally often",
                ),
                "shuffled": Term(
                    "false words",
                    "the excess if sentences are cut at random, into words of the same lengths",
                ),
            },
            in_terminal=True,
        ),
        Table("intact", "Loss with nothing cut", "model", "Bits for each masked character."),
    ),
    pictures=make_pictures,
    findings=make_findings,
    notes=_notes,
)
