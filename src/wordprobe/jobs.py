"""One piece of work, as a DVC stage, a command and a notebook call all run it."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from wordprobe import layout
from wordprobe.corpora.prepared import Corpus
from wordprobe.corpora.sources import SourceFinder
from wordprobe.models.checkpoints import Checkpoint
from wordprobe.models.refusals import CannotMeasureError
from wordprobe.models.settings import Compute, Loading, ModelKeys
from wordprobe.progress import notice
from wordprobe.storage import Stored, digest

if TYPE_CHECKING:  # these take seconds to import, and many jobs need neither
    import torch

    from wordprobe.models.alignment import Aligner
    from wordprobe.models.model import Model

R = TypeVar("R", bound=Stored)


class Origin(NamedTuple):
    """A job, by its kind and by what it works on."""

    kind: str
    task: str = ""
    model: str = ""
    corpus: str = ""

    @property
    def arguments(self) -> tuple[str, ...]:
        return tuple(name for name in (self.task, self.model, self.corpus) if name)

    @property
    def result(self) -> Path:
        return layout.result(self.kind, *self.arguments)


@dataclass
class Job:
    """What a measure is given besides its settings. A model is opened only when it is asked for."""

    origin: Origin
    root: Path  # under which the paths of `layout` lie
    unfinished: Path  # belongs to these very inputs, settings and code
    checkpoint: Checkpoint
    parent: Checkpoint  # that the model is made from
    compute: Compute = Compute()
    finder: SourceFinder = field(default_factory=SourceFinder)
    versions: dict[str, str] = field(default_factory=dict)
    dumps: Path | None = None  # of the model's vectors for the corpus, once there are any
    # Where to find the model whose start token this one takes, and how that is read.
    start_parent: tuple[ModelKeys, Loading] | None = None
    # Outside a project, these stand in place of its files.
    given_model: "Model | None" = None
    given_corpus: Corpus | None = None
    is_alone: bool = False  # then it is refused, where a study would leave a blank
    device: str = "cpu"  # a job that runs a model says where
    products: str | None = None  # and how it multiplies matrices
    imports: dict[str, str] = field(default_factory=dict)  # of a user's measure, from outside

    @cached_property
    def corpus(self) -> Corpus:
        return self.given_corpus or Corpus.load(self.root, self.origin.corpus)

    @cached_property
    def work(self) -> Path:
        """A folder that survives a kill. Open the model first, or call `use`.

        Each device and set of library versions has its own, since a provenance names just one.
        """
        key = digest([self.device, self.products, self.compute.ray_address, self.versions])
        if not (self.unfinished / key).exists() and any(self.unfinished.glob("*/")):
            notice("Starting again: the unfinished work is from another device or library version.")
        (self.unfinished / key).mkdir(parents=True, exist_ok=True)
        return self.unfinished / key

    def open_model(self, checkpoint: Checkpoint | None = None, use_cluster: bool = True) -> "Model":
        from wordprobe.models.model import Model

        compute = self.compute
        if not use_cluster:
            compute = compute.model_copy(update={"ray_address": None})
        model = self.given_model or Model(checkpoint or self.checkpoint, compute)
        if compute.ray_address:
            self.device, self.products = f"Ray, {compute.device}", "each worker's own"
        else:
            self.use(model.device)
        return model

    def aligner(self) -> "Aligner":
        """The model's tokenizer, with no device and no weights."""
        from wordprobe.models.alignment import Aligner

        return self.given_model.aligner if self.given_model else Aligner(self.checkpoint)

    def use(self, device: "torch.device") -> None:
        from wordprobe.models.devices import describe_device
        from wordprobe.models.products import library

        self.device, self.products = describe_device(device), f"{library(device)}, without TF32"

    def runs(self) -> list[Checkpoint]:
        """The model's checkpoint for each seed or draw."""
        if self.given_model:
            return [self.checkpoint]
        return [replace(self.checkpoint, folder=run) for run in layout.runs(self.checkpoint.folder)]

    def steps(self) -> list[int]:
        """The steps of training after which a checkpoint was kept."""
        return [] if self.given_model else layout.steps(self.checkpoint.folder)

    def refused(self, error: CannotMeasureError, blank: R) -> R:
        """A study leaves a blank, with the reason. Whoever asked for just this is told why not."""
        if self.is_alone:
            raise error
        return blank.model_copy(update={"refusal": error.reason})
