"""What can be known of a model before a study starts."""

from dataclasses import replace
from pathlib import Path

from wordprobe.encoder.checkpoints import Checkpoint, NotDownloadedError, find_model
from wordprobe.encoder.settings import Loading, Model, Precision
from wordprobe.errors import WordprobeError
from wordprobe.progress import notice

LARGE_BYTES = 2 * 10**9
PRETRAINING_PARTS = {
    "masked-LM head": "cls.predictions.",
    "next-sentence head": "cls.seq_relationship.",
    "pooler": "bert.pooler.",
}


def find_at_hand(model: Model, loading: Loading, home: Path) -> Checkpoint | None:
    """The model, if that takes no network: a folder, or a whole copy in the hub's cache."""
    try:
        checkpoint = find_model(model, loading, home, offline=True)
        checkpoint.weight_files()  # which finds an adapter's base
    except NotDownloadedError:
        return None
    return checkpoint


def is_large(checkpoint: Checkpoint) -> bool:
    return sum(path.stat().st_size for path in checkpoint.weight_files()) > LARGE_BYTES


def try_model(checkpoint: Checkpoint, load_large: bool = False) -> None:
    """Refuse a model that cannot be read right. It is tried on the CPU, which every machine has.

    Of a large one only the config and the tokenizer are read, unless `load_large` is set.
    """
    import torch

    from wordprobe.encoder.model import Encoder

    precision: Precision = "bfloat16" if is_large(checkpoint) else "float32"
    loading = checkpoint.loading.model_copy(update={"precision": precision})
    encoder = Encoder(replace(checkpoint, loading=loading), device=torch.device("cpu"))
    if load_large or not is_large(checkpoint):
        encoder.check()
        try:
            encoder.check_attention()
        except WordprobeError as error:
            notice(f"Warning: {error}")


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
