"""Make a control model: random weights, or the base model with some heads removed."""

from wordprobe import layout
from wordprobe.analyses.attention.results import AttentionResult, Head
from wordprobe.analyses.controls.ablation import RemovedHeads, best_heads, random_heads
from wordprobe.analyses.controls.settings import Ablation
from wordprobe.context import Context
from wordprobe.models.checkpoints import Checkpoint
from wordprobe.models.settings import Loading
from wordprobe.tuning.controls import save_random, save_without_heads


def run(
    context: Context, model: str, *, seed: int, ablation: Ablation, trust_remote_code: bool
) -> None:
    base = Checkpoint(layout.BASE_MODEL, Loading(trust_remote_code=trust_remote_code))
    folder = layout.model(model)
    runs: list[list[Head]] = []
    if model == "random":
        save_random(base, seed, folder)
    else:
        attention = AttentionResult.load(layout.result("attention", ablation.corpus))
        best = best_heads(attention, ablation.heads)
        runs = [best]
        if model == "ablate_random":
            runs = [random_heads(attention, best, seed + draw) for draw in range(ablation.draws)]
    for index, heads in enumerate(runs):
        save_without_heads(base, heads, layout.run(folder, index))
    RemovedHeads(runs=runs).save(layout.result("control", model))
