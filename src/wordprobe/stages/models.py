"""Opening a project's models, for the stages that run one."""

from pathlib import Path

from wordprobe.encoder.checkpoints import Checkpoint
from wordprobe.encoder.devices import describe_device
from wordprobe.encoder.model import Encoder
from wordprobe.stages.context import Context


def open_checkpoint(context: Context, folder: Path) -> Checkpoint:
    return Checkpoint(folder, context.params.model.trust_remote_code)


def open_encoder(context: Context, folder: Path, use_cluster: bool = True) -> Encoder:
    compute = context.params.compute
    if not use_cluster:
        compute = compute.model_copy(update={"ray_address": None})
    encoder = Encoder(open_checkpoint(context, folder), compute, context.params.precision)
    context.device = "Ray" if compute.ray_address else describe_device(encoder.device)
    return encoder
