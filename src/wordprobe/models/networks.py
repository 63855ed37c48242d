"""Reading config.json, and putting a checkpoint's weights into its network."""

import copy
import inspect
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import torch
import transformers

from wordprobe.environment import default_variables
from wordprobe.errors import WordprobeError
from wordprobe.models.folders import ZERO_REMEDY, config_file
from wordprobe.models.refusals import needs_own_code, reading, unsupported
from wordprobe.models.weights import model_files, open_weights, shape_of, weight_names

SIZES = ("num_hidden_layers", "num_attention_heads", "hidden_size", "vocab_size")
# These name their weights after themselves, as in `bert.embeddings`.
NAMED_IN_WEIGHTS = {"albert", "bert", "distilbert", "electra", "ernie", "roformer"}
# Their encoders can stand alone, and a config saved from one no longer speaks of a decoder.
T5_FAMILY = {"t5", "mt5", "umt5"}
REFUSED = {
    "canine": "CANINE's deep layers have one vector for every four characters, not one for each",
    "funnel": "a Funnel Transformer pools its tokens, so its upper layers have no vector for each",
    "roc_bert": "RoCBert also reads each character's shape and sound, which wordprobe cannot give",
    "xlnet": "XLNet needs segment ids and padding on the left, and wordprobe gives it neither",
}
# transformers' reading threads have heaps of their own, and cannot reuse memory that we have freed.
ONE_READER = {"HF_DEACTIVATE_ASYNC_LOAD": "1"}
ALIGNMENT = 64
EXPANDED = ("fp8", "mxfp4")
# A device; or to spread a network over CUDA devices, the bytes that it may take on each.
Placement = torch.device | dict[int, int] | None
# What checkpoints carry inside the encoder, though it takes no part in a layer's vectors:
# poolers, constants that older releases of transformers saved, and leftovers of pretraining.
HARMLESS = re.compile(
    r"(^|\.)pooler\.|^embeddings_project\.|^decoder\.|^lm_head\.|"
    r"\.(position_ids|token_type_ids|inv_freq|masked_bias|causal_mask|version|_weight"
    r"|_float_tensor|attn\.bias|attention\.bias)$"
)
# Their text stacks read text just as they do when it comes with no image.
WITH_VISION = {"gemma3", "qwen3_5", "qwen3_5_moe"}
IN_TEXT_STACK = re.compile(r"^(model\.)?language_model\.(model\.)?(?!lm_head)")


def read_config(folder: Path, trusted: bool) -> Any:
    path = config_file(folder)
    if not path.is_file():
        raise WordprobeError(
            f"{folder} has no config.json. Give the folder of a Hugging Face model."
        )
    with reading(folder):
        stated = json.loads(path.read_bytes())
        if "model_type" in stated or "auto_map" in stated:
            _require_known_type(folder, stated)
            source = folder if path.name == "config.json" else path
            config = transformers.AutoConfig.from_pretrained(source, trust_remote_code=trusted)
        else:
            config = transformers.CONFIG_MAPPING[_evident_type(folder, stated)].from_dict(stated)
    config = text_config(folder, config, trusted)
    # Any other size shows in the shapes of the weights, but this one would just take its default.
    heads = (key for key in stated if key.endswith(("_heads", "_head")) and "key_value" not in key)
    if not any(heads) and "text_config" not in stated:
        key = config.attribute_map.get("num_attention_heads", "num_attention_heads")
        raise WordprobeError(f'{path} does not give the number of heads. Add the line "{key}".')
    return config


def text_config(folder: Path, config: Any, trusted: bool) -> Any:
    if config.model_type in WITH_VISION:
        config.text_config.tie_word_embeddings = config.tie_word_embeddings
        config = config.text_config
    _require_supported(folder, config, trusted)
    return config


def is_encoder_decoder(config: Any) -> bool:
    return config.is_encoder_decoder or config.model_type in T5_FAMILY


def types_in_weights(names: list[str]) -> set[str]:
    return {name.split(".")[0] for name in names} & NAMED_IN_WEIGHTS


def saved_classes(architectures: list[str] | None) -> list[Any]:
    """The classes that a config says it was saved from, as far as transformers has them."""
    found = (getattr(transformers, name, None) for name in architectures or ())
    return [candidate for candidate in found if hasattr(candidate, "base_model_prefix")]


def _require_known_type(folder: Path, stated: dict[str, Any]) -> None:
    if "auto_map" not in stated and stated["model_type"] not in transformers.CONFIG_MAPPING:
        raise unsupported(
            folder,
            f"transformers {transformers.__version__} has no model type '{stated['model_type']}'",
            "Correct `model_type` in config.json, or install a transformers that has it.",
        )


def _evident_type(folder: Path, stated: dict[str, Any]) -> str:
    """The one type to which the config's `architectures` and the names of the weights point."""
    candidates = types_in_weights(weight_names(folder))
    for saved in saved_classes(stated.get("architectures")):
        candidates.add(saved.config_class.model_type)
    if len(candidates) != 1:
        example = min(candidates, default="gpt2" if "n_embd" in stated else "bert")
        raise WordprobeError(
            f"{config_file(folder)} does not say which type of model this is, and the other "
            f'files leave it in doubt. Add a line such as "model_type": "{example}".'
        )
    return candidates.pop()


def _require_supported(folder: Path, config: Any, trusted: bool) -> None:
    if config.model_type in REFUSED:
        raise unsupported(folder, REFUSED[config.model_type])
    if not all(isinstance(getattr(config, name, None), int) for name in SIZES):
        raise unsupported(folder, "it is not a single stack of attention layers over text")
    has_code = bool(getattr(config, "auto_map", None))
    positions = getattr(config, "position_embedding_type", None) or "absolute"
    is_read = "position_embedding_type" in inspect.signature(type(config)).parameters
    if positions == "absolute" or is_read or (has_code and trusted):
        return
    if has_code:
        raise needs_own_code(folder)
    raise unsupported(
        folder,
        f"its `position_embedding_type` is '{positions}', which transformers would ignore, and "
        "run it with absolute positions",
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


def count_weights(folder: Path, config: Any, network_class: Any) -> int:
    """How many numbers the network's weights are. None is read."""
    with reading(folder), torch.device("meta"):
        network = network_class._from_config(copy.deepcopy(config))
    return sum(weight.numel() for weight in network.parameters())


def head_class(config: Any, trusted: bool) -> Any:
    """The class of the network under its masked-LM or next-token head, if it can have one."""
    if is_encoder_decoder(config):  # its head reads the decoder
        return None
    autos: list[Any] = [transformers.AutoModelForMaskedLM, transformers.AutoModelForCausalLM]
    for auto in autos[:: -1 if getattr(config, "is_decoder", False) else 1]:
        with suppress(ValueError), torch.device("meta"):  # transformers has no such head for it
            return type(auto.from_config(copy.deepcopy(config), trust_remote_code=trusted))
    return None


def load_network(
    folder: Path, config: Any, network_class: Any, dtype: torch.dtype, device: Placement
) -> Any:
    quantisation = getattr(config, "quantization_config", None) or {}
    is_expanded = quantisation.get("quant_method") in EXPANDED
    if is_expanded:  # else that depends on which cards the machine has
        config.quantization_config = quantisation | {"dequantize": True}
    room = device if isinstance(device, dict) else None
    with reading(folder), without_progress_bars(), default_variables(ONE_READER):
        files = model_files(folder)
        if not files:
            raise WordprobeError(
                f"{folder} has neither model.safetensors nor pytorch_model.bin. Give the folder of "
                "a PyTorch model."
            )
        # A missing pooler is drawn at random, which must not move the caller's draws.
        with open_weights(files, dtype) as weights, torch.random.fork_rng(devices=[]):
            weights = text_weights(weights)
            names = list(weights)
            _require_filled(folder, weights)
            _require_whole_blocks(folder, weights, quantisation.get("weight_block_size") or ())
            network, report = network_class.from_pretrained(
                None,
                config=config,
                state_dict=_renamed(weights, config, network_class),
                dtype=dtype,
                device_map="auto" if room else device,
                max_memory=room,
                use_kernels=False,  # which are fetched from the hub, and may have no gradient
                attn_implementation="eager" if needs_eager(config, network_class) else None,
                ignore_mismatched_sizes=True,  # so that they are in the report
                output_loading_info=True,
            )
    _require_fit(folder, network, report, names)
    if not network_class.__module__.startswith("transformers."):
        _restore_unsaved(network)
    if is_expanded:
        _cast_expanded(network, dtype)
    _require_plain(folder, network, dtype)
    _align(network)
    return network.eval()


@contextmanager
def without_progress_bars() -> Iterator[None]:
    """transformers shows one for each checkpoint that it reads or writes."""
    before = transformers.logging.set_tqdm_hook(
        lambda bar, arguments, options: bar(*arguments, **options | {"disable": True})
    )
    try:
        yield
    finally:
        transformers.logging.set_tqdm_hook(before)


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


def text_weights(weights: dict[str, Any]) -> dict[str, Any]:
    """Without a vision tower's, if there is one, and named as in a model of text alone."""
    if not any(map(IN_TEXT_STACK.match, weights)):
        return weights
    return {
        IN_TEXT_STACK.sub("model.", name).removeprefix("language_model."): weight
        for name, weight in weights.items()
        if IN_TEXT_STACK.match(name) or "lm_head." in name
    }


def _restore_unsaved(network: Any) -> None:
    """Tensors that a model's own code computes as it is built. transformers leaves them empty."""
    from accelerate import init_empty_weights

    with init_empty_weights(include_buffers=False), torch.random.fork_rng(devices=[]):
        fresh = type(network)._from_config(copy.deepcopy(network.config), dtype=network.dtype)
    saved = fresh.state_dict().keys()
    for place, module in fresh.named_modules():
        for name, value in (vars(module) | module._buffers).items():
            is_unsaved = f"{place}.{name}".lstrip(".") not in saved
            if torch.is_tensor(value) and is_unsaved and not value.is_meta:
                setattr(network.get_submodule(place), name, value.to(network.device))


def _cast_expanded(network: Any, dtype: torch.dtype) -> None:
    """MXFP4 is expanded to bfloat16, whatever was asked for."""
    for weight in network.parameters():
        if weight.dtype == torch.bfloat16:
            weight.data = weight.data.to(dtype)


def _require_plain(folder: Path, network: Any, dtype: torch.dtype) -> None:
    """Quantised weights must have been expanded, or `precision` would not be what is recorded."""
    for name, weight in network.named_parameters():
        if weight.dtype not in (dtype, torch.float32):
            reason = f"its weight {name} is quantised, and stays {weight.dtype}"
            raise unsupported(folder, reason, "Give the model as it was before it was quantised.")


def _align(network: Any) -> None:
    """Move weights to torch's own alignment: a product's rounding can depend on their address."""
    tables = {m.weight for m in network.modules() if isinstance(m, torch.nn.Embedding)}
    for parameter in network.parameters():
        if parameter.data_ptr() % ALIGNMENT and parameter not in tables:  # too large to copy
            parameter.data = parameter.data.clone()


def needs_eager(config: Any, network_class: Any) -> bool:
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


def _require_whole_blocks(folder: Path, weights: dict[str, Any], block: Sequence[int]) -> None:
    """transformers takes FP8's blocks for equal parts, and so misreads a last one that is short."""
    for name in (name for name in weights if f"{name}_scale_inv" in weights):
        sides = zip(shape_of(weights[name])[::-1], block[::-1], strict=False)
        if any(size > step and size % step for size, step in sides):
            reason = f"its FP8 weight {name} is no whole number of blocks of {list(block)}"
            raise unsupported(folder, reason, "Give the model as it was before it was quantised.")


def _require_filled(folder: Path, weights: dict[str, Any]) -> None:
    if empty := [
        name for name in weights if name.endswith("weight") and 0 in shape_of(weights[name])
    ]:
        raise WordprobeError(
            f"{folder} has empty weights, such as {min(empty)}, as DeepSpeed's ZeRO-3 saves them. "
            f"{ZERO_REMEDY}"
        )


def _require_fit(folder: Path, network: Any, report: dict[str, Any], names: list[str]) -> None:
    missing = sorted(name for name in report["missing_keys"] if "pooler" not in name)
    ignored = encoder_weights(report["unexpected_keys"], network)
    config = network.config
    if (missing or ignored) and _has_unused_code(network):
        raise needs_own_code(folder)
    if missing and (others := types_in_weights(names) - {network.base_model_prefix}):
        raise WordprobeError(
            f"{config_file(folder)} gives the type '{config.model_type}', but the weights are "
            f'named as in another. Change that line to "model_type": "{min(others)}".'
        )
    if len(missing) > len(names) / 2 and len(report["unexpected_keys"]) > len(names) / 2:
        raise WordprobeError(
            f"The weights in {folder} have other names than a model of the type "
            f"'{config.model_type}' has, such as {min(report['unexpected_keys'])}. If a class of "
            "your own wraps the network, save the inner one with `save_pretrained`."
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
            f"The weights in {folder} do not fit its config.json: {name} has the shape "
            f"{list(found)}, and not {list(wanted)}. Use the config.json that came with them."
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
