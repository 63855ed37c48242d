"""Opening one of a project's checkpoints in a stage."""

from pathlib import Path
from typing import TYPE_CHECKING

from wordprobe.context import Context
from wordprobe.models.checkpoints import Checkpoint
from wordprobe.models.devices import record_device
from wordprobe.models.settings import Loading

if TYPE_CHECKING:
    from wordprobe.models.model import Model


def open_encoder(
    context: Context, folder: Path, loading: Loading, use_cluster: bool = True
) -> "Model":
    from wordprobe.models.model import Model

    compute = context.compute
    if not use_cluster:
        compute = compute.model_copy(update={"ray_address": None})
    encoder = Model(Checkpoint(folder, loading), compute)
    if compute.ray_address:
        context.device, context.products = f"Ray, {compute.device}", "each worker's own"
    else:
        record_device(context, encoder.device)
    return encoder
