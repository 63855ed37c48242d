"""The keys of `params.yaml`, typed. Their comments are the manual's reference."""

from pathlib import PurePath
from typing import Annotated, Literal, Self

from pydantic import (
    ConfigDict,
    Field,
    JsonValue,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from wordprobe.corpora.settings import TASK_KINDS, CorpusKeys, TaskData
from wordprobe.layout import AT_STEP
from wordprobe.models.settings import (
    Compute,
    ModelKeys,
    Precision,
    TokenChoice,
    model_label,
    pinned,
)
from wordprobe.settings import DisplayName, Fraction, Items, Label, Name, Settings

Decoding = Literal["boundary", "strict"]
Protocol = Literal["published", "equations"]
Recipe = Literal["converged", "paper"]
Control = Literal["random", "ablate_best", "ablate_random"]
ROWS = {"ngrams", "best_vs_random"}  # that stand among models in a table
BASE = "base"  # the model that `model.name` gives
OWN_CORPUS = "own"  # a corpus that was given as a file or a list, and so has no name
# Ids and paths use these where they otherwise have the name of a corpus or a task.
RESERVED = {BASE, "probes", "delta", "random", "ablate_best", "ablate_random"}
CONTROL_NAMES = {
    "random": "random weights",
    "ablate_best": "word heads removed",
    "ablate_random": "random heads removed",
}
TAGGING_NAMES = {
    "pos": "part-of-speech tagging",
    "entities": "entity tagging",
    "chunks": "chunking",
    "words": "word segmentation",
}
KIND_NAMES = {"qa": "question answering", "pretraining": "more pretraining"}


def is_found_checkpoint(model: str) -> bool:
    """Whether the model was found in a training's folder, and so has no entry of its own."""
    return AT_STEP in model


def entry_of(model: str) -> str:
    """The key of `further_models` that gives this model."""
    return model.partition(AT_STEP)[0]


class Attention(Settings):
    protocol: Protocol = "published"
    characters: PositiveInt | None = None  # the most that are read


class Features(Settings):
    # To probe; else all.
    layers: Annotated[Items[NonNegativeInt], Field(min_length=1)] | None = None
    # A layer that float16 would spoil is kept in float32.
    dtype: Literal["float16", "float32"] = "float16"
    store: bool = True  # false keeps no hidden states, and serves only the recipe `paper`


class PaperRecipe(Settings):
    learning_rate: PositiveFloat = 2e-5
    decay: NonNegativeFloat = 0.05  # the rate is divided by 1 + this × epoch
    dropout: Fraction = 0.1
    epochs: PositiveInt = 3
    batch_size: PositiveInt = 8
    updates: PositiveInt | None = None  # in place of `epochs`


class Probe(Settings):
    recipe: Recipe = "converged"
    decoding: Decoding = "boundary"
    c: PositiveFloat = 0.01  # scikit-learn's C
    c_choices: Items[PositiveFloat] = ()  # if any, each layer takes the best on dev, in place of c
    paper: PaperRecipe = PaperRecipe()
    selectivity: bool = False
    description_length: bool = False


class Curve(Settings):
    layer: NonNegativeInt | None = None  # else the best on dev
    sizes: Items[PositiveInt] = (500, 2000, 5000)  # in training characters
    samples: PositiveInt = 3  # of each size
    ngram_sizes: Items[PositiveInt] = (100_000,)  # further sizes, for n-grams alone


class Gaps(Settings):
    characters: PositiveInt | None = 100_000  # the most of train and of dev, as they are in memory
    # Each classifier takes the best on dev. Without any, it has the probe's `c`, or its choices.
    c_choices: Items[PositiveFloat] = (0.0001, 0.0003, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3)
    look_ahead: bool = False  # also read the second character after a position
    curve: Curve = Curve()


class Ablation(Settings):
    corpus: Name  # on which heads are ranked
    heads: PositiveInt = 8  # to remove
    draws: PositiveInt = 3  # of random heads
    loss_characters: PositiveInt | None = 8000  # the most of the test sentences


class Lora(Settings):
    rank: PositiveInt = 8
    alpha: PositiveFloat = 16
    dropout: Fraction = 0
    # The last parts of modules' names, such as `q_proj`. Without any, all linear maps.
    targets: Items[Annotated[str, Field(pattern=r"^\w+$")]] = ()


class Training(Settings):
    steps: PositiveInt | None = None  # or else `epochs`
    epochs: PositiveInt | None = None
    batch_size: PositiveInt = 32
    learning_rate: PositiveFloat = 2e-5
    head_learning_rate: PositiveFloat | None = None  # else the same
    warmup: Fraction = 0.1  # the share of the steps
    warmup_steps: NonNegativeInt | None = None  # in place of that share
    schedule: Literal["linear", "constant"] = "linear"  # whether the rate then falls to zero
    weight_decay: NonNegativeFloat = 0.01
    max_tokens: Annotated[int, Field(ge=16)] = 128  # longer inputs are cut, or read in windows
    masking: Literal["character", "word"] = "character"  # for pretraining
    micro_batch_size: PositiveInt | None = None  # gradients add up over parts of this size
    lora: Lora | None = None
    probe_steps: Items[PositiveInt] = ()  # after these steps too, the model is scored and probed

    @model_validator(mode="after")
    def _has_one_budget(self) -> Self:
        if (self.steps is None) == (self.epochs is None):
            raise ValueError("give either `steps` or `epochs`, and set the other to null")
        if self.steps and max(self.probe_steps, default=0) > self.steps:
            raise ValueError(f"`probe_steps` goes past the last step, {self.steps}")
        return self

    @property
    def head_rate(self) -> float:
        return self.head_learning_rate or self.learning_rate

    def rate_shares(self, steps: int) -> list[float]:
        """Return each step's share of the full learning rate. No step is wasted at zero."""
        rising = round(self.warmup * steps) if self.warmup_steps is None else self.warmup_steps
        warm_up = [(step + 1) / rising for step in range(min(rising, steps))]
        if self.schedule == "constant":
            return warm_up + [1.0] * (steps - rising)
        return warm_up + [(steps - step) / (steps - rising) for step in range(rising, steps)]


class Tracking(Settings):
    """MLflow's experiments are named `<experiment> studies` and `<experiment> stages`."""

    experiment: Annotated[str, Field(pattern=r"^\S(.*\S)?$", max_length=200)] = "wordprobe"


class Task(Settings):
    # Tagging, classification, qa or pretraining.
    kind: Annotated[str, Field(pattern=f"^({'|'.join(TASK_KINDS)})$")]
    data: TaskData
    training: Training
    model: Name = BASE  # the one that is tuned
    stand_in: Label | None = None
    paper_row: str | None = None  # the row of the paper's Table 4 to show beside it


class FurtherModel(Settings):
    """A model that is studied beside the base model, or a folder of `checkpoint-<step>`."""

    name: Annotated[str, Field(min_length=1)]
    checkpoints: bool = True  # false passes over any `checkpoint-<step>` in its folder
    revision: str | None = None
    trust_remote_code: bool = False
    tokens: TokenChoice = "auto"
    start_token: bool = True
    start_with: str | None = None  # else the base's if tuned from it, or its series' first step's
    tokenizer: str | None = None
    precision: Precision | None = None  # else the study's
    display_name: DisplayName | None = None
    measures: Items[Name] = ()  # besides the tokens, the probes, steering and new words
    series: Name | None = None  # with `step`, its place on a curve
    step: NonNegativeInt | None = None
    tuned_from_base: bool = False  # also give its shift from the base model

    @model_validator(mode="after")
    def _is_placed(self) -> Self:
        if (self.series is None) != (self.step is None):
            raise ValueError("give both `series` and `step`, or neither")
        return self


class OwnMeasure(Settings):
    """A user's measure. Any further key is an argument of its `compute`."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, JsonValue]
    code: Annotated[str, Field(min_length=1)]  # a Python file, or a package with a `MEASURE`

    @property
    def is_package(self) -> bool:
        return not self.code.endswith(".py")


class Params(Settings):
    """The keys that several jobs share. `runs.params` adds one for each other measure."""

    seed: Annotated[int, Field(ge=0, lt=2**31)]
    model: ModelKeys
    further_models: dict[Name, FurtherModel] = {}
    corpora: Annotated[Items[Name], Field(min_length=1)]
    tasks: Items[Name]  # the fine-tunings
    reprobe: Items[Name]  # the corpora to probe again after those
    controls: Items[Control]
    skip: Items[str] = ()  # measures that would else run
    measures: dict[Name, OwnMeasure] = {}
    more_measures: dict[Name, Items[Name]] = {}  # by tuned or control model
    repeats: PositiveInt  # seeds for each task
    precision: Precision
    attention: Attention
    features: Features
    probe: Probe
    gaps: Gaps = Gaps()
    ablation: Ablation
    compute: Compute = Compute()
    tracking: Tracking = Tracking()
    corpus: dict[Name, CorpusKeys]
    task: dict[Name, Task]

    def given_models(self) -> list[str]:
        """The base model, if there is one, and the further models."""
        return [BASE, *self.further_models] if self.model.name else list(self.further_models)

    def parent(self, model: str) -> str:
        """The model that a tuned or control model is made from. Any other is its own."""
        if model in self.task:
            return self.task[model].model
        return BASE if model in CONTROL_NAMES else model

    def ancestor(self, model: str) -> str:
        """The base or further model that this one goes back to, and is read like."""
        return self.parent(self.parent(model))

    def start_parent(self, model: str) -> str | None:
        """The model whose start token a further model takes, being a later state of that one."""
        further = self.further_models.get(model)
        if further is None or further.start_with:
            return None
        if further.tuned_from_base:
            return BASE
        if not further.series or is_found_checkpoint(model):
            return None
        first = next(iter(self.series()[further.series].values()))
        return None if first == model else self.start_parent(first) or first

    def source_of(self, model: str) -> ModelKeys:
        """Where the files of the model's ancestor come from."""
        if further := self.further_models.get(self.ancestor(model)):
            return pinned(further.name, further.revision, self.model.revisions)
        return self.model

    def runs(self, model: str) -> int:
        """How many checkpoints the model has: one for each seed, or draw of heads."""
        if model in self.task:
            return self.repeats
        return self.ablation.draws if model == "ablate_random" else 1

    def listed_measures(self, model: str) -> tuple[str, ...]:
        further = self.further_models.get(model)
        return further.measures if further else self.more_measures.get(model, ())

    def display_name(self, model: str) -> str:
        if model == BASE and not self.model.name:  # as the subject of the whole study
            return ", ".join(dict.fromkeys(map(self.entry_name, self.further_models)))
        if model == BASE:
            return self.model.display_name or model_label(self.model.name)
        if is_found_checkpoint(model):
            return f"{self.entry_name(model)}, step {self.further_models[model].step}"
        if model in self.further_models:
            return self.further_models[model].display_name or model
        if model in self.task:
            tuned = f"tuned on {self.task_name(model)}"
            parent = self.parent(model)
            return tuned if parent == BASE else f"{self.display_name(parent)} {tuned}"
        return CONTROL_NAMES.get(model, model)

    def entry_name(self, model: str) -> str:
        """What a further model is called, or the training that it was found in."""
        return self.further_models[model].display_name or entry_of(model)

    def series_name(self, series: str) -> str:
        first = next(iter(self.series()[series].values()))
        return self.entry_name(first) if is_found_checkpoint(first) else series

    def corpus_name(self, corpus: str) -> str:
        """What a corpus is called wherever it is shown."""
        keys = self.corpus.get(corpus)
        if keys and keys.display_name:
            return keys.display_name
        path = keys.sources[0].path if keys and corpus == OWN_CORPUS else None
        return PurePath(path).stem if path and PurePath(path).is_absolute() else corpus

    def task_name(self, name: str) -> str:
        task = self.task[name]
        if task.kind == "classification":
            return f"{name} classification"
        plain = TAGGING_NAMES[task.data.labels] if task.kind == "tagging" else KIND_NAMES[task.kind]
        return plain if plain == name else f"{plain} ({name})"

    def series(self) -> dict[str, dict[int, str]]:
        """For each series, its models in the order of their steps."""
        found: dict[str, dict[int, str]] = {}
        for name, model in sorted(self.further_models.items(), key=lambda item: item[1].step or 0):
            if model.series and model.step is not None:
                found.setdefault(model.series, {})[model.step] = name
        return found

    def ranked_models(self) -> list[str]:
        """The base and the further models; of a series, only the model that it ends in."""
        earlier = {name for steps in self.series().values() for name in list(steps.values())[:-1]}
        earlier |= {n for n in self.further_models if n != entry_of(n) in self.further_models}
        return [name for name in self.given_models() if name not in earlier]

    def is_only_on_curve(self, model: str, measure: str) -> bool:
        """Whether this result has no tables of its own, as a training has many checkpoints."""
        if not is_found_checkpoint(model) or measure in self.listed_measures(model):
            return False
        is_for_shift = measure == "probe" and self.further_models[model].tuned_from_base
        return not is_for_shift and model not in self.ranked_models()
