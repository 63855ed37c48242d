"""Does the model lean on a neighbour more when the two are one word?"""

from collections.abc import Iterator

from wordprobe.analyses.knockout.cells import budget, make_cells
from wordprobe.analyses.knockout.costs import knockout_cost
from wordprobe.analyses.knockout.figures import make_pictures
from wordprobe.analyses.knockout.findings import make_findings
from wordprobe.analyses.knockout.keys import KnockoutKeys
from wordprobe.analyses.knockout.results import KnockoutResult
from wordprobe.study.analysis import Analysis, StageKind
from wordprobe.study.exhibits import Table, Term
from wordprobe.study.study import Study


def _notes(study: Study) -> Iterator[str]:
    for origin, result in study.results("knockout", KnockoutResult).items():
        if not result.refusal:
            yield f"{origin.corpus}, knockout of {study.name(origin.model)}: {result.pairs}."


KNOCKOUT = Analysis(
    keys=KnockoutKeys,
    stages=(
        StageKind(
            "knockout",
            "wordprobe.analyses.knockout.stage",
            arguments=("model", "corpus"),
            settings={"seed": "seed", "knockout": "knockout"},
            can_be_skipped=True,
            runs_model=True,
            cost=knockout_cost,
            budget=budget,
        ),
    ),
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
