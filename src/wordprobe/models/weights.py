"""A folder's files of weights: safetensors, or else pickles, of which only tensors are read."""

import json
import pickle
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from safetensors import safe_open

from wordprobe.errors import WordprobeError
from wordprobe.models.refusals import reading

EMBEDDINGS = re.compile(r"\.(embed_tokens|embed_in|word_embeddings|wte|shared)\.(\w+\.)?weight$")
# What DataParallel and torch.compile put into the names of a network that they wrap.
WRAPPERS = re.compile(r"^(module\.|_orig_mod\.)+|(?<=\.)_orig_mod\.")
SAFETENSORS = ["model*.safetensors", "adapter_model.safetensors"]
PICKLES = ["pytorch_model*.bin", "adapter_model.bin"]
# Of a model and of an adapter, the files that transformers and peft look for, in that order.
NAMES = (
    [
        name + end
        for name in ("model.safetensors", "pytorch_model.bin")
        for end in ("", ".index.json")
    ],
    ["adapter_model.safetensors", "adapter_model.bin"],
)


def weight_files(folder: Path) -> list[Path]:
    """The files of a whole model, and then that of an adapter, as far as `folder` has them."""
    whole, adapter = (
        sorted(folder.glob(safe)) or sorted(folder.glob(pickled))
        for safe, pickled in zip(SAFETENSORS, PICKLES, strict=True)
    )
    # An index may give its shards any names.
    return sorted({*whole, *filter(Path.is_file, model_files(folder))}) + adapter


def adapter_file(folder: Path) -> Path | None:
    return next((path for path in weight_files(folder) if path.stem == "adapter_model"), None)


def model_files(folder: Path) -> list[Path]:
    """The files that transformers would read: a single one, or the shards that an index lists."""
    for path in filter(Path.is_file, (folder / name for name in NAMES[0])):
        paths = [folder / name for name in shards(path)] if path.suffix == ".json" else [path]
        if any(path.is_file() for path in paths):  # the index of the other kind comes along
            return paths
    return []


def shards(index: Path) -> list[str]:
    with reading(index.parent):
        return sorted({Path(s).name for s in json.loads(index.read_bytes())["weight_map"].values()})


def adapter_vocabulary(folder: Path) -> int | None:
    """How many embeddings an adapter brings in place of its base's, if any."""
    with open_weights(list(filter(None, [adapter_file(folder)]))) as stored:
        tables = [weight for name, weight in stored.items() if EMBEDDINGS.search(name)]
        return next((shape_of(table)[0] for table in tables), None)


def shape_of(weight: Any) -> list[int]:
    """Of one of `open_weights`, which is not read for that."""
    return list(weight.shape if hasattr(weight, "shape") else weight.get_shape())


@contextmanager
def open_weights(files: list[Path], dtype: Any = None) -> Iterator[dict[str, Any]]:
    """Each weight by its name. One from safetensors is read only when it is indexed.

    The files are not mapped, because their pages would count as a second copy of the model.
    """
    weights: dict[str, Any] = {}
    with ExitStack() as stack:
        for path in files:
            if path.suffix == ".bin":
                weights |= read_pickle(path, dtype)
            else:
                file = stack.enter_context(safe_open(path, "pt", backend="pread"))
                weights |= {name: file.get_slice(name) for name in file.keys()}  # noqa: SIM118
        yield {WRAPPERS.sub("", name): weight for name, weight in weights.items()}


def weight_names(folder: Path) -> list[str]:
    names: list[str] = []
    for path in model_files(folder):
        if path.suffix == ".bin":
            names += read_pickle(path)
        else:
            with safe_open(path, "numpy") as file:  # which spares importing torch
                names += file.keys()
    return [WRAPPERS.sub("", name) for name in names]


def read_pickle(path: Path, dtype: Any = None) -> dict[str, Any]:
    """Through torch's restricted loader, which builds tensors and runs no code."""
    import torch

    refusal = WordprobeError(
        f"{path} holds something other than named tensors, so it was not loaded, and nothing in it "
        "was run. If it is a training's state, save its `state_dict` alone. Otherwise get "
        "a new copy, or one in safetensors."
    )
    try:
        content = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise refusal from error
    if not isinstance(content, dict) or not all(map(torch.is_tensor, content.values())):
        raise refusal
    for name, tensor in content.items():  # in place, so that each original is freed at once
        if dtype and tensor.is_floating_point():
            content[name] = tensor.to(dtype)
    return {WRAPPERS.sub("", name): tensor for name, tensor in content.items()}


def convert_pickles(source: Path, target: Path) -> None:
    """Write the pickled weights of the folder `source` into `target`, as safetensors."""
    shards = [path for path in model_files(source) if path.suffix == ".bin"]
    places: dict[str, str] = {}
    for path in shards:
        name = f"{path.stem.removeprefix('pytorch_')}.safetensors"
        places |= dict.fromkeys(_convert(path, target / name), name)
    if shards and shards[0].name != "pytorch_model.bin":
        index = json.dumps({"metadata": {}, "weight_map": places})
        (target / "model.safetensors.index.json").write_text(index)
    adapter = adapter_file(source)
    if adapter and adapter.suffix == ".bin":
        _convert(adapter, target / "adapter_model.safetensors")


def _convert(source: Path, target: Path) -> list[str]:
    from safetensors.torch import save_file

    tensors = read_pickle(source)
    for name, tensor in tensors.items():  # safetensors takes no weights that share memory
        tensors[name] = tensor.contiguous().clone()
    save_file(tensors, target, {"format": "pt"})
    return list(tensors)
