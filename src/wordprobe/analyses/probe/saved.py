"""Probes on disk, with a card that names their model."""

from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from wordprobe.analyses.probe.dumps import DumpInfo
from wordprobe.analyses.probe.linear import Linear
from wordprobe.errors import WordprobeError
from wordprobe.models.checkpoints import Checkpoint
from wordprobe.models.settings import Precision, TokenChoice
from wordprobe.storage import Stored, atomic, digest, file_hash

CARD_FILE = "probe.json"
WEIGHTS_FILE = "probes.safetensors"


class ProbeCard(Stored):
    model: str  # a name on the hub, or a folder, which may be relative to this card's
    revision: str | None = None
    model_hash: str
    setup: dict[str, str] | None = None  # hashes of its config and tokenizer; older cards lack them
    best_layer: int
    tokens: TokenChoice = "auto"
    start_token: bool = False
    # How the vectors were computed and stored. Older cards lack these, and get the usual ones.
    precision: Precision = "float32"
    dtype: str = "float16"


def weights_hash(checkpoint: Checkpoint) -> str:
    return digest([file_hash(path) for path in checkpoint.weight_files()])


def make_card(model: str, checkpoint: Checkpoint, dump: DumpInfo, best_layer: int) -> ProbeCard:
    return ProbeCard(
        model=model,
        revision=checkpoint.revision,
        model_hash=weights_hash(checkpoint),
        setup=checkpoint.setup_hashes(),
        best_layer=best_layer,
        tokens="characters" if dump.by_character else "own",
        start_token=dump.tokenization is not None and dump.tokenization.start_token,
        precision=checkpoint.loading.precision,
        dtype=dump.dtype,
    )


def require_same_model(card: ProbeCard, checkpoint: Checkpoint, probes: Path) -> None:
    changed = ["weights"] if weights_hash(checkpoint) != card.model_hash else []
    if card.setup is not None:
        now = checkpoint.setup_hashes()
        changed += sorted(
            name for name in card.setup | now if card.setup.get(name) != now.get(name)
        )
    if changed:
        raise WordprobeError(
            f"{checkpoint.folder} is not the model that {probes} was fit to: it differs in its "
            f"{', '.join(changed)}. Give --model, or train the probes again."
        )


def save_probes(folder: Path, card: ProbeCard, probes: dict[int, Linear]) -> None:
    tensors = {str(layer): probe.pack() for layer, probe in probes.items()}
    with atomic(folder / WEIGHTS_FILE) as partial:
        save_file(tensors, partial)
    card.save(folder / CARD_FILE, indent=2)


def load_probes(folder: Path) -> dict[int, Linear]:
    try:
        tensors = load_file(folder / WEIGHTS_FILE)
    except (OSError, SafetensorError) as error:
        problem = "is missing or damaged. Train the probes again."
        raise WordprobeError(f"{folder / WEIGHTS_FILE} {problem}") from error
    return {int(layer): Linear.unpack(tensor) for layer, tensor in tensors.items()}
