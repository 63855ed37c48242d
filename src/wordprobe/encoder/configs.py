"""Reading config.json, and refusing the models that it alone shows to be beyond us."""

import inspect
import json
from pathlib import Path
from typing import Any

import transformers

from wordprobe.encoder.refusals import needs_own_code, reading, unsupported
from wordprobe.encoder.weights import weight_names
from wordprobe.errors import WordprobeError

# Its reports of unused heads are harmless, and `networks.py` judges the rest.
transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()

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


def read_config(folder: Path, trusted: bool) -> Any:
    path = folder / "config.json"
    if not path.is_file():
        raise WordprobeError(
            f"{folder} has no config.json. Give the folder of a Hugging Face model. If it has a "
            "bert_config.json, rename that."
        )
    with reading(folder):
        stated = json.loads(path.read_bytes())
        if "model_type" in stated or "auto_map" in stated:
            _require_known_type(folder, stated)
            config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=trusted)
        else:
            config = transformers.CONFIG_MAPPING[_evident_type(folder, stated)].from_dict(stated)
    _require_supported(folder, config, trusted)
    # Any other size shows in the shapes of the weights, but this one would just take its default.
    if not any(key.endswith(("_heads", "_head")) and "key_value" not in key for key in stated):
        key = config.attribute_map.get("num_attention_heads", "num_attention_heads")
        raise WordprobeError(f'{path} does not give the number of heads. Add the line "{key}".')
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
            f"{folder / 'config.json'} does not say which type of model this is, and the other "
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
