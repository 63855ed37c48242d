"""One piece of work, as a DVC stage, a command and a notebook call all run it."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from wordprobe import layout
from wordprobe.corpora.prepared import Corpus
from wordprobe.corpora.sources import SourceFinder
from wordprobe.keys import BASE, is_found_checkpoint
from wordprobe.libraries import core_versions
from wordprobe.models.checkpoints import Checkpoint
from wordprobe.models.refusals import CannotMeasureError
from wordprobe.models.settings import Compute, Loading, ModelKeys
from wordprobe.progress import notice
from wordprobe.storage import StepCache, Stored, digest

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

    @classmethod
    def of(cls, kind: str, *arguments: str) -> "Origin":
        """The job with these `arguments`."""
        fields = {"task": ["task"], "overlap": ["task", "corpus"], "corpus": ["corpus"]}
        fields |= {kind: ["model"] for kind in ("snapshot", "control", "finetune")}
        names = fields.get(kind, ["model", "corpus"][-len(arguments) :])
        return cls(kind, **dict(zip(names, arguments, strict=True)))

    @property
    def arguments(self) -> tuple[str, ...]:
        return tuple(name for name in (self.task, self.model, self.corpus) if name)

    @property
    def result(self) -> Path:
        return self._file(layout.RESULTS)

    @property
    def provenance(self) -> Path:
        # The models that a task can start from share a folder, on which `starts` depends.
        can_start_task = self.kind in ("snapshot", "control") and not self.is_found_snapshot
        return self._replace(kind="model" if can_start_task else self.kind)._file(layout.PROVENANCE)

    @property
    def is_found_snapshot(self) -> bool:
        """Such a job copies nothing, and runs in the stage of its training's measures."""
        return self.kind == "snapshot" and is_found_checkpoint(self.model)

    def _file(self, folder: Path) -> Path:
        """Measures that one stage takes together lie in one folder, which is its output."""
        if self.kind in (*layout.OWN_STAGES, "model") and not self.is_found_snapshot:
            names = map(layout.model_folder, self.arguments)
            return Path(folder, self.kind, *names).with_suffix(".json")
        model = layout.model_folder(self.model or BASE)
        return folder / layout.MEASURES / model / self.corpus / f"{self.kind}.json"


def model_input(model: str) -> Path:
    """What stands for a model among a job's inputs: its copy, or else the list of its hashes."""
    snapshot = Origin("snapshot", model=model)
    return snapshot.result if snapshot.is_found_snapshot else layout.model(model)


@dataclass
class OpenModel:
    """Room for one model, which the jobs of a stage or a command share."""

    model: "Model | None" = None
    loads_head: bool = False  # with the layers, since one of the jobs will ask for it
    is_given: bool = False  # by the caller, in place of the project's copy


@dataclass
class Job:
    """A measure's `context`: its seed, a folder that survives a kill, and whatever it `needs`."""

    origin: Origin
    root: Path  # under which the paths of `layout` lie
    unfinished: Path  # belongs to these very inputs, settings and code
    checkpoint: Checkpoint
    parent: Checkpoint  # that the model is made from
    compute: Compute = Compute()
    finder: SourceFinder = field(default_factory=SourceFinder)
    seed: int = 0
    needs: dict[str, Any] = field(default_factory=dict)  # by their keys in params.yaml
    dumps: Path | None = None  # of the model's vectors for the corpus, if a stage has made them
    shared: Path | None = (
        None  # or for those, if the tag probe on this model and corpus needs them too
    )
    # Where to find the model whose start token this one takes, and how that is read.
    start_parent: tuple[ModelKeys, Loading] | None = None
    open: OpenModel = field(default_factory=OpenModel)
    given_corpus: Corpus | None = None  # outside a project, in place of its files
    model_name: str | None = None  # by which its probes find it, if not by a copy's folder
    is_alone: bool = False  # then it is refused, where a study would leave a blank
    # What the job says of itself, for its provenance.
    device: str = "cpu"
    products: str | None = None  # the library that multiplies its matrices
    imports: dict[str, str] = field(default_factory=dict)  # of a user's measure, from outside
    contents: dict[str, str] = field(default_factory=dict)  # what its outputs hold, by their paths

    @cached_property
    def corpus(self) -> Corpus:
        return self.given_corpus or Corpus.load(self.root, self.origin.corpus)

    @cached_property
    def work(self) -> Path:
        """A folder that survives a kill. Open the model first, or call `use`."""
        return self._for_this_device(self.unfinished)

    @cached_property
    def shared_work(self) -> Path:
        return self._for_this_device(self.shared) if self.shared else self.work / "features"

    @property
    def cache(self) -> StepCache:
        """`(cache / name).arrays(function)` calls the function once, even across a kill."""
        return StepCache(self.work / "cache")

    def _for_this_device(self, folder: Path) -> Path:
        """Each device and set of library versions has its own, as a provenance names just one."""
        key = digest([self.device, self.products, self.compute.ray_address, core_versions()])
        if not (folder / key).exists() and any(folder.glob("*/")):
            notice("Starting again: the unfinished work is from another device or library version.")
        (folder / key).mkdir(parents=True, exist_ok=True)
        return folder / key

    def open_model(self, checkpoint: Checkpoint | None = None, use_cluster: bool = True) -> "Model":
        """The model, which loads its weights when they are first needed, and only once."""
        from wordprobe.models.model import Model

        compute, wanted, model = self.compute, checkpoint or self.checkpoint, self.open.model
        if not use_cluster:
            compute = compute.model_copy(update={"ray_address": None})
        if model is None or not (
            self.open.is_given or (model.checkpoint, model.compute) == (wanted, compute)
        ):
            self.open.model = None  # or two would be held at once
            model = self.open.model = Model(wanted, compute)
        model.loads_head = self.open.loads_head and not compute.ray_address
        if compute.ray_address:
            self.device, self.products = f"Ray, {compute.device}", "each worker's own"
        else:
            self.use(model.device)
        return model

    def aligner(self) -> "Aligner":
        """The model's tokenizer, with no device and no weights."""
        from wordprobe.models.alignment import Aligner

        model = self.open.model
        is_open = model and (self.open.is_given or model.checkpoint == self.checkpoint)
        return model.aligner if model and is_open else Aligner(self.checkpoint)

    def use(self, device: "torch.device") -> None:
        from wordprobe.models.devices import describe_device
        from wordprobe.models.products import library

        self.device, self.products = describe_device(device), f"{library(device)}, without TF32"

    def runs(self) -> list[Checkpoint]:
        """The model's checkpoint for each seed or draw."""
        if self.open.is_given:
            return [self.checkpoint]
        return [replace(self.checkpoint, folder=run) for run in layout.runs(self.checkpoint.folder)]

    def steps(self) -> list[int]:
        """The steps of training after which a checkpoint was kept."""
        return [] if self.open.is_given else layout.steps(self.checkpoint.folder)

    def refused(self, error: CannotMeasureError, blank: R) -> R:
        """Return `blank` with the refusal recorded. If only this was asked for, raise `error`."""
        if self.is_alone:
            raise error
        return blank.model_copy(update={"refusal": error.reason})
