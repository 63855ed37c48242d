"""Folders that look like a model's and cannot be loaded, each with its true cause."""

from pathlib import Path

from wordprobe.errors import WordprobeError
from wordprobe.models.hub import VOCABULARIES
from wordprobe.models.settings import CHECKPOINT
from wordprobe.models.weights import weight_files

LFS_POINTER = b"version https://git-lfs"
SHOWN = 3
ZERO_REMEDY = (
    "In the folder of its checkpoint, run `python zero_to_fp32.py . OUT`. Then copy config.json "
    "and the tokenizer's files into OUT, and give that folder."
)


def config_file(folder: Path) -> Path:
    """Google's and HFL's first releases call it bert_config.json."""
    usual, older = folder / "config.json", folder / "bert_config.json"
    return older if older.is_file() and not usual.exists() else usual


def lacks_tokenizer(folder: Path) -> bool:
    """Whether this is a whole model's folder without any file of a vocabulary."""
    return config_file(folder).is_file() and not _has_tokenizer(folder)


def _has_tokenizer(folder: Path) -> bool:
    return any((folder / name).exists() for name in (*VOCABULARIES, "tokenizer_config.json"))


def tokenizer_of_training(folder: Path) -> Path | None:
    """The folder above a checkpoint, if only that has a tokenizer, as Trainer may leave it."""
    is_lacking = CHECKPOINT.fullmatch(folder.name) and lacks_tokenizer(folder)
    return folder.parent if is_lacking and _has_tokenizer(folder.parent) else None


def checkpoints_in(folder: Path) -> dict[int, Path]:
    """The folders `checkpoint-<step>` directly in `folder`, in the order of their steps."""
    found: dict[int, Path] = {}
    for path in filter(Path.is_dir, folder.glob("checkpoint-*")):
        if match := CHECKPOINT.fullmatch(path.name):
            if (step := int(match[1])) in found:
                raise WordprobeError(f"{found[step]} and {path} are both step {step}. Move one.")
            found[step] = path
    return dict(sorted(found.items()))


def require_loadable(folder: Path, needs_weights: bool) -> None:
    weights = weight_files(folder) if needs_weights else []
    vocabularies = [folder / name for name in VOCABULARIES if (folder / name).is_file()]
    if pointer := next(filter(_is_pointer, weights + vocabularies[:1]), None):
        raise WordprobeError(
            f"{pointer} is only a pointer of Git LFS, and not the file itself. Install Git LFS, "
            f"and run `git lfs pull` in {folder}."
        )
    if weights or (vocabularies and not needs_weights):
        return
    if needs_weights and any(folder.glob("global_step*/*_model_states.pt")):
        raise WordprobeError(
            f"{folder} holds the shards of DeepSpeed's ZeRO, and no whole weights. {ZERO_REMEDY}"
        )
    inner = [path for path in (*folder.glob("*/"), *folder.glob("*/*/")) if weight_files(path)]
    if inner := sorted(path for path in inner if not path.name.startswith(".")):
        listed = ", ".join(map(str, inner[:SHOWN])) + (", ..." if inner[SHOWN:] else "")
        remedy = " `wordprobe series` takes all its checkpoints." if checkpoints_in(folder) else ""
        raise WordprobeError(
            f"{folder} holds no model itself.{remedy} For one model, give a folder inside it: "
            f"{listed}."
        )


def _is_pointer(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(LFS_POINTER)) == LFS_POINTER
