"""Does the model need what the probe reads, and does it rebuild that?"""

from collections.abc import Iterator

from pydantic import Field

from wordprobe.analyses.erasure import sizes
from wordprobe.analyses.erasure.cells import budget, make_cells
from wordprobe.analyses.erasure.figures import make_pictures
from wordprobe.analyses.erasure.results import ErasureResult
from wordprobe.analyses.erasure.settings import Erasure
from wordprobe.analyses.probe.keys import ProbeKeys
from wordprobe.config import Params, list_problems
from wordprobe.corpora.records import SPLITS
from wordprobe.errors import WordprobeError
from wordprobe.models.checkpoints import Checkpoint
from wordprobe.settings import Name, Settings
from wordprobe.study.analysis import Analysis, StageKind
from wordprobe.study.cells import Cell, Origin
from wordprobe.study.exhibits import Table, Term
from wordprobe.study.study import Study, origins_of
from wordprobe.study.workings import Difference, Sheet
from wordprobe.study.workload import Cost, Workload


class ErasureKeys(Settings):
    erasure: dict[Name, Erasure] = Field(default_factory=dict)  # by corpus


def _problems(params: Params) -> Iterator[str]:
    return list_problems(
        "erasure", list(params.part(ErasureKeys).erasure), "corpora", params.corpora
    )


def _try_model(params: Params, checkpoint: Checkpoint) -> None:
    for corpus, erasure in params.part(ErasureKeys).erasure.items():
        depth = checkpoint.config().num_hidden_layers
        if erasure.erased_layers(depth)[-1] > depth:
            raise WordprobeError(
                f"params.yaml: erasure.{corpus}.layers: the model has {depth} layers. Choose 1 to "
                f"{depth}."
            )


def _cost(workload: Workload, origin: Origin) -> Cost:
    from wordprobe.analyses.probe.trials import solver_seconds
    from wordprobe.models.masking import require_masked_lm

    if not workload.passes(require_masked_lm):
        return Cost()
    erasure = workload.params.part(ErasureKeys).erasure[origin.corpus]
    depth, width = workload.config.num_hidden_layers, workload.config.hidden_size
    available = zip(SPLITS, workload.corpus(origin.corpus).summary.characters, strict=True)
    train, dev, test = (min(n, getattr(erasure.characters, split) or n) for split, n in available)
    layers = erasure.erased_layers(depth)
    seconds = workload.forward_seconds(
        origin.corpus, sizes.tokens_read(layers, depth, train, dev, test)
    )
    c = workload.params.part(ProbeKeys).probe.c
    seconds += solver_seconds(workload, origin.corpus, dev, c, sizes.probes(layers, depth))
    return Cost(seconds, passing_bytes=sizes.stored_bytes(layers, depth, width, train, dev, test))


def _intact_loss(study: Study, cells: list[Cell]) -> Iterator[str]:
    for origin in origins_of(cells):
        if (bits := study.result(origin, ErasureResult).intact.value) is not None:
            yield f"With nothing erased, the loss is {bits:.3f} bits."


def _beyond_control(sheet: Sheet, cell: Cell) -> Difference | None:
    return sheet.in_row(cell, "tags", "control") if cell.column == "beyond_control" else None


ERASURE = Analysis(
    keys=ErasureKeys,
    problems=_problems,
    try_model=_try_model,
    stages=(
        StageKind(
            "erasure",
            "wordprobe.analyses.erasure.stage",
            arguments=("model", "corpus"),
            settings={"seed": "seed", "erasure": "erasure.{corpus}", "c": "probe.c"},
            runs_model=True,
            cost=_cost,
            budget=budget,
        ),
    ),
    cells=make_cells,
    tables=(
        Table(
            "erasure",
            "Erasure",
            "layer",
            "The rise in a masked character's loss, in bits, when LEACE erases the tags from one "
            "layer. A rise no larger than the control's is no evidence against their use: later "
            "layers may rebuild them.",
            {
                "tags": Term("tags erased"),
                "control": Term("control", "random tags erased, by an edit of the same length"),
                "beyond_control": Term("beyond the control"),
            },
            in_terminal=True,
            remarks=_intact_loss,
            working=_beyond_control,
        ),
        Table(
            "recovery",
            "Tags after erasure",
            "layer",
            "The share of tags that a fresh probe gets right on masked test sentences. It is fit "
            "on sentences that the eraser has not seen. At the erased layer, it should do about "
            "as well as always guessing the commonest tag.",
            {"commonest_tag": Term("commonest tag")},
            decimals=1,
        ),
    ),
    pictures=make_pictures,
)
