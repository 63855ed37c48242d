"""Control models: the same architecture with random weights, or with heads removed."""

import re
from collections.abc import Iterable
from pathlib import Path

import torch
from transformers import AutoModel

from wordprobe.models.checkpoints import Checkpoint
from wordprobe.models.language_head import with_language_head
from wordprobe.models.networks import text_stack
from wordprobe.models.refusals import CannotMeasureError

OUTPUT_PROJECTION = re.compile(
    r".*\.\d+\..*(attention\.(output\.)?dense|attn\.(c_proj|Wo)|SelfAttention\.o"
    r"|o_proj|out_proj|out_lin)"
)


def save_random(checkpoint: Checkpoint, seed: int, folder: Path) -> None:
    torch.manual_seed(seed)
    model = AutoModel.from_config(
        checkpoint.config(),
        dtype=torch.float32,
        trust_remote_code=checkpoint.loading.trust_remote_code,
    )
    checkpoint.save_variant(model, folder)


@torch.no_grad()
def save_without_heads(
    checkpoint: Checkpoint, heads: Iterable[tuple[int, int]], folder: Path
) -> None:
    """Zero each (layer, head)'s inputs to its layer's output projection. Both count from 1."""
    try:
        model = with_language_head(checkpoint)  # so that its own loss can be taken
    except CannotMeasureError:
        model = checkpoint.model()
    modules = text_stack(model).named_modules()
    projections = [module for name, module in modules if OUTPUT_PROJECTION.fullmatch(name)]
    if len(projections) != model.config.num_hidden_layers:
        raise checkpoint.unsupported(
            "its heads cannot be removed one by one", "Drop the ablations from `controls`."
        )
    for layer, head in heads:
        projection = projections[layer - 1]
        # GPT-2's Conv1D keeps its weight the other way round.
        inputs_axis = 1 if isinstance(projection, torch.nn.Linear) else 0
        projection.weight.chunk(model.config.num_attention_heads, inputs_axis)[head - 1].zero_()
    checkpoint.save_variant(model, folder)
