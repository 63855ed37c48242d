"""Control models: the same architecture with random weights, or with heads removed."""

import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import torch
from transformers import AutoModel

from wordprobe import layout
from wordprobe.errors import WordprobeError
from wordprobe.jobs import Job, Origin
from wordprobe.keys import BASE, Ablation
from wordprobe.models.checkpoints import Checkpoint
from wordprobe.models.language_head import with_language_head
from wordprobe.models.networks import text_stack
from wordprobe.models.refusals import CannotMeasureError
from wordprobe.scores.results import AttentionResult, Head, RemovedHeads

OUTPUT_PROJECTION = re.compile(
    r".*\.\d+\..*(attention\.(output\.)?dense|attn\.(c_proj|Wo)|SelfAttention\.o"
    r"|o_proj|out_proj|out_lin)"
)


def make_control(job: Job, *, seed: int, ablation: Ablation) -> RemovedHeads:
    model, folder = job.origin.model, job.root / layout.model(job.origin.model)
    if model == "random":
        save_random(job.parent, seed, folder)
        return RemovedHeads(runs=[])
    attention = AttentionResult.load(
        job.root / Origin("attention", model=BASE, corpus=ablation.corpus).result
    )
    best = best_heads(attention, ablation.heads)
    runs = [best]
    if model == "ablate_random":
        runs = [random_heads(attention, best, seed + draw) for draw in range(ablation.draws)]
    for index, heads in enumerate(runs):
        save_without_heads(job.parent, heads, layout.run(folder, index))
    return RemovedHeads(runs=runs)


def best_heads(result: AttentionResult, count: int) -> list[Head]:
    ranked = result.boundary_heads()
    if len(ranked) < count:
        raise WordprobeError(f"ablation.heads: only {len(ranked)} heads can be ranked. Lower it.")
    return sorted(ranked[:count])


def random_heads(result: AttentionResult, best: list[Head], seed: int) -> list[Head]:
    random = np.random.default_rng(seed)
    width = len(result.heads["curr"][0])
    chosen = []
    for layer, count in Counter(layer for layer, _ in best).items():
        others = [head for head in range(1, width + 1) if (layer, head) not in best]
        if len(others) < count:
            raise WordprobeError(
                f"ablation.heads: layer {layer} has too few other heads to compare with. Lower it."
            )
        chosen += [(layer, int(head)) for head in random.choice(others, count, replace=False)]
    return sorted(chosen)


def save_random(checkpoint: Checkpoint, seed: int, folder: Path) -> None:
    torch.manual_seed(seed)
    model = AutoModel.from_config(
        checkpoint.config(),
        dtype=getattr(torch, checkpoint.loading.precision),
        trust_remote_code=checkpoint.loading.trust_remote_code,
    )
    checkpoint.save_variant(model, folder)


@torch.no_grad()
def save_without_heads(
    checkpoint: Checkpoint, heads: Iterable[tuple[int, int]], folder: Path
) -> None:
    """Zero each (layer, head)'s inputs to its layer's output projection. Both count from 1."""
    # Half precision would round much of an adapter away as it is added into the weights.
    precision = "float32" if checkpoint.has_adapter else checkpoint.loading.precision
    try:
        model = with_language_head(checkpoint, precision)  # so that its own loss can be taken
    except CannotMeasureError:
        model = checkpoint.model(precision=precision)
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
