"""For studies of reading: each word's surprisal, and the chance of a boundary at each gap."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from wordprobe.api.models import ModelChoice, ModelLike
from wordprobe.api.probes import boundary_probabilities
from wordprobe.api.running import Finished, Request, running
from wordprobe.api.text import Column, StrPath, Text, TextChoice
from wordprobe.corpora.records import checked_sentences, listed
from wordprobe.corpora.stimuli import Stimulus, read_stimuli, stimulus_of, unframed, warn_of_spaces
from wordprobe.errors import WordprobeError
from wordprobe.jobs import Origin
from wordprobe.keys import BASE, OWN_CORPUS
from wordprobe.measures.surprisal import Method, Surprisal
from wordprobe.measures.surprisal.results import SurprisalResult
from wordprobe.measures.surprisal.view import METHODS
from wordprobe.models.settings import Precision, TokenChoice
from wordprobe.progress import notice
from wordprobe.report.files import as_text, picture_files
from wordprobe.settings import validated
from wordprobe.storage import Frame, frame, number_as_text, write_bytes
from wordprobe.views.listing import make_pictures

WORD_COLUMNS = {
    **{"sentence": "int64", "position": "int64", "word": "str"},
    **{"bits": "float64", "aligned": "bool"},
}
CONTRAST_COLUMNS = ["position", "first", "second", "difference", "low", "high", "items"]
EXPORTS = ["surprisal.csv", "contrasts.csv", "contrasts.svg", "contrasts.pdf", "boundaries.csv"]
FILE_NAME = re.compile(r"\S+\.[a-z][a-z0-9]{1,6}")
NUMBER = re.compile(r"[-+]?[\d.]+(e[-+]?\d+)?", re.IGNORECASE)


def word_surprisal(
    sentences: Iterable[str | Sequence[str]],
    *,
    model: ModelLike,
    method: Method | None = None,
    separator: str | None = None,
    sequences: int = Surprisal().sequences,
    least_share: float = Surprisal().least_share,
    tokens: TokenChoice = "own",
    start_with: str | None = None,
    precision: Precision | None = None,
    tokenizer: StrPath | None = None,
    device: str = "auto",
    trust_remote_code: bool = False,
) -> Frame:
    """A row for each word, with the `bits` that the model spends on it.

    A sentence is a list of words, or a string with spaces between them, which the model does not
    see. With a `separator` between the words, spaces are text. A word with a character that the
    model does not know has NaN. `aligned` says whether both ends of the word are edges of tokens.
    """
    from wordprobe.measures.surprisal.words import by_word

    if isinstance(sentences, Path) or (
        isinstance(sentences, str) and FILE_NAME.fullmatch(sentences)
    ):
        raise WordprobeError(f"{sentences} looks like a file. Give it to `measure_surprisal`.")
    settings = validated(
        Surprisal, {"method": method, "sequences": sequences, "least_share": least_share}
    )
    given = [sentences] if isinstance(sentences, str) else listed(sentences)
    stimuli: dict[int, Stimulus] = {}
    for number, sentence in enumerate(unframed(given, separator)):
        place = f"sentences[{number}]"
        words = checked_sentences(sentence, place)
        stimulus = stimulus_of(words[0] if isinstance(sentence, str) else words, separator, place)
        stimuli |= {number: stimulus} if stimulus.words else {}
    warn_of_spaces(stimuli.values())
    choice = ModelChoice(device, trust_remote_code, tokens, True, start_with, precision, tokenizer)
    found = by_word(choice.open(model), list(stimuli.values()), settings)
    rows = [
        (number, position, word, *scores)
        for (number, stimulus), own in zip(stimuli.items(), found, strict=True)
        for position, (word, scores) in enumerate(zip(stimulus.words, own, strict=True))
    ]
    return frame(rows, columns=list(WORD_COLUMNS)).astype(WORD_COLUMNS)


def measure_surprisal(
    file: Text,
    out: StrPath | None = None,
    *,
    model: ModelLike,
    method: Method | None = None,
    context: str | None = None,
    item: str | None = None,
    condition: str | None = None,
    probe: StrPath | None = None,
    sequences: int = Surprisal().sequences,
    least_share: float = Surprisal().least_share,
    device: str = "auto",
    format: str | None = None,
    encoding: str | None = None,
    column: Column | None = None,
    separator: str | None = None,
    seed: int = 0,
    trust_remote_code: bool = False,
    tokens: TokenChoice = "own",
    start_with: str | None = None,
    precision: Precision | None = None,
    tokenizer: StrPath | None = None,
    overwrite: bool = False,
) -> Frame:
    """Each word's surprisal, beside its table's columns. Writes `surprisal.csv`, which it returns.

    `context`, `item` and `condition` name columns. The last two add `contrasts.csv` and its figure.
    With a folder of the model's probes as `probe`, `boundaries.csv` has each boundary's chance.
    """
    settings = {"method": method, "sequences": sequences, "least_share": least_share}
    request = Request(
        command="surprisal",
        measures=["surprisal"],
        models=[model],
        corpora={OWN_CORPUS: {"test": file, "regions": True}},
        model_choice=ModelChoice(
            device, trust_remote_code, tokens, True, start_with, precision, tokenizer
        ),
        text_choice=TextChoice(format, encoding, None, column, separator),
        seed=seed,
        settings={
            "surprisal": settings | {"context": context, "item": item, "condition": condition}
        },
    )
    with running(request, out, overwrite, EXPORTS) as done:
        study, origin = done.report.study, Origin("surprisal", model=BASE, corpus=OWN_CORPUS)
        result = study.result(origin, SurprisalResult)
        stimuli = read_stimuli(study.params.corpus[OWN_CORPUS], done.finder, context)
        table = _word_table(stimuli, result)
        _save(table, done.folder / "surprisal.csv")
        _describe(result, stimuli)
        if result.items:
            _export_contrasts(done, result)
        if probe:
            given = {"model": model, "tokenizer": tokenizer, "device": device}
            gaps = _boundaries(stimuli, probe, trust_remote_code=trust_remote_code, **given)
            _save(gaps, done.folder / "boundaries.csv")
        return table


def _word_table(stimuli: list[Stimulus], result: SurprisalResult) -> Frame:
    """A column of the user's that has the name of one of ours gets a suffix."""
    theirs = frame([stimulus.row for stimulus in stimuli])
    taken = {*WORD_COLUMNS, *(name.casefold() for name in theirs)}
    for name in (name for name in list(theirs) if name.casefold() in WORD_COLUMNS):
        free = f"{name}_input"
        while free.casefold() in taken:
            free += "_input"
        theirs = theirs.rename(columns={name: free})
    rows = [
        (number, position, *word)
        for number, (stimulus, *scores) in enumerate(
            zip(stimuli, result.bits, result.aligned, strict=True)
        )
        for position, word in enumerate(zip(stimulus.words, *scores, strict=True))
    ]
    ours = frame(rows, columns=list(WORD_COLUMNS)).astype(WORD_COLUMNS)
    return theirs.reindex(ours["sentence"]).reset_index(drop=True).join(ours)


def _describe(result: SurprisalResult, stimuli: list[Stimulus]) -> None:
    assert result.tokenization
    words = [bits for sentence in result.bits for bits in sentence]
    where = f" of the column {stimuli[0].column}" if stimuli and stimuli[0].column else ""
    scored = f"{len(words):,} words in {len(stimuli):,} sentences{where}"
    notice(f"{scored}, by {METHODS[result.method]}. {result.tokenization.describe()}")
    warn_of_spaces(stimuli)
    if lacking := words.count(None):
        notice(f"Words without a value: {lacking:,}.")


def _export_contrasts(done: Finished, result: SurprisalResult) -> None:
    names = result.condition_names
    if len(names) < 2:
        raise WordprobeError(f"Every row has the condition '{names[0]}', so there is no contrast.")
    rows = [
        (position, names[first], names[second], found.value, found.low, found.high, items)
        for position, first, second, found, items in result.contrasts()
    ]
    if not any(items for *_, items in rows):
        raise WordprobeError(
            "No item has two conditions. Give an item the same id in all its rows."
        )
    _save(frame(rows, columns=CONTRAST_COLUMNS), done.folder / "contrasts.csv")
    for name, content in picture_files(make_pictures(done.report.study, done.report.cells)):
        write_bytes(done.folder / f"contrasts{Path(name).suffix}", content)
    if lost := [f"{name}: {n:,}" for at, name in enumerate(names) if (n := result.lost(at))]:
        notice(f"Items that lack a row or a word's value, by condition: {'; '.join(lost)}.")
    if result.uneven_items:
        notice(
            f"Warning: in {result.uneven_items:,} of the items, the conditions have different "
            "numbers of words, so a position may not hold the same region. An empty region keeps "
            "its place."
        )


def _boundaries(stimuli: list[Stimulus], probe: StrPath, **given: Any) -> Frame:
    """The context is read too. Positions count the sentence's own characters."""
    gaps = boundary_probabilities([stimulus.text for stimulus in stimuli], probe, **given)
    gaps["position"] -= [len(stimuli[number].pieces[0]) for number in gaps["sentence"]]
    return gaps[gaps["position"] >= 0]


def _save(table: Frame, path: Path) -> None:
    """With the mark by which Excel knows UTF-8, and with no cell that it would run as a formula."""

    def as_cell(value: Any) -> Any:
        return as_text(value) if isinstance(value, str) and not NUMBER.fullmatch(value) else value

    safe = table.map(as_cell).rename(columns=as_cell)
    safe.to_csv(path, index=False, encoding="utf-8-sig", float_format=number_as_text)
