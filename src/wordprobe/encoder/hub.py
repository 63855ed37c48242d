"""Fetching a model's files from the Hugging Face hub."""

import sys
from contextlib import suppress
from pathlib import Path

from wordprobe.encoder.weights import PICKLES, is_complete, weight_files
from wordprobe.errors import WordprobeError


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
