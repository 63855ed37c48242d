"""Tasks that the model cannot be tuned on, found before any long work."""

from wordprobe.analyses.tuning.keys import TuningKeys
from wordprobe.config import Params
from wordprobe.errors import WordprobeError
from wordprobe.models.checkpoints import Checkpoint
from wordprobe.tuning.heads import require_pretraining_heads


def check_files(params: Params, checkpoint: Checkpoint) -> None:
    pretrains = any(params.task[name].kind == "pretraining" for name in params.tasks)
    # The names in a pickle cannot be read without torch.
    if pretrains and all(path.suffix != ".bin" for path in checkpoint.weight_files()):
        require_pretraining_heads(checkpoint)


def try_tasks(params: Params, checkpoint: Checkpoint) -> None:
    from wordprobe.analyses.tuning.finetune import require_tunable

    for name in params.tasks:
        task = params.part(TuningKeys).task[name]
        try:
            require_tunable(task.kind, checkpoint, task.training)
        except WordprobeError as error:
            raise WordprobeError(f"task.{name}: {error}") from error
