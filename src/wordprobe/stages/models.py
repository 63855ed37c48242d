"""Opening a project's models, for the stages that run one."""

from pathlib import Path

from wordprobe.config import Model
from wordprobe.corpora.sources import Library
from wordprobe.encoder.checkpoints import Checkpoint, find_model
from wordprobe.encoder.devices import describe_device
from wordprobe.encoder.model import Encoder
from wordprobe.stages.context import Context


def find_checkpoint(model: Model, library: Library) -> Checkpoint:
    """The model that the parameters name: a folder in the project, or else one on the hub."""
    local = library.local(model.name)
    name = str(local) if local.is_dir() else model.name
    folder = find_model(name, model.revisions.get(name), model.trust_remote_code)
    return Checkpoint(folder, model.trust_remote_code)


def open_checkpoint(context: Context, folder: Path) -> Checkpoint:
    return Checkpoint(folder, context.params.model.trust_remote_code)


def open_encoder(context: Context, folder: Path, use_cluster: bool = True) -> Encoder:
    compute = context.params.compute
    if not use_cluster:
        compute = compute.model_copy(update={"ray_address": None})
    encoder = Encoder(open_checkpoint(context, folder), compute, context.params.precision)
    context.device = "Ray" if compute.ray_address else describe_device(encoder.device)
    return encoder
