"""What an analysis declares. The runner, the report, the tracker and `plan` need nothing else."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from wordprobe.config import Params
from wordprobe.models.checkpoints import Checkpoint
from wordprobe.settings import Settings
from wordprobe.study.budgets import Budget
from wordprobe.study.cells import Cell, Origin
from wordprobe.study.exhibits import Finding, Picture, Table, Widget
from wordprobe.study.study import Study
from wordprobe.study.workload import Cost, Workload


def nothing(*_: Any) -> Any:
    return ()


@dataclass(frozen=True)
class ModelMaker:
    """What the others must know of a stage that makes the model `models/<name>`."""

    checkpoints: Callable[[Params, str], int]  # one for each seed or draw
    name: Callable[[Params, str], str] = Params.display_name  # for people
    caveats: Callable[[Study, str], Iterable[str]] = nothing  # for the cells of that model
    steps: Callable[[Params, str], Iterable[int]] = nothing  # of training, with a checkpoint each


@dataclass(frozen=True)
class StageKind:
    """The command `wordprobe stage <name> <arguments>`."""

    name: str
    # Has `run(context, <arguments>, <settings>)`. It is given by name, as it may import torch.
    module: str
    arguments: tuple[str, ...] = ()  # of `task`, `model` and `corpus`, in that order
    # Each further argument of `run`, and its key in params.yaml, such as `corpus.{corpus}`.
    settings: Mapping[str, str] = field(default_factory=dict)
    stands_for: tuple[str, ...] = ()  # kinds whose results it writes, for the same arguments
    can_be_skipped: bool = False  # by the key `skip`; all its outputs must be files
    runs_model: bool = False  # then `run` also gets `loading`
    makes_model: ModelMaker | None = None
    cost: Callable[[Workload, Origin], Cost] | None = None  # beyond any stage's start
    budget: Callable[[Study, Origin], Budget] | None = None  # shown wherever its numbers are
    unused: Callable[[Params, Origin], Iterable[str]] = nothing  # keys without effect, by prefix
    magnifies: float = 1  # rounding, in the cells that follow from it
    curves: Callable[[Path], dict[str, list[float]]] | None = None  # from its result, for MLflow


@dataclass(frozen=True)
class Analysis:
    stages: tuple[StageKind, ...] = ()
    keys: type[Settings] | None = None  # its top-level keys of params.yaml
    problems: Callable[[Params], Iterable[str]] = nothing  # among keys that are each valid
    # Each refuses a model that the analysis cannot use. Only the second may import torch.
    check_model: Callable[[Params, Checkpoint], None] = nothing
    try_model: Callable[[Params, Checkpoint], None] = nothing
    # As `try_model`, for a further model and its name, beside the base model.
    try_further: Callable[[Params, str, Checkpoint, Checkpoint], None] = nothing
    cells: Callable[[Study], Iterable[Cell]] = nothing
    tables: tuple[Table, ...] = ()
    marks: Mapping[str, str] = field(default_factory=dict)  # a sign for each cell with that note
    pictures: Callable[[Study, list[Cell]], Iterable[Picture]] = nothing
    widgets: Callable[[Study], Iterable[Widget]] = nothing
    findings: Callable[[Study, list[Cell]], Iterable[Finding]] = nothing
    notes: Callable[[Study], Iterable[str]] = nothing  # what was skipped, cut or repaired
    files: Callable[[Study, list[Cell]], Iterable[tuple[Path, str]]] = nothing  # under metrics/
