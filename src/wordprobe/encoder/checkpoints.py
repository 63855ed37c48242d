"""Finding, copying, loading and saving Hugging Face checkpoints. Weights are never pickles."""

import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safetensors import SafetensorError

from wordprobe.encoder.settings import Loading
from wordprobe.errors import WordprobeError

CHECKPOINT_FILES = ["*.json", "*.txt", "*.model", "*.tiktoken", "model*.safetensors"]


def _transformers() -> Any:
    """Imported late, since that takes seconds that a probe on a stored dump need not pay."""
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return transformers


def _patterns(loading: Loading) -> list[str]:
    return [*CHECKPOINT_FILES, "*.py"] if loading.trust_remote_code else CHECKPOINT_FILES


def find_checkpoint(
    name: str, revision: str | None = None, loading: Loading = Loading(), home: Path = Path()
) -> "Checkpoint":
    """The one way to a model: a folder, here or in `home`, or else a name on the hub."""
    for local in (Path(name).expanduser(), home / name):
        if local.is_dir():
            return Checkpoint(local, loading)
    import huggingface_hub
    from huggingface_hub.utils.tqdm import disable_progress_bars

    huggingface_hub.logging.set_verbosity_error()
    if not sys.stderr.isatty():
        disable_progress_bars()
    try:
        folder = huggingface_hub.snapshot_download(
            name,
            revision=revision,
            allow_patterns=_patterns(loading),
            ignore_patterns=["*/*"],
        )
    except Exception as error:  # the hub and its HTTP client share no base class
        raise WordprobeError(
            f"Cannot get the model '{name}' ({type(error).__name__}): it is no folder, the hub "
            "did not supply it, and no copy is cached. Check its name and revision, and the "
            "network, or give the path of a folder."
        ) from error
    snapshot = Path(str(folder))
    return Checkpoint(snapshot, loading, revision=snapshot.name)


@dataclass(frozen=True)
class Checkpoint:
    """A model's files, and how they are read. Every analysis takes its model as one."""

    folder: Path
    loading: Loading = Loading()
    revision: str | None = None  # of a model from the hub

    def files(self) -> list[Path]:
        patterns = _patterns(self.loading)
        return sorted(path for pattern in patterns for path in self.folder.glob(pattern))

    def copy_to(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        for path in self.files():
            shutil.copyfile(path, folder / path.name)

    def config(self) -> Any:
        with self._reading():
            config = _transformers().AutoConfig.from_pretrained(self.folder, **self._options)
        needed = ("num_hidden_layers", "num_attention_heads", "hidden_size", "vocab_size")
        if config.is_encoder_decoder or not all(hasattr(config, name) for name in needed):
            raise self.unsupported("it is not a single stack of attention layers over text")
        return config

    def tokenizer(self) -> Any:
        self.config()
        with self._reading():
            tokenizer = _transformers().AutoTokenizer.from_pretrained(self.folder, **self._options)
        if not tokenizer.is_fast or len(tokenizer) <= len(tokenizer.all_special_ids):
            raise self.unsupported("it has no tokenizer that gives character offsets")
        return tokenizer

    def model(self, auto_class: Any = None) -> Any:
        """Load in float32. A task's head may be new; a missing weight of the encoder is a fault."""
        self.config()
        if not any(path.suffix == ".safetensors" for path in self.files()):
            raise WordprobeError(
                f"{self.folder} has no model.safetensors, and wordprobe loads no pickle. "
                "Convert the model with `save_pretrained`, and give that folder."
            )
        with self._reading():
            model, report = (auto_class or _transformers().AutoModel).from_pretrained(
                self.folder,
                dtype="float32",
                use_safetensors=True,
                output_loading_info=True,
                **self._options,
            )
        prefix = "" if model.base_model is model else f"{model.base_model_prefix}."
        missing = sorted(
            key for key in report["missing_keys"] if key.startswith(prefix) and "pooler" not in key
        )
        if missing:
            raise WordprobeError(
                f"{self.folder} is damaged: {len(missing)} weights are missing, such as "
                f"{missing[0]}. Get a new copy."
            )
        return model.eval()

    def save_variant(self, model: Any, folder: Path) -> None:
        """Write `model` with this checkpoint's tokenizer."""
        model.save_pretrained(folder)
        for path in self.files():
            if ".safetensors" not in path.name and not (folder / path.name).exists():
                shutil.copyfile(path, folder / path.name)

    def unsupported(self, reason: str) -> WordprobeError:
        return WordprobeError(
            f"The model in {self.folder} is not supported: {reason}. Choose an encoder such as "
            "BERT or XLM-R, or a decoder such as GPT-2."
        )

    @property
    def _options(self) -> dict[str, Any]:
        return {"trust_remote_code": self.loading.trust_remote_code}

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError, KeyError, RuntimeError, SafetensorError) as error:
            if "trust_remote_code" in str(error):
                raise WordprobeError(
                    f"The model in {self.folder} needs its own code. If you trust that code, set "
                    "`model.trust_remote_code: true`, or pass --trust-remote-code."
                ) from error
            raise WordprobeError(
                f"{self.folder} is damaged, or is no checkpoint that transformers knows "
                f"({str(error).splitlines()[0]}). Get a new copy."
            ) from error
