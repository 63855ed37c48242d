"""Make a control model: random weights, or the base model with some heads removed."""

from wordprobe import layout
from wordprobe.analyses.attention.results import AttentionResult, Head
from wordprobe.analyses.controls.ablation import RemovedHeads, best_heads, random_heads
from wordprobe.encoder.surgery import save_random, save_without_heads
from wordprobe.stages.context import Context
from wordprobe.stages.models import open_checkpoint


def run(context: Context, control: str) -> None:
    seed, ablation = context.params.seed, context.params.ablation
    base, folder = open_checkpoint(context, layout.model("base")), layout.model(control)
    runs: list[list[Head]] = []
    if control == "random":
        save_random(base, seed, folder)
    else:
        attention = AttentionResult.load(layout.result("attention", ablation.corpus))
        best = best_heads(attention, ablation.heads)
        runs = [best]
        if control == "ablate_random":
            runs = [random_heads(attention, best, seed + draw) for draw in range(ablation.draws)]
    for index, heads in enumerate(runs):
        save_without_heads(base, heads, layout.run(folder, index))
    RemovedHeads(runs=runs).save(layout.result("control", control))
