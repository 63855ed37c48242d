"""Trials of a loaded model, so that an architecture that nobody foresaw is refused, not misread.

They run a few dozen tokens, and draw no random numbers.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from wordprobe.errors import WordprobeError, is_out_of_memory
from wordprobe.models.alignment import Aligner
from wordprobe.models.checkpoints import Checkpoint
from wordprobe.models.devices import exact_float32
from wordprobe.models.interventions import Blocking, Start
from wordprobe.models.language_head import LanguageHead
from wordprobe.models.packed import PackedBert
from wordprobe.models.products import fast_linear_maps
from wordprobe.models.refusals import ANOTHER_MODEL, CannotMeasureError, summary
from wordprobe.models.stock import StockModel, pad

# How far rounding may move a vector, as a share of its length.
ROUNDING = {"float32": 2e-4, "bfloat16": 0.2, "float16": 0.05}
ROW_SUM_ROUNDING = {"float32": 1e-4, "bfloat16": 0.02, "float16": 0.005}
PADDING_LEAKS = "a sentence gives other values in a padded batch than alone"


def trial_inputs(aligner: Aligner) -> tuple[list[int], list[int]]:
    """A long input and a short one, of ordinary tokens from across the vocabulary."""
    size = aligner.tokenizer.vocab_size
    special = {*aligner.tokenizer.all_special_ids, aligner.padding}
    ids = [token for token in range(0, size, max(1, size // 12)) if token not in special]
    ids = ids[: aligner.room(aligner.window)]
    return aligner.framed(ids), aligner.framed(ids[::-3])


@torch.inference_mode()
def check_vectors(
    checkpoint: Checkpoint, backend: PackedBert | StockModel, aligner: Aligner
) -> None:
    config, (long, short) = checkpoint.config(), trial_inputs(aligner)
    with running(checkpoint.unsupported):
        alone, together = list(backend.hidden([short])), list(backend.hidden([long, short]))
    shapes = [tuple(states.shape) for states in alone]
    if shapes != [(len(short), config.hidden_size)] * (config.num_hidden_layers + 1):
        raise checkpoint.unsupported(
            "it does not give a hidden state of one width per layer and token"
        )
    if not torch.stack(together).isfinite().all():
        raise checkpoint.unsupported(
            "its hidden states are not finite",
            "Its training may have diverged. If not, get a new copy.",
        )
    if differ(torch.stack(alone), torch.stack(together)[:, len(long) :], checkpoint):
        raise checkpoint.unsupported(PADDING_LEAKS)


@torch.inference_mode()
def check_attention(
    checkpoint: Checkpoint, backend: PackedBert | StockModel, aligner: Aligner, causal: bool
) -> None:
    def refusal(reason: str) -> WordprobeError:
        return WordprobeError(
            f"The attention of the model in {checkpoint.folder} cannot be measured: {reason}. "
            "It can still be probed."
        )

    config, (long, short) = checkpoint.config(), trial_inputs(aligner)
    with running(refusal):
        (alone,), (_, together) = backend.attention([short]), backend.attention([long, short])
    size = len(short)
    if alone.shape != (config.num_hidden_layers, config.num_attention_heads, size, size):
        raise refusal("not every layer attends from token to token")
    if not (alone.sum(-1) - 1).abs().max() <= ROW_SUM_ROUNDING[checkpoint.loading.precision]:
        raise refusal("a token's weights do not sum to one")
    if differ(alone.transpose(0, 2).flatten(1), together.transpose(0, 2).flatten(1), checkpoint):
        raise refusal(PADDING_LEAKS)
    if causal == bool(alone.triu(1).any()):
        raise refusal(
            "its weights and its hidden states disagree on whether a token sees later ones"
        )


@torch.inference_mode()
def check_head(
    checkpoint: Checkpoint, backend: PackedBert | StockModel, aligner: Aligner, head: LanguageHead
) -> None:
    def refusal(reason: str) -> WordprobeError:
        return CannotMeasureError(
            f"the model's head cannot be run on its own: {reason}", ANOTHER_MODEL
        )

    long, _ = trial_inputs(aligner)
    with running(refusal):
        apart = head.logits(backend.last([long], torch.arange(len(long))))
        whole = head.stock_logits(long)
    if apart.shape != whole.shape or differ(whole, apart, checkpoint):
        raise refusal("it then predicts other tokens")


@torch.inference_mode()
def check_interventions(checkpoint: Checkpoint, backend: StockModel, aligner: Aligner) -> None:
    def refusal(reason: str) -> WordprobeError:
        return CannotMeasureError(
            f"the model's layers cannot be changed as they run: {reason}", ANOTHER_MODEL
        )

    long, short = trial_inputs(aligner)
    other, rows = long[: len(short)], torch.arange(len(short))
    depth = checkpoint.config().num_hidden_layers
    with running(refusal):
        start = Start(1, list(backend.hidden([short]))[1])
        wanted, resumed = backend.last([short], rows), backend.last([other], rows, start)
        (weights,) = backend.attention([short], Blocking(range(depth, depth + 1), [[(1, 2)]]))
    if differ(wanted, resumed, checkpoint):
        raise refusal("a layer reads more than the one below it")
    if weights[:, :, [1, 2], [2, 1]].flatten(1).any(1).tolist() != [True] * (depth - 1) + [False]:
        raise refusal("its attention is not one softmax a layer")


@torch.no_grad()
def check_task_model(checkpoint: Checkpoint, model: Any, aligner: Aligner) -> None:
    """A head must not read the padding, as one does that takes the last token for the end."""

    def last_logits(*batch: list[int]) -> Tensor:
        ids, mask = pad(batch, aligner.padding), pad([[1] * len(row) for row in batch], 0)
        output = model(input_ids=ids.to(model.device), attention_mask=mask.to(model.device))
        logits = output[0]
        is_per_token = logits.ndim == 3 or "start_logits" in output
        return (logits[-1, : len(short)] if is_per_token else logits[-1]).flatten()

    long, short = trial_inputs(aligner)
    model.eval()
    as_trained = torch.autocast(
        model.device.type, torch.bfloat16, checkpoint.loading.precision == "bfloat16"
    )
    with running(checkpoint.unsupported), as_trained, fast_linear_maps(model.device):
        alone, together = last_logits(short), last_logits(long, short)
    # Logits may lie near zero, so they are compared on a scale of at least one.
    scale = alone.new_ones(1)
    if differ(torch.cat([alone, scale]), torch.cat([together, scale]), checkpoint):
        raise checkpoint.unsupported(f"under this task's head, {PADDING_LEAKS}")


@contextmanager
def running(refusal: Callable[[str], WordprobeError]) -> Iterator[None]:
    with exact_float32():
        try:
            yield
        except Exception as error:  # a model's own code can raise anything
            if is_out_of_memory(error):
                raise
            raise refusal(f"it fails on plain text ({summary(error)})") from error


def differ(first: Tensor, second: Tensor, checkpoint: Checkpoint) -> bool:
    """Whether some vector of one is further from the other's than rounding explains."""
    distances = (first.float() - second.float()).norm(dim=-1)
    allowed = ROUNDING[checkpoint.loading.precision] * first.float().norm(dim=-1)
    return not (distances <= allowed).all()
