"""Does the model lean on a neighbour more when the two are one word?"""

from collections.abc import Iterator

from wordprobe.analyses.knockout.cells import budget, make_cells
from wordprobe.analyses.knockout.figures import make_pictures
from wordprobe.analyses.knockout.findings import make_findings
from wordprobe.analyses.knockout.results import KnockoutResult
from wordprobe.analyses.knockout.settings import Knockout
from wordprobe.corpora.pools import within_budget
from wordprobe.segmentation.bigrams import Bigrams
from wordprobe.settings import Settings
from wordprobe.study.analysis import Analysis, StageKind
from wordprobe.study.cells import Origin
from wordprobe.study.exhibits import Table, Term
from wordprobe.study.stopwatch import seconds_of
from wordprobe.study.study import Study
from wordprobe.study.workload import TEXT_TRIAL, Cost, Workload


class KnockoutKeys(Settings):
    knockout: Knockout = Knockout()


def _cost(workload: Workload, origin: Origin) -> Cost:
    knockout, depth = workload.params.part(KnockoutKeys).knockout, workload.config.num_hidden_layers
    _, _, test = workload.corpus(origin.corpus).summary.characters
    layers_rerun = sum(depth - window.start + 1 for window in knockout.layers(depth))
    passes = 1 + 2 * layers_rerun / depth
    characters = passes * min(test, knockout.characters or test)
    raw = workload.corpus(origin.corpus).for_attention
    texts, size = [s.text for s in within_budget(raw, TEXT_TRIAL)], sum(map(len, raw))
    counting = seconds_of(lambda: Bigrams(texts)) * size / sum(map(len, texts))
    reading = workload.reading_seconds(origin.corpus, size)
    return Cost(workload.forward_seconds(origin.corpus, characters) + counting + reading)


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
            cost=_cost,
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
