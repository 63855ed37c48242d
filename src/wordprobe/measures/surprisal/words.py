"""Each word's bits: by prefix, as the sum over its tokens, or as a pseudo-likelihood."""

import math
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
from torch import Tensor

from wordprobe.corpora.stimuli import Stimulus
from wordprobe.errors import WordprobeError
from wordprobe.models.alignment import Tokens
from wordprobe.models.masking import Batch, Query, read_queries
from wordprobe.models.model import Model
from wordprobe.models.refusals import CannotMeasureError
from wordprobe.progress import progress_bar
from wordprobe.storage import Floats

from . import Method, Surprisal
from .prefixes import PrefixScorer

AT_ONCE = 256  # sentences


class WordBits(NamedTuple):
    bits: float
    aligned: bool  # whether both of its ends are token edges


class _Share(NamedTuple):
    """The tokens whose bits stand on a word. Of words that share a token, the last has them all."""

    tokens: range
    aligned: bool


def chosen_method(model: Model, wanted: Method | None) -> Method:
    model.check_head()
    if not model.causal and model.aligner.tokenizer.mask_token_id is None:
        raise CannotMeasureError("the model is no decoder, and has no mask token")
    if wanted == "masked" and model.causal:
        raise CannotMeasureError("a decoder restores no masked word", "Leave the method out.")
    if wanted in ("prefix", "tokens") and not model.causal:
        reason = "the model does not read from left to right"
        raise CannotMeasureError(reason, "Choose a decoder, or the method `masked`.")
    return wanted or ("prefix" if model.causal else "masked")


def by_word(model: Model, stimuli: Sequence[Stimulus], settings: Surprisal) -> list[list[WordBits]]:
    """Each sentence is read whole, since pieces would change its words' context."""
    for stimulus in stimuli:
        _require_fit(model, stimulus)
    method, found = chosen_method(model, settings.method), []
    # Fed by character, a text has only one sequence of tokens.
    by_prefix = method == "prefix" and not model.aligner.by_character
    scorer = PrefixScorer(model, settings.sequences, settings.least_share) if by_prefix else None
    with progress_bar("Surprisal", len(stimuli)) as advance:
        for start in range(0, len(stimuli), AT_ONCE):
            part = stimuli[start : start + AT_ONCE]
            tokens = [model.aligner.tokens(stimulus.text) for stimulus in part]
            shares = [list(_shares(s.pieces, own)) for s, own in zip(part, tokens, strict=True)]
            if scorer:
                bits = scorer.bits([stimulus.pieces for stimulus in part])
            else:
                bits = _summed(model, tokens, shares, is_masked=method == "masked")
            for values, own in zip(bits, shares, strict=True):
                # The first piece is the context.
                found.append([WordBits(b, s.aligned) for b, s in zip(values, own, strict=True)][1:])
            advance(len(part))
    return found


def _require_fit(model: Model, stimulus: Stimulus) -> None:
    aligner = model.aligner
    if aligner.by_character and len(stimulus.text.split()) > 1:
        raise WordprobeError(f"{stimulus.place} has spaces, which need the tokens `own`.")
    size = len(aligner.framed(aligner.tokens(stimulus.text).ids))
    if size > (aligner.positions or size):
        raise WordprobeError(
            f"{stimulus.place} has {size:,} tokens, and the model reads {aligner.positions:,}. "
            "Split it."
        )


def _shares(pieces: Sequence[str], tokens: Tokens) -> Iterator[_Share]:
    """A space, or a character that the tokenizer drops, is the edge of no token."""
    read = np.setdiff1d(np.arange(len(tokens.of_character)), tokens.dropped)
    is_edge = np.append(tokens.starts_unit[read], True)
    is_edge[0] = True
    spent, edges = 0, read.searchsorted(list(accumulate(map(len, pieces), initial=0)))
    for start, end in pairwise(edges):
        if start < end and is_edge[end]:
            stop = len(tokens.ids) if end == len(read) else tokens.of_character[read[end - 1]] + 1
            yield _Share(range(spent, spent := stop), bool(is_edge[start]))
        else:
            yield _Share(range(0), False)


def _summed(
    model: Model, texts: list[Tokens], shares: list[list[_Share]], is_masked: bool
) -> list[list[float]]:
    aligner, queries, targets = model.aligner, list[Query](), []
    for tokens, own in zip(texts, shares, strict=True):
        if is_masked:
            queries += _masked_queries(model, tokens, own[1:])
            targets += [[tokens.ids[place]] for share in own[1:] for place in share.tokens]
        else:
            places = np.arange(len(tokens.ids)) + len(aligner.prefix) - 1
            queries.append(Query(aligner.prefix + tokens.ids, places))
            targets.append(tokens.ids)
    values, found = iter(_token_bits(model, queries, targets)), []
    for own in shares:
        read = [share.tokens if number or not is_masked else () for number, share in enumerate(own)]
        found.append([sum(next(values) for _ in tokens) if tokens else math.nan for tokens in read])
    return found


def _masked_queries(model: Model, tokens: Tokens, shares: list[_Share]) -> Iterator[Query]:
    """Each token is masked with the later ones of its word (Kauf and Ivanova 2023)."""
    aligner = model.aligner
    for share in shares:
        for place in share.tokens:
            ids = list(tokens.ids)
            ids[place : share.tokens.stop] = [aligner.tokenizer.mask_token_id] * (
                share.tokens.stop - place
            )
            yield Query(aligner.framed(ids), np.array([len(aligner.prefix) + place]))


def _token_bits(model: Model, queries: list[Query], targets: list[list[int]]) -> Floats:
    """Of all the targets in order. The unknown token's would be those of any unknown character."""

    def read(batch: Batch) -> dict[str, Tensor]:
        wanted = batch.joined(np.array(targets[index]) for index in batch.indices)
        return {"bits": model.head.bits(batch.last(), wanted)}

    bits = read_queries(model, queries, read).get("bits", Tensor()).double().numpy()
    is_unknown = [token == model.aligner.unknown for own in targets for token in own]
    return np.where(is_unknown, np.nan, bits)
