"""Fine-tune the base model on a task, once per seed. The tuned model has the task's name."""

from wordprobe import layout
from wordprobe.analyses.tuning.finetune import FineTuner
from wordprobe.analyses.tuning.settings import Training
from wordprobe.context import Context
from wordprobe.corpora.prepared import load_examples
from wordprobe.models.checkpoints import Checkpoint
from wordprobe.models.devices import choose_device, record_device
from wordprobe.models.settings import Loading
from wordprobe.storage import require_space

COPIES_PER_RUN = 4  # the result, and the weights with AdamW's two moments in the saved state


def run(
    context: Context,
    model: str,
    *,
    seed: int,
    repeats: int,
    kind: str,
    training: Training,
    loading: Loading,
) -> None:
    base = Checkpoint(layout.BASE_MODEL, loading)
    record_device(context, choose_device(context.compute.device, loading.precision))
    work = context.work_folder()
    size = sum(path.stat().st_size for path in base.files())
    copies = 1 if training.lora else COPIES_PER_RUN + len(training.probe_steps)
    require_space(work, size * copies * repeats)
    train, dev = (list(load_examples(layout.task_examples(model, s))) for s in ("train", "dev"))
    tuner = FineTuner(kind, base, train, dev, training)
    for index in range(repeats):
        tuner.fit(seed + index, layout.run(layout.model(model), index), work, context.compute)
    tuner.result().save(layout.result("finetune", model))
