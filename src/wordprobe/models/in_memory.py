"""A network and its tokenizer that the caller holds, in place of a folder."""

import copy
import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from types import MethodType
from typing import Any

import torch
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from wordprobe.errors import WordprobeError
from wordprobe.models.checkpoints import LEAST_USED, Checkpoint
from wordprobe.models.networks import (
    WITH_VISION,
    head_class,
    is_encoder_decoder,
    needs_eager,
    text_config,
    text_stack,
)
from wordprobe.models.refusals import ANOTHER_MODEL
from wordprobe.models.settings import Loading, Precision
from wordprobe.models.soundness import running
from wordprobe.progress import notice
from wordprobe.storage import digest

WRAPPED = ("_orig_mod", "module")  # where torch.compile and data parallelism keep a network
# Keys of a config that saving, a trainer or a task's head changes, and that move no vector.
INCIDENTAL = {
    *("_name_or_path", "architectures", "dtype", "transformers_version", "use_cache"),
    *("id2label", "label2id", "problem_type", "tie_word_embeddings"),
    *("pad_token_id", "bos_token_id", "eos_token_id"),
}


@dataclass(frozen=True)
class InMemory(Checkpoint):
    """It runs a twin that shares the network's tensors, so the network itself is never changed."""

    network: Any = None
    given_tokenizer: Any = None

    @classmethod
    def of(cls, pair: Any, loading: Loading) -> "InMemory":
        network, tokenizer = _unwrapped(pair)
        if any(weight.is_meta for weight in network.parameters()):
            raise WordprobeError(
                "Some of the network's weights are offloaded, or were never loaded. Put them all "
                "on devices, or give its folder."
            )
        found = cls(Path("memory"), loading, network=network, given_tokenizer=tokenizer)
        if found.is_spread and not any(hasattr(m, "_hf_hook") for m in network.modules()):
            raise WordprobeError(
                "The network lies on several devices, and nothing moves its inputs between them. "
                "Put it on one, or load it with a `device_map`."
            )
        if len(tokenizer) < LEAST_USED * network.config.get_text_config().vocab_size:
            notice("Warning: the tokenizer has far fewer tokens than the network. Is it its own?")
        return found

    @property
    def is_spread(self) -> bool:
        return len({weight.device for weight in self.network.parameters()}) > 1

    @property
    def name(self) -> str:
        return self.network.name_or_path or type(self.network).__name__

    @property
    def has_adapter(self) -> bool:
        return False

    @property
    def is_stock(self) -> bool:
        """Whether nothing but transformers' own code runs in its layers."""
        return not _is_altered(self.network.base_model)

    @property
    def is_altered(self) -> bool:
        """Whether a hook, an adapter or a replaced method runs anywhere, be it only in its head."""
        return _is_altered(self.network)

    def unsupported(self, reason: str, remedy: str = ANOTHER_MODEL) -> WordprobeError:
        if self.is_altered:
            remedy = (
                f"Check your hooks and replaced methods, which run in {self.loading.precision}."
            )
        return super().unsupported(reason, remedy)

    @cached_property
    def hashes(self) -> dict[str, str]:
        return self.identity | {"all weights": _tensors_hash(self.network.named_parameters())}

    @cached_property
    def identity(self) -> dict[str, str]:
        return identity(self)

    def weights_hash(self) -> str:
        return self.identity["weights"]

    def setup_hashes(self) -> dict[str, str]:
        return {part: hashed for part, hashed in self.identity.items() if part != "weights"}

    def weight_files(self) -> list[Path]:
        return []

    def config(self) -> Any:
        return text_config(self.folder, copy.deepcopy(self.network.config), trusted=True)

    def tokenizer(self) -> Any:
        return self.given_tokenizer

    def head_class(self) -> Any:
        has_head = self.network.get_output_embeddings() is not None
        return type(self.network) if has_head and not is_encoder_decoder(self.config()) else None

    def model(
        self,
        network_class: Any = None,
        precision: Precision = "float32",
        merge: bool = True,
        device: Any = None,
    ) -> Any:
        twin = _twin(self.network, getattr(torch, self.loading.precision))
        if twin.config.model_type in WITH_VISION:
            with torch.device("meta"):
                text = head_class(self.config(), trusted=False)(twin.config.text_config)
            text.model, text.lm_head = twin.base_model.language_model, twin.get_output_embeddings()
            twin = text
        # Any other implementation than these two is a kernel from elsewhere.
        is_plain = twin.config._attn_implementation in ("sdpa", "eager")
        if needs_eager(twin.config, type(twin)) or not is_plain:
            twin.set_attn_implementation("eager")
        return (twin if network_class else twin.base_model).eval()


def own_precision(pair: Any) -> Precision:
    """A CPU is slow in float16, and has room for a copy in float32."""
    network, _ = _unwrapped(pair)
    if network.dtype == torch.float16 and network.device.type != "cpu":
        return "float16"
    return "bfloat16" if network.dtype == torch.bfloat16 else "float32"


def _unwrapped(pair: Any) -> tuple[Any, Any]:
    """The network of transformers inside whatever wraps it, and the tokenizer."""
    is_pair = isinstance(pair, tuple | list) and len(pair) == 2
    network, tokenizer = pair if is_pair else (pair, None)
    for name in WRAPPED * 2:
        if not isinstance(network, PreTrainedModel):
            network = getattr(network, "_modules", {}).get(name, network)
    if hasattr(network, "get_base_model") and not network.active_peft_config.is_prompt_learning:
        network = network.get_base_model()  # which holds the adapter's layers
    if not (
        isinstance(network, PreTrainedModel) and isinstance(tokenizer, PreTrainedTokenizerBase)
    ):
        given = ", ".join(type(part).__name__ for part in (network, tokenizer) if part is not None)
        raise WordprobeError(
            "Give `model` as a name, a folder, or the pair (network, tokenizer) of "
            f"transformers, and not as {given or None}."
        )
    return network, tokenizer


def identity(checkpoint: Checkpoint) -> dict[str, str]:
    """Hashes of what gives the vectors, which are the same in memory and from any files."""
    stack = text_stack(checkpoint.model(precision=checkpoint.loading.precision))
    weights = stack.named_parameters()
    modules = [type(m).__name__ for name, m in stack.named_modules() if "pooler" not in name]
    is_altered = isinstance(checkpoint, InMemory) and not checkpoint.is_stock
    settings = {k: v for k, v in checkpoint.config().to_dict().items() if k not in INCIDENTAL}
    tokenizer = checkpoint.tokenizer()
    return {
        "weights": _tensors_hash(item for item in weights if "pooler" not in item[0]),
        "modules": digest(modules[1:]),
        "hooks or adapters": digest(_some_values(stack, checkpoint) if is_altered else None),
        "config": digest(json.loads(json.dumps(settings, default=str))),
        "tokenizer": digest([tokenizer.get_vocab(), tokenizer("Ａa É 猫が１，")["input_ids"]]),
    }


@torch.no_grad()
def _some_values(stack: Any, checkpoint: Checkpoint) -> list[float]:
    """No weight shows what a hook does, or which adapter is on. The vectors do."""
    with running(checkpoint.unsupported):
        vectors = stack(input_ids=torch.arange(8, device=stack.device)[None]).last_hidden_state
    return vectors[0, -1, :32].float().round(decimals=3).tolist()


def _tensors_hash(tensors: Iterable[tuple[str, torch.Tensor]]) -> str:
    hashed = hashlib.sha256()
    for name, tensor in sorted(tensors):
        hashed.update(name.encode())
        hashed.update(tensor.detach().cpu().float().contiguous().numpy().data)
    return hashed.hexdigest()


def _twin(network: Any, dtype: torch.dtype) -> Any:
    """New modules, config and gradients, around the same tensors and hooks."""
    shared: dict[int, Any] = {}
    for module in network.modules():
        held = (*vars(module).values(), *module.buffers(recurse=False))
        shared |= {id(part): part for part in (*filter(torch.is_tensor, held), *_hooks(module))}
    for weight in network.parameters():
        is_plain = type(weight) is torch.nn.Parameter and weight.is_floating_point()
        shared[id(weight)] = torch.nn.Parameter(weight.detach()) if is_plain else weight
    twin = copy.deepcopy(network, shared)
    for module in twin.modules():
        vars(module).pop("_compiled_call_impl", None)  # which would run the original
        _drop_kernels(module)
    if twin.dtype == dtype:
        return twin
    for name, weight in twin.named_parameters():
        if weight.is_floating_point() and "lora_" not in name:  # peft keeps those in float32
            weight.data = weight.data.to(dtype)
    # Buffers such as rotary frequencies stay exact, as they do in a model that is loaded.
    return twin.float() if dtype == torch.float32 else twin


def _drop_kernels(module: Any) -> None:
    """Give a twin's module its class's own code, where transformers put in the hub's.

    `reset_kernels` would also undo a method that the caller has replaced.
    """
    vars(module).pop("_use_kernels", None)  # or `eval` would bring them back
    for part in (module, *getattr(module, "_kernel_funcs", {}).values()):
        if vars(part).pop("_kernel_repo", None):
            setattr(part, _forward_name(part), MethodType(type(part).forward, part))


def _is_altered(network: Any) -> bool:
    for module in network.modules():
        homes = [getattr(hook, "__module__", "") for hook in _hooks(module)]
        homes.append(type(module).__module__.replace("torch.nn.modules", "transformers"))
        if _has_own_forward(module) or not all(h.startswith("transformers") for h in homes):
            return True
    return False


def _has_own_forward(module: Any) -> bool:
    """Whether the caller has replaced the method. A kernel does not count, since it is dropped."""
    method = getattr(getattr(module, _forward_name(module)), "__func__", None)
    return method is not type(module).forward and "_kernel_repo" not in vars(module)


def _forward_name(module: Any) -> str:
    """accelerate wraps `forward`, to move its inputs to the module's device."""
    return "_old_forward" if hasattr(module, "_hf_hook") else "forward"


def _hooks(module: torch.nn.Module) -> list[Any]:
    return [*module._forward_pre_hooks.values(), *module._forward_hooks.values()]
