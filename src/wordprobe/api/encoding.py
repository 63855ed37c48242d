"""Each character's vectors, for any sentences."""

from collections.abc import Iterable
from numbers import Integral
from typing import TYPE_CHECKING

from wordprobe.api.inputs import StrPath, checked_sentences, open_model
from wordprobe.errors import WordprobeError
from wordprobe.models.settings import PAPER_MODEL, WARNING_PERCENT, TokenChoice
from wordprobe.progress import notice

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from wordprobe.models.alignment import Aligner
    from wordprobe.models.model import Model


def encode(
    sentences: Iterable[str],
    *,
    model: StrPath = PAPER_MODEL,
    layers: Iterable[int] | None = None,
    tokens: TokenChoice = "auto",
    device: str = "auto",
    trust_remote_code: bool = False,
) -> "list[NDArray[np.float32]]":
    """For each sentence an array [layers, characters, width], with a row for every character.

    `layers` come in the order given; without it all do, from the embeddings up. A character has
    the vector of the last token that covers it, or if none does, that of the character before.
    """
    import numpy as np
    import torch

    from wordprobe.models.shards import make_shards

    given = checked_sentences(sentences)
    encoder = open_model(model, device, trust_remote_code, tokens=tokens)
    wanted = _checked_layers(layers, encoder)
    computed = encoder.layers(wanted)
    order = [computed.index(layer) for layer in wanted]
    width = encoder.checkpoint.config().hidden_size  # without the place in the token

    fed = [_as_fed(sentence, number, encoder.aligner) for number, sentence in enumerate(given)]
    texts = [text for text, _ in fed if text]
    _tell_limits(texts, encoder.aligner)
    by_text = (
        vectors.numpy()
        for shard in make_shards(texts)
        for vectors in encoder.vectors(shard, computed, torch.float32).split(
            [len(text) for text in shard], dim=1
        )
    )
    return [
        np.ascontiguousarray(next(by_text)[order][:, rows, :width])
        if text
        else np.empty((len(wanted), 0, width), np.float32)
        for text, rows in fed
    ]


def _checked_layers(layers: Iterable[int] | None, encoder: "Model") -> list[int]:
    if layers is None:
        return encoder.layers(None)
    listed = list(layers) if isinstance(layers, Iterable) else []
    if not listed or not all(isinstance(layer, Integral) for layer in listed):
        raise WordprobeError("Give `layers` as a list of numbers, such as [4, 7], or leave it out.")
    return [int(layer) for layer in listed]


def _as_fed(sentence: str, number: int, aligner: "Aligner") -> tuple[str, list[int]]:
    """The text that the model gets, and the place in it of each character of `sentence`."""
    if sentence.isspace():
        raise WordprobeError(
            f"sentences[{number}] is only white space, which has no vector. Strip it."
        )
    if not aligner.by_character:
        return sentence, list(range(len(sentence)))
    # Alone, a space would be fed as an unknown character, and disturb all the others.
    kept, rows = [], []
    for character in sentence:
        if not character.isspace():
            kept.append(character)
        rows.append(max(len(kept) - 1, 0))
    return "".join(kept), rows


def _tell_limits(texts: list[str], aligner: "Aligner") -> None:
    if too_long := sum(len(aligner.pieces(aligner.tokens(text))) > 1 for text in texts):
        notice(
            f"Sentences over the window of {aligner.window} tokens: {too_long:,}. Each is read in "
            "even pieces, which do not see each other."
        )
    tokenization = aligner.tokenization(texts)
    if tokenization.unknown_percent >= WARNING_PERCENT:
        notice(f"Warning: {tokenization.unknown}.")
