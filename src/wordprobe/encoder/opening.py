"""Opening one of a project's checkpoints in a stage."""

from pathlib import Path
from typing import TYPE_CHECKING

from wordprobe.context import Context
from wordprobe.encoder.checkpoints import Checkpoint
from wordprobe.encoder.devices import record_device
from wordprobe.encoder.settings import Loading

if TYPE_CHECKING:  # transformers takes seconds to import, and a probe on a dump needs none
    from wordprobe.encoder.model import Encoder


def open_encoder(
    context: Context, folder: Path, loading: Loading, use_cluster: bool = True
) -> "Encoder":
    from wordprobe.encoder.model import Encoder

    compute = context.compute
    if not use_cluster:
        compute = compute.model_copy(update={"ray_address": None})
    encoder = Encoder(Checkpoint(folder, loading), compute)
    if compute.ray_address:
        context.device, context.products = f"Ray, {compute.device}", "each worker's own"
    else:
        record_device(context, encoder.device)
    return encoder
