"""Whether the model encodes words, for a project whose pipeline lacks the gap probe."""

from collections.abc import Callable, Iterator

from wordprobe.analyses.inputs.doubts import is_doubted, overlap_caveats
from wordprobe.analyses.probe.findings import follows_released_rules
from wordprobe.study.cells import Cell
from wordprobe.study.exhibits import Finding
from wordprobe.study.study import Study


def answer_by_corpus(
    cells: list[Cell], holds: Callable[[Cell], bool], *, yes: str, no: str, partly: str
) -> str:
    """One answer from a cell for each corpus. `partly` takes the corpora on which it holds."""
    sound = [cell for cell in cells if not is_doubted(cell)]
    if not sound:
        return "No verdict: these test sentences cannot bear one."
    shown = [cell.corpus for cell in sound if holds(cell)]
    answer = yes if len(shown) == len(sound) else partly.format(", ".join(shown)) if shown else no
    doubted = ", ".join(cell.corpus for cell in cells if is_doubted(cell))
    return f"{answer} No verdict on {doubted}." if doubted else answer


def make_findings(study: Study, cells: list[Cell]) -> Iterator[Finding]:
    if not follows_released_rules(study):
        return
    margins = [cell for cell in cells if cell.table == "margin"]
    yield Finding(
        "Does the model encode word structure?",
        answer_by_corpus(
            margins,
            lambda cell: cell.estimate.sign > 0,
            yes="Yes. A linear probe on its vectors segments better than character n-grams.",
            no="Not shown. The probe does not beat character n-grams.",
            partly="In part. The probe beats character n-grams only on {}.",
        ),
        "Yes if the best layer's F1 exceeds that of character n-grams trained on the same "
        "sentences, with the whole paired 95% interval above zero. This is the earlier release's "
        "rule: its answer turns on the amount of training text.",
        {f"{cell.corpus}: F1 above n-grams": cell for cell in margins},
        caveats=tuple(overlap_caveats(study, (cell.corpus for cell in margins))),
        method="The probe on the best layer is compared with n-grams on the same sentences.",
    )
