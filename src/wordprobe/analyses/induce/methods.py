"""Which method a model has, and its values for the gaps of any sentences."""

from collections.abc import Sequence
from pathlib import Path

from wordprobe.analyses.induce.entropy import entropies
from wordprobe.analyses.induce.masking import distances
from wordprobe.analyses.induce.results import MASKING_PASSES, Method
from wordprobe.arrays import Floats
from wordprobe.corpora.records import Sentence
from wordprobe.encoder.masking import require_maskable
from wordprobe.encoder.model import Encoder
from wordprobe.encoder.shards import make_shards, resumable


def method_of(encoder: Encoder) -> Method:
    """Raises `CannotMeasureError` if the model can have neither."""
    if encoder.causal:
        encoder.check_head()
        return "entropy"
    require_maskable(encoder.aligner)
    return "masking"


def gap_values(
    encoder: Encoder, method: Method, sentences: Sequence[Sentence], folder: Path
) -> Floats:
    """For each character, the method's value for the gap after it."""
    job, passes = (distances, MASKING_PASSES) if method == "masking" else (entropies, 1)
    read = resumable(job, encoder, make_shards(sentences, passes), folder, method.capitalize())
    return read("values").double().numpy()
