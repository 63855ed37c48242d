"""A checkpoint under a task's head, whole or with LoRA, in the memory of one copy."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForPreTraining, BertForPreTraining
from transformers.initialization import no_init_weights
from transformers.pytorch_utils import Conv1D

from wordprobe.errors import WordprobeError
from wordprobe.models.checkpoints import (
    BASE_FOLDER,
    Checkpoint,
    is_large,
    require_pretraining_heads,
    without_pretraining_heads,
)
from wordprobe.models.networks import bare_class
from wordprobe.models.settings import Precision


def with_new_head(
    checkpoint: Checkpoint,
    auto_class: Any,
    labels: list[str],
    padding: int,
    precision: Precision,
    device: torch.device | None = None,
) -> Any:
    """The head is drawn from torch's generator, even if the checkpoint came with one."""
    config, trusted = checkpoint.config(), checkpoint.loading.trust_remote_code
    config.update({"id2label": dict(enumerate(labels)), "label2id": None, "problem_type": None})
    config.pad_token_id = padding  # by which a decoder finds the end of its text
    if is_large(checkpoint):
        with no_init_weights():  # drawing them all would take minutes, and the host's memory
            model = _random_model(checkpoint, auto_class, config, precision)
        model.tie_weights()
        _draw_head(model)
    else:
        model = _random_model(checkpoint, auto_class, config, precision)
    in_head = head_parameters(model)
    slots = {
        name: tensor
        for name, tensor in model.base_model.state_dict(keep_vars=True).items()
        if tensor not in in_head
    }
    for tensor in slots.values():  # the random weights go before the real ones come
        tensor.data = tensor.new_empty(0)
    network_class = type(model.base_model)
    if model.base_model is model:
        network_class = bare_class(checkpoint.folder, config, trusted, with_decoder=True)
    weights = checkpoint.model(network_class, precision, device=device).state_dict()
    if not slots.keys() <= weights.keys():
        raise checkpoint.unsupported("its weights do not fit under this task's head")
    for name, tensor in slots.items():
        tensor.data = weights[name]
    return model


def with_pretraining_heads(
    checkpoint: Checkpoint, precision: Precision, device: torch.device | None = None
) -> Any:
    _require_bert_with_heads(checkpoint)
    return checkpoint.model(BertForPreTraining, precision, device=device)


def outline(checkpoint: Checkpoint, auto_class: Any) -> Any:
    """A task's model without any weights, which shows whether there is one, and its modules."""
    if auto_class is AutoModelForPreTraining:
        _require_bert_with_heads(checkpoint)
    config = checkpoint.config()
    with torch.device("meta"):
        return _random_model(checkpoint, auto_class, config, "float32")


def head_parts(model: Any) -> dict[str, Any]:
    """The modules of a task's model that lie outside the network, and have weights."""
    return {
        name: part
        for name, part in model.named_children()
        if part not in _network_parts(model) and any(True for _ in part.parameters())
    }


def head_parameters(model: Any) -> set[Any]:
    """Embeddings that a masked-LM head shares count as the network's."""
    in_network = {parameter for part in _network_parts(model) for parameter in part.parameters()}
    return set(model.parameters()) - in_network


def _random_model(
    checkpoint: Checkpoint, auto_class: Any, config: Any, precision: Precision
) -> Any:
    trusted = checkpoint.loading.trust_remote_code
    try:
        return auto_class.from_config(
            config, dtype=getattr(torch, precision), trust_remote_code=trusted
        )
    except ValueError:
        raise checkpoint.unsupported(
            "transformers has no head for this kind of task on it", "Drop the task from `tasks`."
        ) from None


def _draw_head(model: Any) -> None:
    """As building the model does: each module's own start, and then the architecture's."""
    for module in (module for part in head_parts(model).values() for module in part.modules()):
        if hasattr(module, "reset_parameters"):
            module.reset_parameters()
        model._init_weights(module)


def _require_bert_with_heads(checkpoint: Checkpoint) -> None:
    model_type = checkpoint.config().model_type
    if model_type != "bert":
        raise without_pretraining_heads(checkpoint, f"its type is {model_type}")
    require_pretraining_heads(checkpoint)


def _network_parts(model: Any) -> list[Any]:
    if model.base_model is model:  # T5 for QA holds them itself
        return [model.shared, model.encoder, model.decoder]
    return [model.base_model]


def add_lora(model: Any, rank: int, alpha: float, dropout: float, targets: Sequence[str]) -> Any:
    """Freeze all of `model` but its head and new LoRA weights. Returns what `save_lora` takes.

    Without `targets`, every linear map of the layers is adapted.
    """
    import peft  # slow to import

    heads = list(head_parts(model))
    poolers = ["pooler"] if getattr(model.base_model, "pooler", None) is not None else []
    names = lora_targets(model, targets)
    config = peft.LoraConfig(
        r=rank,
        lora_alpha=alpha,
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
