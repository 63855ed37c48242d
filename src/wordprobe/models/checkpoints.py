"""Finding, copying, loading and saving Hugging Face checkpoints.

transformers is imported late, since that takes seconds that a probe on a stored dump need not pay.
"""

import json
import shutil
import sys
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from wordprobe.corpora.sources import SourceFinder
from wordprobe.errors import WordprobeError
from wordprobe.models import refusals, weights
from wordprobe.models.settings import Loading, ModelKeys, Precision
from wordprobe.models.weights import PICKLES, is_complete, weight_files
from wordprobe.storage import digest, file_hash, is_litter, link_or_copy

SMALL_FILES = ["*.json", "*.txt", "*.model", "*.tiktoken"]
ADAPTER_CONFIG = "adapter_config.json"
SETUP_FILES = [
    *("config.json", ADAPTER_CONFIG, "tokenizer*", "*tokens*.json"),
    *("vocab.*", "merges.txt", "*.model", "*.tiktoken"),
]
PLACES = {"base_model_name_or_path", "_name_or_path"}  # keys that change when a model is moved
BASE_FOLDER = "base"  # where a copy of an adapter keeps its base model
LARGE_BYTES = 2 * 10**9
PRETRAINING_PARTS = {
    "masked-LM head": "cls.predictions.",
    "next-sentence head": "cls.seq_relationship.",
    "pooler": "bert.pooler.",
}


class NotDownloadedError(Exception):
    """A model is needed that only the network could supply."""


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
    name: str, revision: str | None = None, loading: Loading = Loading()
) -> "Checkpoint":
    """A folder, or else a name on the hub."""
    return _find(name, revision, loading, Places())


def find_tokenizer(name: str, revision: str | None, loading: Loading) -> "Checkpoint":
    return _find(name, revision, loading, Places(tokenizer_alone=True))


def find_model(
    model: ModelKeys, loading: Loading, finder: SourceFinder, offline: bool = False
) -> "Checkpoint":
    """The model that params.yaml names. Its `revisions` hold for an adapter's base too."""
    places = Places(finder, model.revisions, offline)
    return _find(model.name, model.revisions.get(model.name), loading, places)


def _find(name: str, revision: str | None, loading: Loading, places: "Places") -> "Checkpoint":
    if local := places.folder(name):
        return Checkpoint(local, loading, places=places)
    if places.offline:
        snapshot = cached_folder(name, revision)
        if snapshot is None or (loading.trust_remote_code and not any(snapshot.glob("*.py"))):
            raise NotDownloadedError(f"The model '{name}' has not been downloaded.")
    elif places.tokenizer_alone:
        snapshot = _fetch(name, revision, _small_files(loading))
    else:
        snapshot = download(name, revision, [*_small_files(loading), *weights.SAFETENSORS])
    return Checkpoint(snapshot, loading, snapshot.name, places)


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

    @property
    def has_adapter(self) -> bool:
        return (self.folder / ADAPTER_CONFIG).is_file()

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
        paths = sorted([*self._small_paths(), *weights.weight_files(self.folder)])
        named = {path.name: path for path in paths}
        if self.base:
            named |= {f"{BASE_FOLDER}/{n}": path for n, path in self.base.named_files().items()}
        return named

    @cached_property
    def hashes(self) -> dict[str, str]:
        return {name: file_hash(path) for name, path in self.named_files().items()}

    def files(self) -> list[Path]:
        return list(self.named_files().values())

    def setup_hashes(self) -> dict[str, str]:
        """A hash of each file that decides, beside the weights, which vectors a text gets."""
        hashes = {}
        for name, path in self.named_files().items():
            if any(path.match(pattern) for pattern in SETUP_FILES):
                content = path.read_bytes()
                if path.name in ("config.json", ADAPTER_CONFIG):
                    settings = {k: v for k, v in json.loads(content).items() if k not in PLACES}
                    hashes[name] = digest(settings)
                else:
                    hashes[name] = digest(content.replace(b"\r\n", b"\n").hex())
        return hashes

    def weight_files(self) -> list[Path]:
        inherited = self.base.weight_files() if self.base else []
        return weights.weight_files(self.folder) + inherited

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
        for path in weights.weight_files(self.folder):
            if path.suffix == ".safetensors":
                (link_or_copy if link else shutil.copyfile)(path, folder / path.name)
        weights.convert_pickles(self.folder, folder)
        if self.base:
            self.base.copy_to(folder / BASE_FOLDER, link)

    def config(self) -> Any:
        from wordprobe.models.networks import read_config

        if self.base:
            return self.base.config()
        if self.places.tokenizer_alone and not (self.folder / "config.json").exists():
            from transformers import PreTrainedConfig

            return PreTrainedConfig.from_dict({"vocab_size": sys.maxsize})
        return read_config(self.folder, self.loading.trust_remote_code)

    def tokenizer(self) -> Any:
        from wordprobe.models.vocabulary import read_tokenizer

        return read_tokenizer(self.tokenizer_folder, self.config(), self.loading.trust_remote_code)

    @property
    def tokenizer_folder(self) -> Path:
        from wordprobe.models.vocabulary import has_vocabulary

        if self.base and not has_vocabulary(self.folder):
            return self.base.tokenizer_folder
        return self.folder

    def model(
        self,
        network_class: Any = None,
        precision: Precision = "float32",
        merge: bool = True,
        device: Any = None,
    ) -> Any:
        """The network, read straight to `device` or else the CPU; without a class, with no head.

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
            from wordprobe.models.networks import apply_adapter

            apply_adapter(self.folder, network, merge)
        return network

    def save_variant(self, model: Any, folder: Path) -> None:
        """Write `model` whole, with this checkpoint's tokenizer."""
        model.save_pretrained(folder)
        sources = Checkpoint(self.tokenizer_folder, self.loading)._small_paths()
        for path in sources + [path for path in self.files() if path.suffix == ".py"]:
            describes_weights = path.name == ADAPTER_CONFIG or path.name.endswith(".index.json")
            if not describes_weights and not (folder / path.name).exists():
                shutil.copyfile(path, folder / path.name)

    def unsupported(self, reason: str, remedy: str = refusals.ANOTHER_MODEL) -> WordprobeError:
        return refusals.unsupported(self.folder, reason, remedy)

    def _small_paths(self) -> list[Path]:
        patterns = _small_files(self.loading)
        paths = (path for pattern in patterns for path in self.folder.glob(pattern))
        return [path for path in paths if not is_litter(path)]

    def _adapter_settings(self) -> dict[str, Any]:
        return json.loads((self.folder / ADAPTER_CONFIG).read_bytes())


def download(name: str, revision: str | None, patterns: list[str]) -> Path:
    """The folder of a revision in the hub's cache. Its name is the revision's commit."""
    folder = _fetch(name, revision, patterns)
    if not weight_files(folder):  # many repositories hold both kinds, and one is enough
        folder = _fetch(name, folder.name, [*patterns, *PICKLES])
    return folder


def cached_folder(name: str, revision: str | None) -> Path | None:
    """That folder, if its weights and tokenizer have been downloaded. The network is not asked."""
    from huggingface_hub import try_to_load_from_cache

    for file in ("config.json", "adapter_config.json"):
        with suppress(ValueError):  # no name that the hub would take
            path = try_to_load_from_cache(name, file, revision=revision)
            if isinstance(path, str) and _is_whole(Path(path).parent):
                return Path(path).parent
    return None


def _is_whole(folder: Path) -> bool:
    """Another program may have fetched only a part of the model."""
    has_tokenizer = any((folder / name).exists() for name in ("tokenizer.json", "vocab.txt"))
    return has_tokenizer and is_complete(folder)


def _fetch(name: str, revision: str | None, patterns: list[str]) -> Path:
    import huggingface_hub
    from huggingface_hub.errors import GatedRepoError
    from huggingface_hub.utils.tqdm import disable_progress_bars

    huggingface_hub.logging.set_verbosity_error()
    if not sys.stderr.isatty():
        disable_progress_bars()
    try:
        folder = huggingface_hub.snapshot_download(
            name, revision=revision, allow_patterns=patterns, ignore_patterns=["*/*"]
        )
    except Exception as error:  # the hub and its HTTP client share no base class
        if isinstance(error, GatedRepoError) or isinstance(error.__cause__, GatedRepoError):
            raise WordprobeError(
                f"The model '{name}' is gated. Accept its terms on its page of the hub, and then "
                "log in with `hf auth login`, or set HF_TOKEN."
            ) from error
        raise WordprobeError(
            f"Cannot get the model '{name}' ({type(error).__name__}): it is no folder, the hub "
            "did not supply it, and no copy is cached. Check its name and revision, and the "
            "network, or give the path of a folder. A private model needs `hf auth login`."
        ) from error
    return Path(str(folder))


def find_at_hand(model: ModelKeys, loading: Loading, finder: SourceFinder) -> Checkpoint | None:
    """The model, if that takes no network: a folder, or a whole copy in the hub's cache."""
    try:
        checkpoint = find_model(model, loading, finder, offline=True)
        checkpoint.weight_files()  # which finds an adapter's base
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
