"""Does the probe beat what can be had without a language model?"""

from collections.abc import Iterator

from wordprobe.analyses.floors.cells import make_cells
from wordprobe.analyses.inputs.cells import corpus_budget
from wordprobe.study.analysis import Analysis, StageKind
from wordprobe.study.cells import Cell, Origin
from wordprobe.study.exhibits import Finding, Table
from wordprobe.study.study import Study
from wordprobe.study.workload import Cost, Workload

SECONDS_PER_CHARACTER = 2e-4  # of the training set


def _cost(workload: Workload, origin: Origin) -> Cost:
    train, _, _ = workload.corpus(origin.corpus).summary.characters
    return Cost(train * SECONDS_PER_CHARACTER)


def _findings(_study: Study, cells: list[Cell]) -> Iterator[Finding]:
    margins = [cell for cell in cells if cell.table == "margin"]
    above = [cell.corpus for cell in margins if cell.estimate.sign > 0]
    if not above:
        answer = "Not shown. The probe does not beat character n-grams."
    elif len(above) == len(margins):
        answer = "Yes. A linear probe on its vectors segments better than character n-grams."
    else:
        answer = f"In part. The probe beats character n-grams only on {', '.join(above)}."
    yield Finding(
        "Does the model encode word structure?",
        answer,
        "Yes if the best layer's F1 exceeds that of character n-grams trained on the same "
        "sentences, with the whole paired 95% interval above zero.",
        {f"{cell.corpus}: F1 above n-grams": cell for cell in margins},
    )


FLOORS = Analysis(
    stages=(
        StageKind(
            "floors",
            "wordprobe.analyses.floors.stage",
            arguments=("corpus",),
            settings={"decoding": "probe.decoding"},
            cost=_cost,
            budget=corpus_budget,
        ),
    ),
    cells=make_cells,
    tables=(
        Table(
            "floor",
            "Floors",
            "floor",
            "Word F1 without the model's context.",
            transposed=True,
            in_terminal=True,
        ),
        Table(
            "margin", "Margin over the floor", "corpus", "The best layer's F1 less the n-grams'."
        ),
    ),
    findings=_findings,
)
