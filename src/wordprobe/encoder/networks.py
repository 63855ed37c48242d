"""Putting a checkpoint's weights into its network: all of them, once, in the type asked for."""

import copy
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
import transformers

from wordprobe.encoder.configs import (
    T5_FAMILY,
    is_encoder_decoder,
    saved_classes,
    types_in_weights,
)
from wordprobe.encoder.refusals import needs_own_code, reading, unsupported
from wordprobe.encoder.weights import model_files, open_weights
from wordprobe.errors import WordprobeError

# transformers' reading threads have heaps of their own, and cannot reuse memory that we have freed.
os.environ.setdefault("HF_DEACTIVATE_ASYNC_LOAD", "1")

ALIGNMENT = 64
# What checkpoints carry inside the encoder, though it takes no part in a layer's vectors:
# poolers, constants that older releases of transformers saved, and leftovers of pretraining.
HARMLESS = re.compile(
    r"(^|\.)pooler\.|^embeddings_project\.|^decoder\.|^lm_head\.|"
    r"\.(position_ids|token_type_ids|inv_freq|masked_bias|causal_mask|version|_weight"
    r"|_float_tensor|attn\.bias|attention\.bias)$"
)


class MissingHeadError(WordprobeError):
    """The layers are all there, but not the head that was asked for."""


def bare_class(folder: Path, config: Any, trusted: bool, with_decoder: bool = False) -> Any:
    """The class of the network without a head."""
    auto: Any = transformers.AutoModel
    if config.model_type in T5_FAMILY and not with_decoder:
        auto = transformers.AutoModelForTextEncoding
    with reading(folder), torch.device("meta"):
        return type(auto.from_config(copy.deepcopy(config), trust_remote_code=trusted))


def load_network(
    folder: Path, config: Any, network_class: Any, dtype: torch.dtype, device: torch.device | None
) -> Any:
    with reading(folder):
        files = model_files(folder)
        if not files:
            raise WordprobeError(
                f"{folder} has neither model.safetensors nor pytorch_model.bin. Give the folder of "
                "a PyTorch model."
            )
        # A missing pooler is drawn at random, which must not move the caller's draws.
        with open_weights(files, dtype) as weights, torch.random.fork_rng(devices=[]):
            names = list(weights)
            network, report = network_class.from_pretrained(
                None,
                config=config,
                state_dict=_renamed(weights, config, network_class),
                dtype=dtype,
                device_map=device,
                attn_implementation="eager" if _needs_eager(config, network_class) else None,
                ignore_mismatched_sizes=True,  # so that they are in the report
                output_loading_info=True,
            )
    _require_fit(folder, network, report, names)
    _align(network)
    return network.eval()


def text_stack(network: Any) -> Any:
    """The layers that are studied: an encoder-decoder's encoder, or else all."""
    return network.get_encoder() if is_encoder_decoder(network.config) else network


def encoder_weights(names: Iterable[str], network: Any) -> list[str]:
    """Those of a checkpoint's `names` that belong to the encoder, and not to a head."""
    prefix = f"{network.base_model_prefix}."
    parts = {name for name, _ in network.base_model.named_children()}
    return sorted(
        name
        for name in names
        if (name.startswith(prefix) or name.split(".")[0] in parts)
        and not HARMLESS.search(name.removeprefix(prefix))
    )


def _align(network: Any) -> None:
    """Move weights to torch's own alignment: a product's rounding can depend on their address."""
    tables = {m.weight for m in network.modules() if isinstance(m, torch.nn.Embedding)}
    for parameter in network.parameters():
        if parameter.data_ptr() % ALIGNMENT and parameter not in tables:  # too large to copy
            parameter.data = parameter.data.clone()


def _needs_eager(config: Any, network_class: Any) -> bool:
    """Fused attention gives no weights and leaves out Gemma 2's cap. Some cannot switch later."""
    is_capped = getattr(config, "attn_logit_softcapping", None) is not None
    return is_capped or not network_class._can_set_attn_implementation()


def _renamed(weights: dict[str, Any], config: Any, network_class: Any) -> dict[str, Any]:
    """Under a QA head, Llama and Qwen keep their layers in `transformer`, and not in `model`."""
    wanted = f"{network_class.base_model_prefix}."
    for saved in saved_classes(config.architectures):
        if saved.config_class is type(config):
            prefix = f"{saved.base_model_prefix}."
            return {
                wanted + name.removeprefix(prefix) if name.startswith(prefix) else name: weight
                for name, weight in weights.items()
            }
    return weights


def _require_fit(folder: Path, network: Any, report: dict[str, Any], names: list[str]) -> None:
    missing = sorted(name for name in report["missing_keys"] if "pooler" not in name)
    ignored = encoder_weights(report["unexpected_keys"], network)
    config = network.config
    if (missing or ignored) and _has_unused_code(network):
        raise needs_own_code(folder)
    if missing and (others := types_in_weights(names) - {network.base_model_prefix}):
        raise WordprobeError(
            f"{folder / 'config.json'} gives the type '{config.model_type}', but the weights are "
            f'named as in another. Change that line to "model_type": "{min(others)}".'
        )
    if missing:
        in_head = network.base_model is not network and not encoder_weights(missing, network)
        raise (MissingHeadError if in_head else WordprobeError)(
            f"{folder} is damaged: {len(missing)} weights are missing, such as {missing[0]}. "
            "Get a new copy."
        )
    if report["mismatched_keys"]:
        name, found, wanted = min(report["mismatched_keys"])
        raise WordprobeError(
            f"{folder} is damaged: {name} has the shape {list(found)}, and config.json asks for "
            f"{list(wanted)}. Get a new copy."
        )
    if ignored:
        raise unsupported(
            folder,
            f"transformers would run it without {len(ignored)} of its weights, such as "
            f"{ignored[0]}",
            "Check that config.json is the one that came with the weights.",
        )


def _has_unused_code(network: Any) -> bool:
    is_stock = type(network).__module__.startswith("transformers.")
    return is_stock and bool(getattr(network.config, "auto_map", None))
