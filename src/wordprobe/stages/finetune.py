"""Fine-tune the base model on a task, once per seed."""

from wordprobe import layout
from wordprobe.analyses.tuning.finetune import FineTuner
from wordprobe.corpora.prepared import load_examples
from wordprobe.encoder.devices import choose_device, describe_device
from wordprobe.stages.context import Context
from wordprobe.stages.models import open_checkpoint
from wordprobe.storage import require_space

COPIES_PER_RUN = 4  # the result, and the weights with AdamW's two moments in the saved state


def run(context: Context, task: str) -> None:
    params, base = context.params, open_checkpoint(context, layout.model("base"))
    context.device = describe_device(choose_device(params.compute.device, params.precision))
    size = sum(path.stat().st_size for path in base.files())
    require_space(context.work, size * COPIES_PER_RUN * params.repeats)
    train, dev = (list(load_examples(layout.task_examples(task, s))) for s in ("train", "dev"))
    tuner = FineTuner(params.task[task].kind, base, train, dev, params.task[task].training)
    for index in range(params.repeats):
        folder = layout.run(layout.model(task), index)
        tuner.fit(params.seed + index, folder, context.work, params.compute)
    tuner.result().save(layout.result("finetune", task))
