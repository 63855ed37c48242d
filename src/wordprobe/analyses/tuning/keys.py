"""The keys of fine-tuning in params.yaml, and how they must agree."""

from collections.abc import Iterator

from pydantic import PositiveInt

from wordprobe.analyses.tuning.settings import Training
from wordprobe.config import Params, Task, list_problems
from wordprobe.settings import Items, Name, Settings


class TrainedTask(Task):
    training: Training


class TuningKeys(Settings):
    reprobe: Items[Name]
    repeats: PositiveInt
    task: dict[Name, TrainedTask]


def problems(params: Params) -> Iterator[str]:
    return list_problems("reprobe", params.part(TuningKeys).reprobe, "corpora", params.corpora)
