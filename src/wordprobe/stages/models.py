"""Opening a project's models, for the stages that run one."""

from pathlib import Path

from wordprobe.encoder.checkpoints import Checkpoint
from wordprobe.encoder.devices import describe_device
from wordprobe.encoder.model import Encoder
from wordprobe.stages.context import Context


def open_checkpoint(context: Context, folder: Path) -> Checkpoint:
    return Checkpoint(folder, context.params.model.trust_remote_code)


def open_encoder(context: Context, folder: Path) -> Encoder:
    params = context.params
    encoder = Encoder(open_checkpoint(context, folder), params.compute, params.precision)
    context.device = "Ray" if params.compute.ray_address else describe_device(encoder.device)
    return encoder
