"""A frozen model, as the study sees it: text in, vectors or attention weights out."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from math import prod
from numbers import Integral
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from wordprobe.corpora.records import Sentence, checked_sentences, listed, make_shards
from wordprobe.errors import WordprobeError, explaining_memory, is_out_of_memory
from wordprobe.models import soundness
from wordprobe.models.alignment import Aligner, Piece
from wordprobe.models.checkpoints import Checkpoint, is_large
from wordprobe.models.devices import choose_device, exact_float32, free_bytes, room_for_weights
from wordprobe.models.interventions import Blocking, Start
from wordprobe.models.language_head import LanguageHead, with_language_head
from wordprobe.models.networks import text_stack
from wordprobe.models.packed import PackedBert, is_packable
from wordprobe.models.refusals import CannotMeasureError
from wordprobe.models.settings import PLACES, WARNING_PERCENT, Compute
from wordprobe.models.stock import StockModel
from wordprobe.progress import notice
from wordprobe.storage import Ints

T = TypeVar("T")
BATCH_TOKENS = {"cpu": 2048, "mps": 4096, "cuda": 16384}
GRADIENT_MEMORY = 4  # a backward pass keeps every layer's values, so its batches are smaller
MOST_PADDED = 1.1  # tokens computed for each real one
LEAST_STEPS = 16  # of float16, in a standard deviation; the rounding error is then under 2% of it
SPREAD_ROWS = 256  # are enough to tell that deviation, and all would take a tenth of the pass
SHARDS_HELD = 12  # twice as many as wait to be written


class Model:
    def __init__(
        self,
        checkpoint: Checkpoint,
        compute: Compute = Compute(),
        device: torch.device | None = None,
    ) -> None:
        """`device` overrules `compute`, and takes any precision."""
        self._chosen_device = device
        self.checkpoint, self.compute = checkpoint, compute
        self.precision = checkpoint.loading.precision
        self.aligner = Aligner(checkpoint)
        config = checkpoint.config()
        self.depth: int = config.num_hidden_layers
        self.heads: int = config.num_attention_heads
        self.width: int = config.hidden_size + (0 if self.aligner.by_character else PLACES)
        # bfloat16 would round much of an adapter away if it were added into the weights.
        self._merges = self.precision == "float32"
        self._packable = is_packable(config) and checkpoint.is_stock
        self._batch_tokens = compute.batch_tokens
        self._attention_checked = False
        self._why_no_head: CannotMeasureError | None = None
        self.loads_head = False  # with the layers, since a later measure will ask for it
        for warning in self.aligner.warnings():
            notice(warning)

    @cached_property
    def device(self) -> torch.device:
        if self._chosen_device:
            return self._chosen_device
        if self.compute.ray_address:  # the settings are for the cluster; little runs here
            return torch.device("cpu")
        return choose_device(self.compute.device, self.precision)

    @cached_property
    def _room_if_spread(self) -> dict[int, int] | None:
        """The room on each card, if the device is `auto` and the first card is too small."""
        is_left_to_us = self.compute.device == "auto" and not self._chosen_device
        if not is_left_to_us or self.device.type != "cuda" or torch.cuda.device_count() < 2:
            return None
        size = self.checkpoint.count_weights() * getattr(torch, self.precision).itemsize
        room = room_for_weights()
        if size > sum(room.values()):
            raise self._too_large("The model", f"these {len(room)} GPUs")
        return room if size > room[0] else None

    @cached_property
    def _backend(self) -> PackedBert | StockModel:
        if self.loads_head:
            with suppress(CannotMeasureError):
                self.check_head()
        return vars(self).get("_backend") or self._load(with_head=False)[1]

    @cached_property
    def head(self) -> LanguageHead:
        """The model's own head over its vocabulary. Ask for it first, to spare a second loading."""
        if self._why_no_head:
            raise self._why_no_head
        vars(self).pop("_backend", None)  # or two models would be held at once
        try:
            network, self._backend = self._load(with_head=True)
            head = LanguageHead(network, soundness.trial_inputs(self.aligner)[1])
            soundness.check_head(self.checkpoint, self._backend, self.aligner, head)
        except CannotMeasureError as error:
            self._why_no_head = CannotMeasureError(error.reason, error.remedy)
            raise
        return head

    def _load(self, with_head: bool) -> tuple[Any, PackedBert | StockModel]:
        room = self._room_if_spread
        is_spread = bool(room) or self.checkpoint.is_spread
        try:
            # Whoever asks first, `causal` needs gradients. Merging an adapter is a product.
            with torch.inference_mode(False), exact_float32():
                if with_head:
                    network = with_language_head(
                        self.checkpoint, self.precision, self._merges, room or self.device
                    )
                    stack = network.base_model
                else:
                    bare = self.checkpoint.model(
                        None, self.precision, self._merges, room or self.device
                    )
                    network = stack = text_stack(bare)
                if not is_spread:
                    network.to(self.device)  # for any buffer that a model makes elsewhere
                backend = (
                    PackedBert(stack, self.aligner.first_position)
                    if self._packable and not is_spread
                    else StockModel(stack, self.aligner.padding)
                )
            soundness.check_vectors(self.checkpoint, backend, self.aligner)
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
            raise self._too_large("The model") from error
        return network, backend

    @cached_property
    def causal(self) -> bool:
        """Whether a token is blind to those after it."""
        if self._packable:
            return False
        backend = self._backend
        assert isinstance(backend, StockModel)
        with soundness.running(self.checkpoint.unsupported):
            return backend.is_causal(soundness.trial_inputs(self.aligner)[1])

    def check(self) -> None:
        """Load the model and try it now, and not at its first use."""
        _ = self._backend, self.causal

    def check_attention(self) -> None:
        """Apart from `check`, because a model whose attention is unreadable can be probed."""
        if not self._attention_checked:
            soundness.check_attention(self.checkpoint, self._backend, self.aligner, self.causal)
            self._attention_checked = True

    def check_head(self) -> None:
        """Load the head and try it now. Raises `CannotMeasureError` if there is none."""
        _ = self.head

    def check_interventions(self) -> None:
        """Refuse a model in which `Start` or `Blocking` would not do what it says."""
        if isinstance(self._backend, StockModel):
            soundness.check_interventions(self.checkpoint, self._backend, self.aligner)

    def layers(self, wanted: Sequence[int] | None) -> list[int]:
        for layer in wanted or ():
            if not 0 <= layer <= self.depth:
                raise WordprobeError(f"The model has no layer {layer}. Choose 0 to {self.depth}.")
        return sorted(set(wanted or range(self.depth + 1)))

    def encode(
        self, sentences: Iterable[str | Sentence], layers: Iterable[int] | None = None
    ) -> list[NDArray[np.float32]]:
        """For each sentence [layers, characters, width], with `layers` in the order given."""
        if not isinstance(sentences, str):
            sentences = [s.text if isinstance(s, Sentence) else s for s in listed(sentences)]
        wanted = self.layers(None) if layers is None else checked_layers(layers)
        computed, aligner = self.layers(wanted), self.aligner
        order = [computed.index(layer) for layer in wanted]
        width = self.width - (0 if aligner.by_character else PLACES)
        fed = [_as_fed(s, number) for number, s in enumerate(checked_sentences(sentences))]
        texts = [text for text, _ in fed if text]
        _tell_limits(texts, aligner)
        by_text = (
            vectors.numpy()
            for shard in make_shards(texts)
            for vectors in self.vectors(shard, computed, torch.float32).split(
                [len(text) for text in shard], dim=1
            )
        )
        return [
            np.ascontiguousarray(next(by_text)[order][:, rows, :width])
            if text
            else np.empty((len(wanted), 0, width), np.float32)
            for text, rows in fed
        ]

    @torch.inference_mode()
    @explaining_memory()
    @exact_float32()
    def vectors(
        self, texts: Sequence[str], layers: list[int], dtype: torch.dtype, may_stay: bool = False
    ) -> Tensor:
        """[layers, characters, width] for all characters of `texts`, in order, on the CPU.

        Under the model's own tokens, the last four columns give a character's place in its token.
        With `may_stay`, they stay on a GPU that has room. float16 may overflow: see `as_stored`.
        """
        pieces, rows, offset = [], [], 0
        for text in texts:
            for piece in self.aligner.pieces(self.aligner.tokens(text)):
                pieces.append(piece)
                rows.append(offset + piece.start + np.arange(len(piece.of_character)))
            offset += len(text)
        if sum(map(len, rows)) != offset:  # a row left out would keep whatever memory held
            raise self.checkpoint.unsupported("its tokenizer leaves characters without a token")
        shape, home = (len(layers), offset, self.width), torch.device("cpu")
        if may_stay and self.device.type == "cuda" and self._has_room(prod(shape) * dtype.itemsize):
            home = self.device
        result = torch.empty(shape, dtype=dtype, device=home)

        def encode(batch: list[int]) -> None:
            chosen = [pieces[index] for index in batch]
            starts = np.cumsum([0] + [len(piece.ids) for piece in chosen])
            tokens = np.concatenate(
                [p.of_character + s for p, s in zip(chosen, starts, strict=False)]
            )
            source = torch.from_numpy(tokens).to(self.device)
            target = torch.from_numpy(np.concatenate([rows[index] for index in batch])).to(home)
            states, extremes = self._backend.hidden([piece.ids for piece in chosen]), {}
            for layer, state in zip(range(max(layers) + 1), states, strict=False):
                if layer in layers:
                    vectors = state.to(dtype).index_select(0, source)
                    extremes[layer] = torch.stack(state.aminmax())
                    if not self.aligner.by_character:
                        vectors = torch.cat([vectors, _places(source).to(dtype)], 1)
                    result[layers.index(layer)].index_copy_(0, target, vectors.to(home))
            for layer, ends in extremes.items():  # only now, as reading one waits for a GPU
                if not ends.isfinite().all():
                    raise self.checkpoint.unsupported(
                        f"its layer {layer} gives values that are not finite", "Check its weights."
                    )

        for _ in self.in_batches([piece.ids for piece in pieces], encode):
            pass
        return result

    def as_stored(
        self, texts: Sequence[str], layers: list[int], dtype: torch.dtype, may_stay: bool = False
    ) -> list[Tensor]:
        """Each layer's `vectors` in `dtype`; or in float32, if float16 would spoil them."""
        found = dict(zip(layers, self.vectors(texts, layers, dtype, may_stay), strict=True))
        width = self.width - (0 if self.aligner.by_character else PLACES)
        if spoilt := [layer for layer in layers if _is_spoilt(found[layer][:, :width])]:
            found |= zip(spoilt, self.vectors(texts, spoilt, torch.float32, may_stay), strict=True)
        return list(found.values())

    def attention(self, pieces: Sequence[Piece]) -> Iterator[tuple[int, Tensor]]:
        """Each piece's index with its [layers, heads, tokens, tokens], in no fixed order."""
        self.check_attention()

        @torch.inference_mode()
        def attend(batch: list[int]) -> list[tuple[int, Tensor]]:
            weights = self._backend.attention([pieces[index].ids for index in batch])
            return list(zip(batch, weights, strict=True))

        for batch in self.in_batches([piece.ids for piece in pieces], attend):
            yield from batch

    def hidden(self, batch: Sequence[list[int]], start: Start | None = None) -> Iterator[Tensor]:
        """Each layer's [tokens, width], from the embeddings or `start` up."""
        return self._backend.hidden(batch, start)

    def last(
        self,
        batch: Sequence[list[int]],
        rows: Tensor,
        start: Start | None = None,
        blocking: Blocking | None = None,
    ) -> Tensor:
        """The last layer's vectors for `rows` of the batch's tokens."""
        return self._backend.last(batch, rows, start, blocking)

    def continued(self, ids: Tensor, positions: Tensor, allowed: Tensor, cache: Any) -> Tensor:
        """A decoder's last layer for more tokens, as `StockModel.continued` gives it."""
        assert isinstance(self._backend, StockModel)
        return self._backend.continued(ids, positions + self.aligner.first_position, allowed, cache)

    @torch.inference_mode(False)
    @torch.enable_grad()
    def gradients(self, batch: Sequence[list[int]], rows: Ints, targets: Ints) -> Iterator[Tensor]:
        """[tokens, width] for each layer from 1 to the last but one, from one backward pass.

        The loss is the bits of the token ids `targets`, as predicted at `rows` of the tokens.
        """
        by_last = partial(self.head.gradient, targets=torch.tensor(targets, device=self.device))
        with self.head.frozen():
            found = self._backend.gradients(batch, torch.tensor(rows, device=self.device), by_last)
        return (gradient.float() for gradient in found)

    def in_batches(
        self,
        inputs: Sequence[list[int]],
        run: Callable[[list[int]], T],
        with_gradients: bool = False,
    ) -> Iterator[T]:
        """Run inputs of like length together. When memory runs out, halve the batch for good."""
        waiting = sorted(range(len(inputs)), key=lambda index: -len(inputs[index]))
        while waiting:
            budget = self._batch_tokens or BATCH_TOKENS[self.device.type]
            factor = GRADIENT_MEMORY if with_gradients else 1
            lengths = np.array([len(inputs[index]) for index in waiting])
            is_packed = self._packable and isinstance(self._backend, PackedBert)
            computed = (lengths if is_packed else np.full_like(lengths, lengths[0])).cumsum()
            fits = (factor * computed <= budget) & (computed <= MOST_PADDED * lengths.cumsum())
            count = max(1, int(fits.sum()))
            try:
                with exact_float32():
                    result = run(waiting[:count])
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
                if count == 1:
                    raise self._too_large("One sentence") from error
                self._batch_tokens = factor * int(computed[count - 1]) // 2
            else:
                del waiting[:count]
                yield result

    def _has_room(self, size: int) -> bool:
        _ = self._backend  # which takes its memory first
        return SHARDS_HELD * size < free_bytes(self.device)

    def _too_large(self, what: str, where: str = "") -> WordprobeError:
        remedy = "Choose another device: --device, or in a project `compute.device`."
        if self.precision == "float32":
            remedy = "Give --precision bfloat16, or in a project set `precision: bfloat16`."
        return WordprobeError(
            f"{what} does not fit in the memory of {where or self.device}. {remedy}"
        )


def _is_spoilt(vectors: Tensor) -> bool:
    """Whether float16 has overflowed, or is too coarse for a column's spread around its mean."""
    if vectors.dtype != torch.float16:
        return False
    if not torch.stack(vectors.aminmax()).isfinite().all():
        return True
    sample = vectors[:: max(1, len(vectors) // SPREAD_ROWS)]
    spread, mean = torch.std_mean(sample.float(), 0, correction=0)
    limits = torch.finfo(torch.float16)
    step = limits.eps * mean.abs().clamp(min=limits.smallest_normal)
    is_unused = (mean == 0) & (spread == 0)
    return not bool(((spread >= LEAST_STEPS * step) | is_unused).all())


def _places(tokens: Tensor) -> Tensor:
    changes = tokens[1:] != tokens[:-1]
    edge = changes.new_ones(1)
    first, last = torch.cat([edge, changes]), torch.cat([changes, edge])
    return torch.nn.functional.one_hot((2 * first + last)[: len(tokens)], PLACES)


def try_model(checkpoint: Checkpoint) -> None:
    """Refuse a model that cannot be read right. It is tried on the CPU, which every machine has.

    Of a large one only the config and the tokenizer are read. Its first measure tries the rest.
    """
    loading = checkpoint.loading.model_copy(update={"precision": "float32"})
    model = Model(replace(checkpoint, loading=loading), device=torch.device("cpu"))
    if not is_large(checkpoint):
        model.check()
        try:
            model.check_attention()
        except WordprobeError as error:
            notice(f"Warning: {error}")


def checked_layers(layers: Iterable[int]) -> list[int]:
    given = list(layers) if isinstance(layers, Iterable) else []
    if not given or not all(isinstance(layer, Integral) for layer in given):
        raise WordprobeError("Give `layers` as a list of numbers, such as [4, 7], or leave it out.")
    return [int(layer) for layer in given]


def _as_fed(sentence: str, number: int) -> tuple[str, list[int]]:
    """The text that the model gets, and the place in it of each character of `sentence`."""
    if sentence.isspace():
        raise WordprobeError(
            f"sentences[{number}] is only white space, which has no vector. Strip it."
        )
    # Spaces between words would give the boundaries away.
    kept, rows = [], []
    for character in sentence:
        if not character.isspace():
            kept.append(character)
        rows.append(max(len(kept) - 1, 0))
    return "".join(kept), rows


def _tell_limits(texts: list[str], aligner: Aligner) -> None:
    if too_long := sum(len(aligner.pieces(aligner.tokens(text))) > 1 for text in texts):
        notice(
            f"Sentences over the window of {aligner.window} tokens: {too_long:,}. Each is read in "
            "even pieces, which do not see each other."
        )
    tokenization = aligner.tokenization(texts)
    if tokenization.unknown_percent >= WARNING_PERCENT:
        notice(f"Warning: {tokenization.unknown}.")
