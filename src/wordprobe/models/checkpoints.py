"""Finding, copying, loading and saving Hugging Face checkpoints.

transformers is imported late, since that takes seconds that a probe on a stored dump need not pay.
"""

import json
import re
import shutil
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import filterfalse
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from wordprobe.corpora.sources import SourceFinder
from wordprobe.errors import WordprobeError
from wordprobe.models import refusals, weights
from wordprobe.models.folders import config_file, require_loadable, tokenizer_of_training
from wordprobe.models.hub import (
    COMMIT,
    DESCRIPTIONS,
    SPARE_FILE,
    NotDownloadedError,
    Repository,
    code_references,
)
from wordprobe.models.settings import Loading, ModelKeys, Precision
from wordprobe.models.start_token import inherited_start, keep_start
from wordprobe.storage import digest, file_hash, is_litter, link_or_copy, write_bytes

SMALL_FILES = ["*.json", "*.txt", "*.model", "*.tiktoken"]
ADAPTER_CONFIG = "adapter_config.json"
SETUP_FILES = [
    *("config.json", ADAPTER_CONFIG, "tokenizer*", "*tokens*.json"),
    *("vocab.*", "merges.txt", "*.model", "*.tiktoken", "*.py"),
]
TOKENIZER_FILES = [
    *("tokeniz*", "*tokens*.json", "vocab.*", "merges.txt", "*.model", "*.tiktoken", SPARE_FILE)
]
PLACES = {"base_model_name_or_path", "_name_or_path"}  # keys that change when a model is moved
BASE_FOLDER = "base"  # where a copy of an adapter keeps its base model
CODE_FOLDER = "code"  # where a copy keeps the code that its model takes from another repository
LEAST_USED = 0.9  # of its embeddings, by a model's own tokenizer
LARGE_BYTES = 2 * 10**9
PRETRAINING_PARTS = {
    "masked-LM head": "cls.predictions.",
    "next-sentence head": "cls.seq_relationship.",
    "pooler": "bert.pooler.",
}


@dataclass(frozen=True)
class Places:
    """Where a name is looked for."""

    finder: SourceFinder = field(default_factory=SourceFinder)
    revisions: dict[str, str] = field(default_factory=dict)
    offline: bool = False
    tokenizer_alone: bool = False  # then no weights are fetched, and no config is needed

    def folder(self, name: str) -> Path | None:
        path = self.finder.local(name)
        return path if path.is_dir() else None


def find_checkpoint(
    name: str,
    revision: str | None = None,
    loading: Loading = Loading(),
    revisions: dict[str, str] | None = None,
) -> "Checkpoint":
    """A folder, or else a name on the hub. `revisions` are of what it takes from others there."""
    return _with_tokenizer(_find(name, revision, loading, Places(revisions=revisions or {})))


def find_tokenizer(name: str, revision: str | None, loading: Loading) -> "Checkpoint":
    return _with_tokenizer(_find(name, revision, loading, Places(tokenizer_alone=True)))


def find_model(
    model: ModelKeys,
    loading: Loading,
    finder: SourceFinder,
    offline: bool = False,
    tokenizer_alone: bool = False,
) -> "Checkpoint":
    """The model that params.yaml names. Its `revisions` hold for an adapter's base too."""
    places = Places(finder, model.revisions, offline, tokenizer_alone)
    return _with_tokenizer(_find(model.name, model.revisions.get(model.name), loading, places))


def _with_tokenizer(checkpoint: "Checkpoint") -> "Checkpoint":
    name = checkpoint.loading.tokenizer
    if not name and (training := tokenizer_of_training(checkpoint.folder.absolute())):
        name = str(training)
    if not name:
        return checkpoint
    places = replace(checkpoint.places, tokenizer_alone=True)
    try:
        lender = _find(name, places.revisions.get(name), checkpoint.loading, places)
    except WordprobeError as error:
        raise WordprobeError(
            f"--tokenizer takes the folder or the name of a model that has one. {error}"
        ) from error
    return replace(checkpoint, lender=replace(lender, folder=lender.folder.resolve()))


def _find(name: str, revision: str | None, loading: Loading, places: "Places") -> "Checkpoint":
    if local := places.folder(name):
        require_loadable(local, needs_weights=not places.tokenizer_alone)
        return Checkpoint(local, loading, places=places)
    repository = Repository(name, revision, places.offline)
    snapshot = repository.fetch(not places.tokenizer_alone, loading.trust_remote_code)
    return Checkpoint(snapshot, loading, snapshot.name, places, frozenset(repository.wanted))


def _is_tokenizers(path: Path) -> bool:
    return any(map(path.match, TOKENIZER_FILES))


def _small_files(loading: Loading) -> list[str]:
    return [*SMALL_FILES, "*.py"] if loading.trust_remote_code else SMALL_FILES


@dataclass(frozen=True)
class Checkpoint:
    """A model's files, and how they are read. Every analysis takes its model as one.

    The folder holds a whole model, or a peft adapter, which names its base.
    """

    folder: Path
    loading: Loading = Loading()
    revision: str | None = None  # of a model from the hub
    places: Places = field(default_factory=Places)  # for an adapter's base
    own_names: frozenset[str] | None = None  # in the hub's cache, the only files that count
    lender: "Checkpoint | None" = None  # whose tokenizer it takes

    @property
    def has_adapter(self) -> bool:
        return (self.folder / ADAPTER_CONFIG).is_file()

    @property
    def is_stock(self) -> bool:
        """Whether only transformers' own layers run, with any adapter merged into them."""
        return self.loading.precision == "float32" or not self.has_adapter

    @property
    def is_spread(self) -> bool:
        """Whether its owner has put it on several devices. Files are on none."""
        return False

    @cached_property
    def base_name(self) -> str | None:
        """What an adapter calls its base. None if the folder has a whole model's weights."""
        with refusals.reading(self.folder):
            if not self.has_adapter or weights.model_files(self.folder):
                return None
            return self._adapter_settings().get("base_model_name_or_path") or ""

    @cached_property
    def base(self) -> "Checkpoint | None":
        name = self.base_name
        if name is None:
            return None
        remedy = f"Correct `base_model_name_or_path` in {self.folder / ADAPTER_CONFIG}."
        beside = (self.folder / BASE_FOLDER, self.folder / name)
        name = next((str(path) for path in beside if path.is_dir()), name)
        revision = self.places.revisions.get(name) or self._adapter_settings().get("revision")
        try:
            base = _find(name, revision, self.loading, self.places)
        except WordprobeError as error:
            raise WordprobeError(f"An adapter's base is missing. {error} {remedy}") from error
        if base.folder.resolve() == self.folder.resolve():
            raise WordprobeError(f"The adapter in {self.folder} names no base model. {remedy}")
        return base

    def named_files(self) -> dict[str, Path]:
        """Every file that is read, by its path in a copy. An adapter's include its base's."""
        paths = sorted([*self._small_paths(), *self._weight_paths()])
        named = {path.name: path for path in paths}
        named |= {f"{CODE_FOLDER}/{path.name}": path for path in self._borrowed_code}
        if self.base:
            named |= {f"{BASE_FOLDER}/{n}": path for n, path in self.base.named_files().items()}
        return named

    @cached_property
    def _borrowed_code(self) -> list[Path]:
        """Code that the model names in another repository. `revisions` can pin that."""
        references = code_references(self.folder) if self.loading.trust_remote_code else ()
        homes = {home for home, _ in references if home}
        if len(homes) > 1:
            raise self.unsupported("it takes its code from several other repositories")
        if not homes or (self.folder / CODE_FOLDER).is_dir():
            return sorted(self.folder.glob(f"{CODE_FOLDER}/*.py")) if homes else []
        (name,) = homes
        if local := self.places.folder(name):
            return sorted(local.glob("*.py"))
        repository = Repository(name, self.places.revisions.get(name), self.places.offline)
        return repository.code([module for home, module in references if home])

    def code_revisions(self) -> dict[str, str]:
        """The commit of the repository on the hub from which the model takes code, if it does."""
        homes = (home for home, _ in code_references(self.folder) if home)
        commits = {path.parent.name for path in self._borrowed_code}
        own = dict(zip(homes, filter(COMMIT.fullmatch, commits), strict=False))
        return own | (self.base.code_revisions() if self.base else {})

    @cached_property
    def _setup_folder(self) -> Path:
        """What transformers reads besides the weights, such that it has no code to fetch."""
        if not self._borrowed_code:
            return self.folder
        scratch = vars(self)["_scratch"] = TemporaryDirectory()  # it lasts as long as we do
        for path in [*self._small_paths(), *self._borrowed_code]:
            content = path.read_bytes()
            if path.name in DESCRIPTIONS:
                content = re.sub(rb'"[^"]+--(\w+\.\w+")', rb'"\1', content)
            Path(scratch.name, path.name).write_bytes(content)
        return Path(scratch.name)

    @cached_property
    def _own_vocabulary(self) -> int | None:
        with refusals.reading(self.folder):
            return weights.adapter_vocabulary(self.folder) if self.base else None

    @cached_property
    def hashes(self) -> dict[str, str]:
        return {name: file_hash(path) for name, path in self.named_files().items()}

    def files(self) -> list[Path]:
        return list(self.named_files().values())

    def setup_hashes(self) -> dict[str, str]:
        """A hash of each file that decides, beside the weights, which vectors a text gets."""
        hashes = {}
        for name, path in self.named_files().items():
            if any(map(path.match, SETUP_FILES)) or path == config_file(path.parent):
                content = path.read_bytes()
                if path.name in ("config.json", ADAPTER_CONFIG):
                    settings = {k: v for k, v in json.loads(content).items() if k not in PLACES}
                    hashes[name] = digest(settings)
                else:
                    hashes[name] = digest(content.replace(b"\r\n", b"\n").hex())
        return hashes

    def weight_files(self) -> list[Path]:
        inherited = self.base.weight_files() if self.base else []
        return self._weight_paths() + inherited

    def weights_hash(self) -> str:
        return digest([file_hash(path) for path in self.weight_files()])

    def weight_names(self) -> list[str]:
        if self.base:
            return self.base.weight_names()
        with refusals.reading(self.folder):
            return weights.weight_names(self.folder)

    def copy_to(self, folder: Path, link: bool = False) -> None:
        """Pickles become safetensors. With `link`, weights share their disk where they can."""
        folder.mkdir(parents=True, exist_ok=True)
        for path in self._small_paths():
            shutil.copyfile(path, folder / path.name)
        for path in self._weight_paths():
            if path.suffix == ".safetensors":
                (link_or_copy if link else shutil.copyfile)(path, folder / path.name)
        weights.convert_pickles(self.folder, folder)
        for path in self._borrowed_code:
            write_bytes(folder / CODE_FOLDER / path.name, path.read_bytes())
        if self.base:
            self.base.copy_to(folder / BASE_FOLDER, link)

    def config(self) -> Any:
        from wordprobe.models.networks import read_config

        if self.base:
            config = self.base.config()
            config.vocab_size = self._own_vocabulary or config.vocab_size
            return config
        if self.places.tokenizer_alone and not config_file(self.folder).exists():
            from transformers import PreTrainedConfig

            from wordprobe.models.vocabulary import ANY_VOCABULARY

            return PreTrainedConfig.from_dict({"vocab_size": ANY_VOCABULARY})
        return read_config(self._setup_folder, self.loading.trust_remote_code)

    def tokenizer(self) -> Any:
        from wordprobe.models.vocabulary import ANY_VOCABULARY, read_tokenizer

        config = self.config()
        tokenizer = read_tokenizer(self.tokenizer_folder, config, self.loading.trust_remote_code)
        if self.lender and len(tokenizer) < LEAST_USED * config.vocab_size < ANY_VOCABULARY / 2:
            raise self.unsupported(
                f"the tokenizer that was named has {len(tokenizer):,} tokens, for "
                f"{config.vocab_size:,} embeddings",
                "Name the one that it was trained with. If it is that, copy its files into the "
                "model's folder.",
            )
        return tokenizer

    @property
    def tokenizer_folder(self) -> Path:
        from wordprobe.models.vocabulary import has_vocabulary

        if self.lender:
            return self.lender.tokenizer_folder
        if self.base and not has_vocabulary(self.folder):
            return self.base.tokenizer_folder
        return self._setup_folder

    def head_class(self) -> Any:
        from wordprobe.models.networks import head_class

        return head_class(self.config(), self.loading.trust_remote_code)

    def count_weights(self) -> int:
        """How many numbers its weights are, with those of a language head."""
        from wordprobe.models.networks import bare_class, count_weights

        config, trusted = self.config(), self.loading.trust_remote_code
        network_class = self.head_class() or bare_class(self.folder, config, trusted)
        return count_weights(self.folder, config, network_class)

    def model(
        self,
        network_class: Any = None,
        precision: Precision = "float32",
        merge: bool = True,
        device: Any = None,
    ) -> Any:
        """The network, read straight to its `Placement` or else the CPU; with no class, headless.

        An adapter is added into the weights, or without `merge` runs beside them.
        """

        import torch

        from wordprobe.models.networks import bare_class, load_network

        if self.base:
            network = self.base.model(network_class, precision, device=device)
        else:
            config, trusted = self.config(), self.loading.trust_remote_code
            network_class = network_class or bare_class(self.folder, config, trusted)
            network = load_network(
                self.folder, config, network_class, getattr(torch, precision), device
            )
        if self.has_adapter:
            from wordprobe.models.adapters import apply_adapter

            apply_adapter(self.folder, network, merge, self._own_vocabulary)
        return network

    def save_variant(self, model: Any, folder: Path) -> None:
        """Write `model` whole, with this checkpoint's tokenizer."""
        from wordprobe.models.networks import without_progress_bars

        with without_progress_bars():
            model.save_pretrained(folder)
        sources = Checkpoint(self.tokenizer_folder, self.loading)._small_paths()
        for path in sources + [path for path in self.files() if path.suffix == ".py"]:
            describes_weights = path.name == ADAPTER_CONFIG or path.name.endswith(".index.json")
            if not describes_weights and not (folder / path.name).exists():
                shutil.copyfile(path, folder / path.name)
        if token := inherited_start(self):
            keep_start(folder, token)

    def unsupported(self, reason: str, remedy: str = refusals.ANOTHER_MODEL) -> WordprobeError:
        return refusals.unsupported(self.folder, reason, remedy)

    def _small_paths(self) -> list[Path]:
        patterns = _small_files(self.loading)
        paths = (path for pattern in patterns for path in self.folder.glob(pattern))
        own = [path for path in paths if not is_litter(path) and self._is_own(path)]
        if not self.lender:
            return own
        lent = filter(_is_tokenizers, self.lender._small_paths())
        return [*filterfalse(_is_tokenizers, own), *lent]

    def _weight_paths(self) -> list[Path]:
        return list(filter(self._is_own, weights.weight_files(self.folder)))

    def _is_own(self, path: Path) -> bool:
        return self.own_names is None or path.name in self.own_names

    def _adapter_settings(self) -> dict[str, Any]:
        return json.loads((self.folder / ADAPTER_CONFIG).read_bytes())


def find_at_hand(model: ModelKeys, loading: Loading, finder: SourceFinder) -> Checkpoint | None:
    """The model, if that takes no network: a folder, or a whole copy in the hub's cache."""
    try:
        checkpoint = find_model(model, loading, finder, offline=True)
        checkpoint.named_files()  # which finds an adapter's base, and borrowed code
    except NotDownloadedError:
        return None
    return checkpoint


def is_large(checkpoint: Checkpoint) -> bool:
    return sum(path.stat().st_size for path in checkpoint.weight_files()) > LARGE_BYTES


def require_pretraining_heads(checkpoint: Checkpoint) -> None:
    names = checkpoint.weight_names()
    lacking = [
        part
        for part, prefix in PRETRAINING_PARTS.items()
        if not any(name.startswith(prefix) for name in names)
    ]
    if lacking:
        raise without_pretraining_heads(checkpoint, f"it has no {' and no '.join(lacking)}")


def without_pretraining_heads(checkpoint: Checkpoint, detail: str) -> WordprobeError:
    return WordprobeError(
        "Further pretraining needs BERT's masked-LM and next-sentence heads, which the model in "
        f"{checkpoint.folder} lacks ({detail}). Drop the task from `tasks`, or use a checkpoint "
        "that was saved with them."
    )
