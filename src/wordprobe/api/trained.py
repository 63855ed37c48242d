"""Opening a trained probe, with the model that it was fit to."""

from dataclasses import dataclass
from pathlib import Path
from weakref import WeakKeyDictionary

from wordprobe.analyses.probe import saved
from wordprobe.analyses.probe.linear import Linear
from wordprobe.api.inputs import StrPath, open_model
from wordprobe.api.outputs import GAPS_FILE
from wordprobe.errors import WordprobeError
from wordprobe.models.model import Model
from wordprobe.models.settings import Precision

# Hashing the weights takes longer than tagging a sentence. An encoder is reused only while its
# files are unchanged, so once for each card is enough.
_matched_cards: WeakKeyDictionary[Model, list[saved.ProbeCard]] = WeakKeyDictionary()


@dataclass(frozen=True)
class TrainedProbe:
    folder: Path
    card: saved.ProbeCard
    layer: int
    linear: Linear

    @classmethod
    def load(cls, folder: Path, layer: int | None) -> "TrainedProbe":
        """The probe of `layer`, or of the layer that is best on dev."""
        if (folder / GAPS_FILE).exists():
            raise WordprobeError(
                f"{folder} holds the scores of gaps, and no probes. Train with the readout `tags`."
            )
        card, probes = saved.ProbeCard.load(folder / saved.CARD_FILE), saved.load_probes(folder)
        layer = card.best_layer if layer is None else layer
        if layer not in probes:
            raise WordprobeError(
                f"{folder} has no probe for layer {layer}. Choose from {sorted(probes)}."
            )
        return cls(folder, card, layer, probes[layer])

    def open_model(
        self,
        model: StrPath | None,
        device: str,
        trust_remote_code: bool,
        precision: Precision = "float32",
    ) -> Model:
        """The probe's model, fed as in training. `model` says where it is, if it has moved."""
        card = self.card
        model = model or (card.model if card.revision else self.folder / card.model)
        encoder = open_model(
            model,
            device,
            trust_remote_code,
            card.revision,
            card.tokens,
            card.start_token,
            precision,
        )
        matched = _matched_cards.setdefault(encoder, [])
        if card not in matched:
            saved.require_same_model(card, encoder.checkpoint, self.folder)
            matched.append(card)
        return encoder
