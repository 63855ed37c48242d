"""What is left with random weights, or without the word heads?"""

from collections.abc import Iterator

from wordprobe.analyses.controls.cells import make_cells
from wordprobe.analyses.controls.figures import make_pictures
from wordprobe.analyses.controls.loss_cells import loss_budget
from wordprobe.analyses.controls.settings import Ablation, Control
from wordprobe.analyses.controls.tables import NAMES, TABLES
from wordprobe.config import Params, list_problems
from wordprobe.settings import Items, Settings
from wordprobe.study.analysis import Analysis, ModelMaker, StageKind
from wordprobe.study.cells import Origin
from wordprobe.study.workload import Cost, Workload


class ControlKeys(Settings):
    controls: Items[Control]
    ablation: Ablation


def _problems(params: Params) -> Iterator[str]:
    keys = params.part(ControlKeys)
    yield from list_problems("controls", keys.controls, "controls", keys.controls)
    if keys.controls and "attention" in params.skip:
        yield "skip: the controls need attention, which ranks the heads. Take it out of `skip`"
    if keys.controls and keys.ablation.corpus not in params.corpora:
        first = params.corpora[0]
        yield (
            f"ablation.corpus: '{keys.ablation.corpus}' is not under `corpora`. Set it to "
            f"{first}, or add `-S ablation.corpus={first}` to the experiment"
        )


def _checkpoints(params: Params, model: str) -> int:
    return params.part(ControlKeys).ablation.draws if model == "ablate_random" else 1


def _cost(workload: Workload, origin: Origin) -> Cost:
    return Cost(bytes=workload.checkpoints(origin.model) * workload.model_bytes)


def _loss_cost(workload: Workload, origin: Origin) -> Cost:
    from wordprobe.analyses.controls.loss import require_loss

    if origin.model == "random" or not workload.passes(require_loss):
        return Cost()
    _, _, test = workload.corpus(origin.corpus).summary.characters
    characters = min(test, workload.params.part(ControlKeys).ablation.loss_characters or test)
    return Cost(
        workload.forward_seconds(
            origin.corpus, characters * (1 + workload.checkpoints(origin.model))
        )
    )


CONTROLS = Analysis(
    keys=ControlKeys,
    problems=_problems,
    stages=(
        StageKind(
            "control",
            "wordprobe.analyses.controls.stage",
            arguments=("model",),
            settings={
                "seed": "seed",
                "ablation": "ablation",
                "trust_remote_code": "model.trust_remote_code",
            },
            makes_model=ModelMaker(_checkpoints, lambda _, model: NAMES[model]),
            cost=_cost,
        ),
        StageKind(
            "loss",
            "wordprobe.analyses.controls.loss_stage",
            arguments=("model", "corpus"),
            settings={"seed": "seed", "characters": "ablation.loss_characters"},
            runs_model=True,
            cost=_loss_cost,
            budget=loss_budget,
        ),
    ),
    cells=make_cells,
    tables=TABLES,
    pictures=make_pictures,
)
