"""Fetching a model's files from the Hugging Face hub."""

import sys
from pathlib import Path

from wordprobe.encoder.weights import PICKLES, weight_files
from wordprobe.errors import WordprobeError


def download(name: str, revision: str | None, patterns: list[str]) -> Path:
    """The folder of a revision in the hub's cache. Its name is the revision's commit."""
    folder = _fetch(name, revision, patterns)
    if not weight_files(folder):  # many repositories hold both kinds, and one is enough
        folder = _fetch(name, folder.name, [*patterns, *PICKLES])
    return folder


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
