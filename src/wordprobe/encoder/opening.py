"""Opening one of a project's checkpoints in a stage."""

from pathlib import Path

from wordprobe.context import Context
from wordprobe.encoder.checkpoints import Checkpoint
from wordprobe.encoder.devices import describe_device
from wordprobe.encoder.model import Encoder
from wordprobe.encoder.settings import Loading


def open_encoder(
    context: Context, folder: Path, loading: Loading, use_cluster: bool = True
) -> Encoder:
    compute = context.compute
    if not use_cluster:
        compute = compute.model_copy(update={"ray_address": None})
    encoder = Encoder(Checkpoint(folder, loading), compute)
    on_cluster = f"Ray, {compute.device}"
    context.device = on_cluster if compute.ray_address else describe_device(encoder.device)
    return encoder
