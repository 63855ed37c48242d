"""A trained probe on new text: its words, or its tags and their probabilities."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from wordprobe.api.inputs import StrPath, checked_sentences
from wordprobe.errors import WordprobeError
from wordprobe.models.settings import TokenChoice
from wordprobe.scores.words import TAGS

if TYPE_CHECKING:
    import pandas

TAG_COLUMNS = {
    "sentence": "int64",
    "position": "int64",
    "character": "str",
    "word": "int64",
    "tag": "str",
    **dict.fromkeys(TAGS, "float64"),
}


def segment(
    lines: Iterable[str],
    probe: StrPath,
    *,
    layer: int | None = None,
    model: StrPath | None = None,
    device: str = "auto",
    trust_remote_code: bool = False,
    tokens: TokenChoice = "auto",
) -> Iterator[str]:
    """Each of `lines` with spaces put between its words, and nothing else changed.

    `layer` defaults to the best on dev. `model` says where the probe's model is, if it has moved.
    Text is fed as it was in training, so `tokens` can only confirm that.
    """
    from wordprobe.analyses.probe.segmenter import segment_lines
    from wordprobe.api.trained import TrainedProbe

    trained = TrainedProbe.load(Path(probe), layer)
    encoder = trained.open_model(model, device, trust_remote_code)
    trained_on = "characters" if encoder.aligner.by_character else "own"
    if tokens not in ("auto", trained_on):
        raise WordprobeError(
            f"{trained.folder} was fit with the tokens `{trained_on}`, not `{tokens}`. "
            "Leave out --tokens."
        )
    return segment_lines(
        encoder, trained.layer, trained.linear, [lines] if isinstance(lines, str) else lines
    )


def tag_characters(
    sentences: Iterable[str],
    probe: StrPath,
    *,
    layer: int | None = None,
    model: StrPath | None = None,
    device: str = "auto",
    trust_remote_code: bool = False,
) -> "pandas.DataFrame":
    """A row for each character, with the probe's `tag` and the probabilities `B`, `M`, `E`, `S`.

    The character is `sentences[sentence][position]`, and `word` numbers the words that `segment`
    gives. White space parts words, and has no row. The other arguments are as in `segment`.
    """
    import pandas

    from wordprobe.analyses.probe.segmenter import line_logits, tagged_places, word_starts
    from wordprobe.api.trained import TrainedProbe

    given, trained = checked_sentences(sentences), TrainedProbe.load(Path(probe), layer)
    encoder = trained.open_model(model, device, trust_remote_code)
    tagged, rows = line_logits(encoder, trained.layer, trained.linear, given), []
    for number, (sentence, logits) in enumerate(tagged):
        places, tags = tagged_places(sentence), logits.argmax(1)
        words = word_starts(places, tags).cumsum() - 1
        for place, word, tag, probabilities in zip(
            places, words, tags.tolist(), logits.double().softmax(1).tolist(), strict=True
        ):
            rows.append((number, place, sentence[place], word, TAGS[tag], *probabilities))
    return pandas.DataFrame(rows, columns=list(TAG_COLUMNS)).astype(TAG_COLUMNS)
