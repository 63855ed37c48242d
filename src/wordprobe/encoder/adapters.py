"""peft adapters: reading one onto its base, and making one with LoRA."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import peft
import torch
from transformers.pytorch_utils import Conv1D

from wordprobe.encoder.checkpoints import BASE_FOLDER, Checkpoint
from wordprobe.encoder.networks import encoder_weights
from wordprobe.encoder.refusals import reading, unsupported
from wordprobe.encoder.task_heads import head_parts
from wordprobe.encoder.weights import adapter_file, open_weights
from wordprobe.errors import WordprobeError

WRAPPER = "base_model.model."  # what peft puts before every name


def apply_adapter(folder: Path, network: Any, merge: bool) -> None:
    """Change `network` in place. The adapter may have been trained under any head."""
    path = adapter_file(folder)
    if path is None:
        raise WordprobeError(f"{folder} has no adapter_model.safetensors. Get a new copy.")
    with reading(folder), open_weights([path]) as stored, torch.random.fork_rng(devices=[]):
        config = peft.PeftConfig.from_pretrained(str(folder))
        if config.is_prompt_learning:
            raise unsupported(folder, "its adapter adds virtual tokens, and changes no weight")
        if getattr(config, "trainable_token_indices", None):
            remedy = "Merge it with peft's `merge_and_unload`, and give the model that this saves."
            raise unsupported(folder, "its adapter trains single tokens", remedy)
        config.task_type, config.base_model_name_or_path = None, None
        weights = {name: weight[...] for name, weight in stored.items()}
        holder, prefix = _as_trained(network, [name.removeprefix(WRAPPER) for name in weights])
        adapted: Any = peft.get_peft_model(holder, config)
        wanted = peft.get_peft_model_state_dict(adapted, save_embedding_layers=False)
        # peft passes over both faults, and leaves the base model as it was.
        missing = sorted(name for name in wanted.keys() - weights.keys() if "pooler" not in name)
        if not missing:
            report: Any = peft.set_peft_model_state_dict(adapted, weights)
            inside = [name for name in report.unexpected_keys if name.startswith(WRAPPER + prefix)]
            names = [name.removeprefix(WRAPPER + prefix) for name in inside]
            missing = encoder_weights(names, network)
        if missing:
            raise WordprobeError(
                f"The adapter in {folder} does not fit its base model: only one of them has "
                f"{missing[0]}. Check `base_model_name_or_path` in adapter_config.json."
            )
        if merge:
            adapted.merge_and_unload()
    network.requires_grad_().eval()


def add_lora(model: Any, rank: int, alpha: float, dropout: float, targets: Sequence[str]) -> Any:
    """Freeze all of `model` but its head and new LoRA weights. Returns what `save_lora` takes.

    Without `targets`, every linear map of the layers is adapted.
    """
    heads = list(head_parts(model))
    poolers = ["pooler"] if getattr(model.base_model, "pooler", None) is not None else []
    names = lora_targets(model, targets)
    config = peft.LoraConfig(
        r=rank,
        lora_alpha=alpha,  # type: ignore[arg-type]
        lora_dropout=dropout,
        # As a pattern, because peft would save a list in a different order each time.
        target_modules=rf".*\.\d+\.(.*\.)?({'|'.join(names)})",
        fan_in_fan_out=any(isinstance(module, Conv1D) for module in model.modules()),
        modules_to_save=heads + poolers,
    )
    adapted = peft.get_peft_model(model, config)
    for parameter in model.parameters():
        if parameter.requires_grad:  # small updates would be lost in bfloat16
            parameter.data = parameter.data.float()
    return adapted


def lora_targets(model: Any, wanted: Sequence[str]) -> Sequence[str]:
    """The last parts of the names of the layers' linear maps: those `wanted`, or else all."""
    present = {
        name.rpartition(".")[2]
        for name, module in model.named_modules()
        if isinstance(module, torch.nn.Linear | Conv1D) and re.search(r"\.\d+\.", name)
    }
    for target in wanted:
        if target not in present:
            raise WordprobeError(
                f"`training.lora.targets`: the model's layers have no linear map '{target}'. "
                f"Choose from {', '.join(sorted(present))}."
            )
    return wanted or sorted(present)


def save_lora(adapted: Any, base: Checkpoint, folder: Path) -> None:
    """Write the adapter with its base inside, so that the folder is a whole model."""
    adapted.active_peft_config.base_model_name_or_path = BASE_FOLDER
    adapted.save_pretrained(str(folder), save_embedding_layers=False)
    (folder / "README.md").unlink(missing_ok=True)  # an empty form
    base.copy_to(folder / BASE_FOLDER, link=True)


def _as_trained(network: Any, names: list[str]) -> tuple[Any, str]:
    """A module that holds the encoder where the adapter's `names` expect it, and that prefix."""
    bare = network.base_model
    parts = {name for name, _ in bare.named_children()}
    for first, second, *_ in (name.split(".") for name in names):
        if first not in parts and second in parts:
            if getattr(network, first, None) is bare:
                return network, f"{first}."
            holder: Any = torch.nn.ModuleDict({first: bare})
            holder.config, holder.base_model_prefix = bare.config, first  # peft reads both
            return holder, f"{first}."
    return bare, ""
