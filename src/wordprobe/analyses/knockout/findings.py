"""Does the model use words?"""

from collections.abc import Iterator

from wordprobe.analyses.floors.findings import answer_by_corpus
from wordprobe.analyses.inputs.doubts import is_doubted
from wordprobe.analyses.knockout.cells import row_of
from wordprobe.analyses.knockout.results import KnockoutResult, Window
from wordprobe.config import BASE
from wordprobe.study.cells import Cell
from wordprobe.study.exhibits import Finding
from wordprobe.study.figures import picture_name
from wordprobe.study.study import Study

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
