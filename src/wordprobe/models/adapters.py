"""Putting a peft adapter into a network, so that it computes what peft computes unmerged."""

import re
from collections import Counter
from pathlib import Path
from typing import Any

import peft
import torch

from wordprobe.errors import WordprobeError
from wordprobe.models.networks import MissingHeadError, encoder_weights, text_weights
from wordprobe.models.refusals import reading, unsupported
from wordprobe.models.weights import adapter_file, open_weights

WRAPPER = "base_model.model."  # what peft puts before every name
BESIDE_VISION = ".language_model."
COPY = re.compile(r"\.(modules_to_save|original_module)\.")  # of a weight that is there anyway
REFUSED = {
    "is_prompt_learning": "adds virtual tokens, and changes no weight",
    "alora_invocation_tokens": "acts only after certain tokens",
    "trainable_token_indices": "trains single tokens",
    "layer_replication": "repeats layers",
    "lora_bias": "adds biases",
}
MERGE_IT = "If peft's `merge_and_unload` takes it, give the model that this saves."


def apply_adapter(folder: Path, network: Any, merge: bool, vocabulary: int | None) -> None:
    """Change `network` in place. The adapter may have been trained under any head."""
    path = adapter_file(folder)
    if path is None:
        raise WordprobeError(f"{folder} has no adapter_model.safetensors. Get a new copy.")
    with reading(folder), open_weights([path]) as stored, torch.random.fork_rng(devices=[]):
        config = peft.PeftConfig.from_pretrained(str(folder))
        for key, deed in REFUSED.items():
            if getattr(config, key, None):
                raise unsupported(folder, f"its adapter {deed}", MERGE_IT)
        config.task_type, config.base_model_name_or_path = None, None
        weights = {name: weight[...] for name, weight in stored.items() if not COPY.search(name)}
        if any(BESIDE_VISION in name for name in weights):
            weights = _of_text_stack(weights, config)
        if vocabulary and vocabulary != network.config.vocab_size:
            _resize(folder, network, vocabulary, list(weights))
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
            _untie_adapted(network)
            adapted.merge_and_unload()
    head = network.get_output_embeddings()
    if head is not None and head.weight is not network.get_input_embeddings().weight:
        network.config.tie_word_embeddings = False  # or a saved copy would tie them again
    network.requires_grad_().eval()


def _of_text_stack(weights: dict[str, Any], config: Any) -> dict[str, Any]:
    """Without what adapts a vision tower, and named, in `config` too, as for text alone."""
    kept = {
        name.removeprefix(WRAPPER): weight
        for name, weight in weights.items()
        if BESIDE_VISION in name or ".lm_head." in name
    }
    kept = text_weights(kept)
    adapted = (name.partition(".lora_")[0] for name in kept if ".lora_" in name)
    config.target_modules = {name.removeprefix("model.") for name in adapted}
    return {WRAPPER + name: weight for name, weight in kept.items()}


def _resize(folder: Path, network: Any, vocabulary: int, names: list[str]) -> None:
    """Make room for the adapter's embeddings. New rows are random until it fills them."""
    network.resize_token_embeddings(vocabulary, mean_resizing=False)
    head = network.get_output_embeddings()
    if head is None:
        return
    (place,) = (name for name, module in network.named_modules() if module is head)
    is_stored = any(f".{place}." in name and "lora_" not in name for name in names)
    # An embedding that peft saves as a module of its own is no longer tied to the head.
    is_tied = head.weight is network.get_input_embeddings().weight
    if not (is_stored or (is_tied and any(".base_layer.weight" in name for name in names))):
        raise MissingHeadError(f"The adapter in {folder} has more tokens than its base's head.")


def _untie_adapted(network: Any) -> None:
    """Merging into a weight that two modules share would change the other one too."""
    uses = Counter(weight for _, weight in network.named_parameters(remove_duplicate=False))
    for layer in (
        module.base_layer for module in network.modules() if hasattr(module, "base_layer")
    ):
        if uses[getattr(layer, "weight", None)] > 1:
            layer.weight = torch.nn.Parameter(layer.weight.detach().clone())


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
