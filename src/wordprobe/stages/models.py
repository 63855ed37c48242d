"""Opening a project's models, for the stages that run one."""

from pathlib import Path

from wordprobe.corpora.sources import Library
from wordprobe.encoder import checkpoints
from wordprobe.encoder.checkpoints import Checkpoint
from wordprobe.encoder.devices import describe_device
from wordprobe.encoder.model import Encoder
from wordprobe.encoder.settings import Loading, Model
from wordprobe.stages.context import Context


def find_checkpoint(model: Model, library: Library) -> Checkpoint:
    """The model that the parameters name: a folder in the project, or else one on the hub."""
    loading = Loading(trust_remote_code=model.trust_remote_code)
    return checkpoints.find_checkpoint(
        model.name, model.revisions.get(model.name), loading, library.home
    )


def open_checkpoint(context: Context, folder: Path) -> Checkpoint:
    return Checkpoint(
        folder,
        Loading(
            trust_remote_code=context.params.model.trust_remote_code,
            precision=context.params.precision,
        ),
    )


def open_encoder(context: Context, folder: Path, use_cluster: bool = True) -> Encoder:
    compute = context.params.compute
    if not use_cluster:
        compute = compute.model_copy(update={"ray_address": None})
    encoder = Encoder(open_checkpoint(context, folder), compute)
    context.device = "Ray" if compute.ray_address else describe_device(encoder.device)
    return encoder
