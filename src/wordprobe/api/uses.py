"""Whether a model uses words, on any file."""

import math
from pathlib import Path
from typing import TYPE_CHECKING

from wordprobe.analyses.inputs.doubts import doubts_about
from wordprobe.analyses.knockout.cells import matching_doubts
from wordprobe.analyses.knockout.results import why_no_excess
from wordprobe.analyses.knockout.settings import Knockout
from wordprobe.api.inputs import StrPath, budget, open_model, owner, read_corpus
from wordprobe.corpora.faults import Notes
from wordprobe.corpora.reading import is_unchecked, read_documents, tell_notes
from wordprobe.corpora.records import Sentence, overlap, shuffled, within_budget
from wordprobe.corpora.refusals import UNCHECKED
from wordprobe.corpora.text import read_document
from wordprobe.errors import WordprobeError
from wordprobe.models.settings import PAPER_MODEL, TokenChoice
from wordprobe.progress import counted, notice
from wordprobe.scores.ngrams import Bigrams
from wordprobe.storage import write_text

if TYPE_CHECKING:
    import pandas


def knock_out(
    file: StrPath,
    out: StrPath,
    *,
    raw: StrPath | None = None,
    model: StrPath = PAPER_MODEL,
    device: str = "auto",
    format: str | None = None,
    encoding: str | None = None,
    max_chars: int | None = None,
    seed: int = 0,
    trust_remote_code: bool = False,
    tokens: TokenChoice = "auto",
    overwrite: bool = False,
) -> "pandas.DataFrame":
    """Cut the attention between neighbours. Writes `knockout.csv`, which it returns.

    Pairs are matched on their bigrams in `raw`, or else in what `max_chars` leaves of `file`.
    """
    corpus = read_corpus(file, format, encoding)
    test = _sample(corpus, max_chars, seed)
    texts = _read_raw(raw, format, encoding) if raw else [sentence.text for sentence in corpus]
    bigrams = Bigrams.apart_from(test, texts)
    if reason := why_no_excess(bigrams, test):
        notice(
            f"Warning: `excess` will be empty: {reason}. Without the test sentences and repeats, "
            f"there are {bigrams.size:,} characters. Give --raw, a file of text like the corpus, "
            "or leave more of the corpus over with --max-chars."
        )

    from wordprobe.analyses.knockout import measuring
    from wordprobe.analyses.knockout.one_off import window_table
    from wordprobe.api.outputs import output_folder
    from wordprobe.api.resuming import passes_folder

    encoder = open_model(model, device, trust_remote_code, tokens=tokens)
    whose = owner("knockout", encoder, corpus)
    with output_folder(Path(out), ["knockout.json", "knockout.csv"], whose, overwrite) as scratch:
        inputs = [seed, [sentence.text for sentence in test]]
        work = passes_folder(Path(out), encoder, measuring.__name__, inputs)
        windows = Knockout().layers(encoder.depth)
        result = measuring.knock_out(encoder, test, bigrams, windows, seed, work)
        result.save(scratch / "knockout.json")
        table = window_table(result).assign(**result.tokenization.columns())
        table.to_csv(scratch / "knockout.csv", index=False, float_format="%.4f")
    notice(f"{result.budget}; {result.pairs}.")
    notice(result.tokenization.describe())
    _warn_of_doubts(test, *matching_doubts(result))
    return table


def induce_words(
    file: StrPath,
    out: StrPath,
    *,
    dev: StrPath | None = None,
    threshold: float | None = None,
    raw: StrPath | None = None,
    model: StrPath = PAPER_MODEL,
    device: str = "auto",
    format: str | None = None,
    encoding: str | None = None,
    max_chars: int | None = None,
    seed: int = 0,
    trust_remote_code: bool = False,
    tokens: TokenChoice = "auto",
    overwrite: bool = False,
) -> "pandas.DataFrame":
    """Segment with no probe. Writes `scores.csv`, which it returns, and the words.

    Without `threshold` one is chosen on `dev`. Only bert-base-chinese can do without both.
    The floor counts its bigrams in `raw`, or else in all of `file`.
    """
    if threshold is not None and not math.isfinite(threshold):
        raise WordprobeError("--threshold must be a finite number.")
    corpus = read_corpus(file, format, encoding)
    test = _sample(corpus, max_chars, seed)
    held_out = _sample(read_corpus(dev, format, encoding), max_chars, seed) if dev else []
    bigrams = Bigrams(_read_raw(raw, format, encoding) if raw else (s.text for s in corpus))

    from wordprobe.analyses.induce import methods
    from wordprobe.analyses.induce.inducing import Inducer, published_threshold
    from wordprobe.analyses.induce.one_off import score_table, segmented_lines
    from wordprobe.analyses.induce.results import Threshold
    from wordprobe.api.outputs import output_folder
    from wordprobe.api.resuming import passes_folder

    texts = [[sentence.text for sentence in split] for split in (test, held_out)]
    encoder = open_model(model, device, trust_remote_code, tokens=tokens)
    names, whose = ["words.txt", "induced.json", "scores.csv"], owner("induce", encoder, corpus)
    with output_folder(Path(out), names, whose, overwrite) as scratch:
        method = methods.method_of(encoder)
        fixed = None if threshold is None else Threshold(value=threshold, choice="given")
        if not fixed and not dev and not (fixed := published_threshold(encoder.checkpoint)):
            raise WordprobeError(
                f"No threshold is known for {model}. Give --dev, a segmented file to choose one "
                "on, or give --threshold."
            )
        work = passes_folder(Path(out), encoder, methods.__name__, texts)
        result, words = Inducer(encoder, test, held_out, bigrams).induce(method, fixed, work)
        write_text(scratch / "words.txt", "".join(segmented_lines(test, words)))
        result.save(scratch / "induced.json")
        table = score_table(result).assign(**result.tokenization.columns())
        table.to_csv(scratch / "scores.csv", index=False, float_format="%.4f")
    notice(f"{result.budget}{counted(result.notes)}. {result.thresholds()}")
    if result.floor_caveat:
        notice(f"Warning: the floor `bigrams` says little: {result.floor_caveat}.")
    if seen := overlap(texts[1], texts[0]):
        notice(f"Warning: {seen:,} of the {len(test):,} test sentences are also in --dev.")
    notice(result.tokenization.describe())
    _warn_of_doubts(test)
    return table


def _sample(corpus: list[Sentence], max_chars: int | None, seed: int) -> list[Sentence]:
    """A seeded sample, in the file's order."""
    chosen = set(map(id, within_budget(shuffled(corpus, seed), budget(max_chars))))
    return [sentence for sentence in corpus if id(sentence) in chosen]


def _read_raw(file: StrPath, format: str | None, encoding: str | None) -> list[str]:
    """The text of a file that may be segmented or not. Its layout is always detected."""
    document, notes = read_document(Path(file), encoding), Notes()
    checking = UNCHECKED if is_unchecked(format) else None
    sentences = read_documents([document], checking, notes, needs_words=False)
    tell_notes(document, notes)
    if not sentences:
        raise WordprobeError(f"{file} holds no text. Give --raw another file.")
    return [sentence.text for sentence in sentences]


def _warn_of_doubts(test: list[Sentence], *more: str) -> None:
    if doubts := doubts_about([sentence.text for sentence in test]) + more:
        notice(f"Warning: these scores can bear no verdict: {'; '.join(doubts)}.")
