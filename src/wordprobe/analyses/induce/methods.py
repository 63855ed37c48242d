"""Which method a model has, and its values for the gaps of any sentences."""

from collections.abc import Sequence
from pathlib import Path

from wordprobe.analyses.induce.entropy import entropies
from wordprobe.analyses.induce.masking import distances
from wordprobe.analyses.induce.results import MASKING_PASSES, Method
from wordprobe.corpora.records import Sentence
from wordprobe.models.masking import require_maskable
from wordprobe.models.model import Model
from wordprobe.models.shards import make_shards, resumable
from wordprobe.storage import Floats


def method_of(encoder: Model) -> Method:
    """Raises `CannotMeasureError` if the model can have neither."""
    if encoder.causal:
        encoder.check_head()
        return "entropy"
    require_maskable(encoder.aligner)
    return "masking"


def gap_values(
    encoder: Model, method: Method, sentences: Sequence[Sentence], folder: Path
) -> Floats:
    """For each character, the method's value for the gap after it."""
    job, passes = (distances, MASKING_PASSES) if method == "masking" else (entropies, 1)
    read = resumable(job, encoder, make_shards(sentences, passes), folder, method.capitalize())
    return read("values").double().numpy()
