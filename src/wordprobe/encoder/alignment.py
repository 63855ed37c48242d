"""Characters to tokens, for any tokenizer. No character is dropped or shifted."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from tokenizers import Tokenizer

from wordprobe.arrays import Ints
from wordprobe.encoder.checkpoints import Checkpoint

MAX_WINDOW = 512
# These count positions from after the padding index.
OFFSET_POSITIONS = {"roberta", "xlm-roberta", "camembert", "mpnet", "xlm-roberta-xl"}


@dataclass(frozen=True)
class Tokens:
    """A text's token ids, and for each character the index of the token that covers it."""

    ids: list[int]
    of_character: Ints

    def characters(self, first: int, last: int) -> tuple[int, int]:
        """The range of characters that the tokens `first` to `last` cover."""
        start, end = np.searchsorted(self.of_character, [first, last + 1])
        return int(start), int(end)


@dataclass(frozen=True)
class Piece:
    """One input to the model, holding the characters from `start` on."""

    ids: list[int]
    start: int
    of_character: Ints


class Aligner:
    def __init__(self, checkpoint: Checkpoint) -> None:
        config, self.tokenizer = checkpoint.config(), checkpoint.tokenizer()
        self._backend: Any = Tokenizer.from_str(self.tokenizer.backend_tokenizer.to_str())
        self._backend.no_truncation()
        self._backend.no_padding()
        self._backend.encode_special_tokens = True  # a literal [SEP] is text
        self._special = set(self.tokenizer.all_special_ids)
        self._character_ids: dict[str, int] = {}
        self.by_character: bool = getattr(self._backend.normalizer, "handle_chinese_chars", False)
        self.unknown: int | None = self.tokenizer.unk_token_id
        self.padding: int = next(
            token
            for token in (self.tokenizer.pad_token_id, self.tokenizer.eos_token_id, 0)
            if token is not None
        )
        (self.prefix, self.suffix), _ = self._frame("a")
        self.has_cls = bool(self.prefix) and self.prefix[0] == self.tokenizer.cls_token_id
        self.has_sep = bool(self.suffix) and self.suffix[0] == self.tokenizer.sep_token_id
        self.first_position = (
            config.pad_token_id + 1 if config.model_type in OFFSET_POSITIONS else 0
        )
        positions = getattr(config, "max_position_embeddings", None) or MAX_WINDOW
        # Attention takes memory by the square of the length, so long windows are not used whole.
        self.window: int = min(positions - self.first_position, MAX_WINDOW)
        self._pair_frame, pair_types = self._frame("a", "b")
        self._second_type = max(pair_types) if getattr(config, "type_vocab_size", 1) > 1 else 0
        self._pair_frame[1] = self._pair_frame[1] or [self.padding]

    def tokens(self, text: str) -> Tokens:
        """One token per character if the vocabulary is one of characters, as in the paper."""
        if not self.by_character:
            return self.own_tokens(text)
        return Tokens([self._look_up(character) for character in text], np.arange(len(text)))

    def own_tokens(self, text: str) -> Tokens:
        """The tokenizer's own split. Of several tokens that cover a character, the last counts."""
        encoding = self._backend.encode(text, add_special_tokens=False)
        cover = np.zeros(len(text), dtype=np.int64)
        for index, (start, end) in enumerate(encoding.offsets):
            cover[start:end] = index
        # A character that the tokenizer discards, such as U+200B, goes with the one before it.
        cover = np.maximum.accumulate(cover)
        # SentencePiece finds a literal </s> in its ordinary vocabulary all the same.
        unknown = self.unknown or 0
        ids = [unknown if token in self._special else token for token in encoding.ids]
        return Tokens(ids or [unknown], cover)

    def pieces(self, tokens: Tokens, max_tokens: int = MAX_WINDOW) -> list[Piece]:
        """Even pieces that fit the window, each between the model's special tokens."""
        room = self.room(max_tokens)
        total = len(tokens.ids)
        count = -(-total // room)
        pieces = []
        for first, stop in pairwise(total * index // count for index in range(count + 1)):
            start, end = tokens.characters(first, stop - 1)
            ids = self.prefix + tokens.ids[first:stop] + self.suffix
            pieces.append(
                Piece(ids, start, tokens.of_character[start:end] - first + len(self.prefix))
            )
        return pieces

    def pair(self, first: list[int], second: list[int]) -> dict[str, list[int]]:
        """The model's inputs for two texts."""
        before, between, after = self._pair_frame
        head, tail = before + first + between, second + after
        inputs = {"input_ids": head + tail}
        if self._second_type:
            inputs["token_type_ids"] = [0] * len(head) + [self._second_type] * len(tail)
        return inputs

    def room(self, max_tokens: int) -> int:
        return min(max_tokens, self.window) - len(self.prefix) - len(self.suffix)

    def pair_room(self, max_tokens: int) -> int:
        return min(max_tokens, self.window) - sum(map(len, self._pair_frame))

    def pair_starts(self, first: list[int]) -> tuple[int, int]:
        """Where each of the two texts starts in `pair(first, ...)`."""
        before, between, _ = self._pair_frame
        return len(before), len(before) + len(first) + len(between)

    def _look_up(self, character: str) -> int:
        if character not in self._character_ids:
            self._character_ids[character] = self.own_tokens(character).ids[0]
        return self._character_ids[character]

    def _frame(self, *texts: str) -> tuple[list[list[int]], Any]:
        """The runs of special tokens before, between and after `texts`, and the type ids."""
        encoding = self._backend.encode(*texts)
        runs: list[list[int]] = [[] for _ in range(len(texts) + 1)]
        run = 0
        for token, sequence, is_special in zip(
            encoding.ids, encoding.sequence_ids, encoding.special_tokens_mask, strict=True
        ):
            if is_special:
                runs[run].append(token)
            else:
                run = (sequence or 0) + 1
        return runs, encoding.type_ids
