"""Characters to tokens, for any tokenizer. No character is dropped or shifted."""

import json
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import pairwise
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer
from tokenizers.models import WordLevel

from wordprobe.corpora.letters import composed
from wordprobe.errors import WordprobeError
from wordprobe.models.checkpoints import Checkpoint
from wordprobe.models.networks import is_encoder_decoder
from wordprobe.models.refusals import reading
from wordprobe.models.settings import Tokenization
from wordprobe.models.spelling import Speller
from wordprobe.models.start_token import document_start, is_turn_mark, token_id
from wordprobe.models.vocabulary import guessed_settings
from wordprobe.storage import Ints, digest

MAX_WINDOW = 512
SPECIAL_SHOWN = 6
# These count positions from after the padding index.
OFFSET_POSITIONS = {
    "roberta",
    "xlm-roberta",
    "camembert",
    "mpnet",
    "xlm-roberta-xl",
    "data2vec-text",
    "longformer",
    "roberta-prelayernorm",
    "xmod",
}
WIDTH_FORMS = [chr(code) for code in range(0xFF01, 0xFFEF)]
COMMON_CHINESE = "的一是不了在人有我他这个们中来上大为和国"


@dataclass(frozen=True)
class Tokens:
    """A text's token ids, and for each character the index of the token that covers it."""

    ids: list[int]
    of_character: Ints
    unknown: int  # characters that the vocabulary lacks
    # A unit is a shortest run of whole tokens that covers whole characters.
    starts_unit: NDArray[np.bool_]  # for each character
    dropped: tuple[int, ...] = ()  # the places of characters that no token covers

    @property
    def are_characters(self) -> bool:
        """Whether each token is one character."""
        return self.of_character.tolist() == list(range(len(self.ids)))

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


class TokenUnit(NamedTuple):
    """A shortest run of whole tokens that covers whole characters."""

    start: int  # of its characters, in the text
    end: int
    places: range  # of its tokens, in the model's input


class Aligner:
    def __init__(self, checkpoint: Checkpoint) -> None:
        config, self.tokenizer = checkpoint.config(), checkpoint.tokenizer()
        self._checkpoint = checkpoint
        with reading(checkpoint.folder):
            self._speller = Speller(self.tokenizer)
        self._backend, self._special = self._speller.backend, self._speller.special
        self._embeddings: int = config.vocab_size
        self._look_up = cache(self._tokens_alone)
        self._word_alone = cache(self.own_tokens)
        self._stands_alone = cache(self._is_always_one_token)
        choice = checkpoint.loading.tokens
        normalizer = self._backend and self._backend.normalizer
        splits_chinese = getattr(normalizer, "handle_chinese_chars", False)
        self.by_character: bool = splits_chinese if choice == "auto" else choice == "characters"
        # The paper's case: fed by character, with a tokenizer that splits Chinese that way itself.
        self.is_like_papers: bool = self.by_character and splits_chinese
        self.unknown: int | None = self.tokenizer.unk_token_id
        filler = _first_id(config, self.tokenizer.pad_token_id, self.tokenizer.eos_token_id) or 0
        stated = _first_id(config, getattr(config, "pad_token_id", None))
        self.padding: int = filler if stated is None else stated

        (self.prefix, self.suffix), _ = self._frame(1)
        self._require_embedded(self.prefix + self.suffix)
        self.has_sep = bool(self.suffix) and self.suffix[0] == self.tokenizer.sep_token_id
        self._pair_frame, pair_types = self._frame(2)
        self._second_type = max(pair_types) if getattr(config, "type_vocab_size", 1) > 1 else 0
        self._pair_frame[1] = self._pair_frame[1] or [filler]
        self.start_with = self._start_token(config)  # if we put one before the text
        self.adds_start_token = self.start_with is not None
        if self.adds_start_token:
            self.prefix = self._pair_frame[0] = [
                self.tokenizer.convert_tokens_to_ids(self.start_with)
            ]
        self.has_cls = bool(self.prefix) and self.prefix[0] == self.tokenizer.cls_token_id

        self.first_position = self.padding + 1 if config.model_type in OFFSET_POSITIONS else 0
        positions = getattr(config, "max_position_embeddings", None) or 0
        rope = getattr(config, "rope_parameters", None) or {}
        if rope.get("rope_type") == "longrope":  # one longer input would change its whole batch
            positions = rope.get("original_max_position_embeddings", positions)
        # A model without a limit gives none, or -1.
        self.positions: int | None = positions - self.first_position if positions > 0 else None
        # Attention takes memory by the square of the length, so long windows are not used whole.
        self.window: int = MAX_WINDOW if self.positions is None else min(self.positions, MAX_WINDOW)
        if self.room(self.window) < 1:
            raise checkpoint.unsupported(f"its window of {self.window} tokens has no room for text")

    @property
    def feeding(self) -> tuple[Literal["characters", "own"], bool, str | None]:
        """What the choices `tokens`, `start_token` and `start_with` came to."""
        return "characters" if self.by_character else "own", self.adds_start_token, self.start_with

    def tokens(self, text: str) -> Tokens:
        """Character by character, or by the tokenizer's own split, as `Loading.tokens` says."""
        return self._as_given(text, self._by_character if self.by_character else self._split)

    def text_tokens(self, text: str) -> Tokens:
        """As `tokens`, but the paper's kind of model keeps numbers and Latin words whole."""
        if self.is_like_papers and not (text and all(map(self._stands_alone, text))):
            return self.own_tokens(text)
        return self.tokens(text)

    def own_tokens(self, text: str) -> Tokens:
        """The tokenizer's own split. Of several tokens that cover a character, the last counts."""
        return self._as_given(text, self._split)

    def tokenization(self, texts: Iterable[str]) -> Tokenization:
        unknown, characters, ids = 0, 0, ""
        for text in texts:
            tokens = self.tokens(text)
            unknown += tokens.unknown
            characters += len(unicodedata.normalize("NFC", text))
            ids = digest([ids, tokens.ids])
        return Tokenization(
            tokens=self.feeding[0],
            start_token=self.adds_start_token,
            start_with=self.start_with,
            unknown_percent=100 * unknown / max(characters, 1),
            ids=ids,
        )

    def spellings(self) -> dict[int, bytes]:
        """What each token spells that can stand in a text: the ordinary ones, and the unknown."""
        ids = (n for n in self.tokenizer.get_vocab().values() if n < self._embeddings)
        usable = (n for n in ids if n not in self._special or n == self.unknown)
        return {n: spelled for n in usable if (spelled := self._speller.text_bytes([n]))}

    def spelling_of(self, word: str) -> bytes:
        """What the word's tokens spell, with no word-start mark, and without white space."""
        tokens = self._word_alone(word)
        is_dropped = len(tokens.dropped) == len(word)
        return b"" if is_dropped else self._speller.text_bytes(tokens.ids).replace(b" ", b"")

    def lacks_some_of(self, word: str) -> bool:
        """Whether the word has a character that is spelled by the unknown token."""
        return self.unknown in self._word_alone(word).ids

    @cached_property
    def marks_start(self) -> bool:
        """Whether the tokenizer puts a word-start mark or a space before a text."""
        return self._speller.text_bytes(self.own_tokens("a").ids).startswith(b" ")

    def warnings(self) -> list[str]:
        """What a user should know about the tokenizer before trusting a score."""
        folder, found = self._checkpoint.tokenizer_folder, []
        if guess := guessed_settings(folder, self._checkpoint.config()):
            found.append(
                f"The tokenizer in {folder} does not say whether to lower-case and strip accents. "
                f"Going by its vocabulary, the guess is {json.dumps(guess)}. To settle it, put "
                "those keys in its tokenizer_config.json."
            )
        if self.tokens(COMMON_CHINESE).unknown == len(COMMON_CHINESE):
            found.append(
                f"The vocabulary of the model in {folder} cannot read Chinese: even the commonest "
                "characters are unknown to it. Its scores on Chinese text say nothing about words."
            )
        return found

    def framed(self, ids: list[int]) -> list[int]:
        """The model's input for one text."""
        return self.prefix + ids + self.suffix

    def pieces(self, tokens: Tokens, max_tokens: int = MAX_WINDOW) -> list[Piece]:
        """Even pieces that fit the window, each between the model's special tokens."""
        room = self.room(max_tokens)
        total = len(tokens.ids)
        if 0 < total <= room:
            return [Piece(self.framed(tokens.ids), 0, tokens.of_character + len(self.prefix))]
        count = -(-total // room)
        pieces = []
        for first, stop in pairwise(total * index // count for index in range(count + 1)):
            start, end = tokens.characters(first, stop - 1)
            ids = self.framed(tokens.ids[first:stop])
            pieces.append(
                Piece(ids, start, tokens.of_character[start:end] - first + len(self.prefix))
            )
        return pieces

    def units(self, tokens: Tokens, piece: Piece) -> Iterator[TokenUnit]:
        start, size = piece.start, len(piece.of_character)
        inner = np.flatnonzero(tokens.starts_unit[start + 1 : start + size]) + 1
        first = len(self.prefix)
        for left, right in pairwise([0, *inner.tolist(), size] if size else []):
            stop = int(piece.of_character[right - 1]) + 1
            yield TokenUnit(start + left, start + right, range(first, stop))
            first = stop

    def unit_starts(self, texts: Iterable[str]) -> NDArray[np.bool_]:
        """For all characters of `texts`, whether a unit starts there."""
        return np.concatenate([self.tokens(text).starts_unit for text in texts])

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

    def _as_given(self, text: str, split: Callable[[str], Tokens]) -> Tokens:
        """The tokens of the composed text, in widths that are known, by `text`'s own characters."""
        text = text.translate(self._other_widths)
        if unicodedata.is_normalized("NFC", text):
            return split(text)
        whole, edges = composed(text)
        tokens, starts, lasts = split(whole), np.array(edges[:-1]), np.array(edges[1:]) - 1
        starts_unit = (starts <= lasts) & tokens.starts_unit[np.minimum(starts, lasts)]
        dropped = tuple(np.flatnonzero(np.isin(lasts, tokens.dropped)).tolist())
        return Tokens(tokens.ids, tokens.of_character[lasts], tokens.unknown, starts_unit, dropped)

    def _by_character(self, text: str) -> Tokens:
        parts = list(map(self._look_up, text))
        ids = [token for part in parts for token in part.ids]
        unknown = sum([part.unknown for part in parts])
        each = np.ones(len(text), dtype=bool)
        if len(ids) == len(text):
            return Tokens(ids, np.arange(len(text)), unknown, each)
        return Tokens(ids, np.cumsum([len(part.ids) for part in parts]) - 1, unknown, each)

    def _split(self, text: str, speller: Speller | None = None) -> Tokens:
        spelled = (speller or self._speller).spell(text)
        if spelled is None:
            raise self._checkpoint.unsupported(
                f"its tokens do not spell the text {text[:200]!r}",
                "Leave that sentence out, or try the tokens `characters`.",
            )
        unknown = self.unknown or 0
        ids = [unknown if token in self._special else token for token in spelled.ids] or [unknown]
        self._require_embedded(ids)
        lacking = sum(not text[place].isspace() for place in np.flatnonzero(~spelled.is_known))
        # A character that the tokenizer discards, such as U+200B, goes with the one before it.
        opening = spelled.first[spelled.first >= 0].min(initial=len(ids)) - 1
        cover = np.maximum.accumulate(np.maximum(spelled.last, max(opening, 0)))
        starts_unit = spelled.first > np.append(-1, cover)[:-1]
        starts_unit[:1] = True
        return Tokens(ids, cover, lacking, starts_unit, tuple(np.flatnonzero(spelled.last < 0)))

    def _require_embedded(self, ids: list[int]) -> None:
        if ids and max(ids) >= self._embeddings:
            raise self._checkpoint.unsupported(
                f"its token {self.tokenizer.convert_ids_to_tokens(max(ids)).strip()!r} has the "
                f"id {max(ids):,}, and it has only {self._embeddings:,} embeddings",
                "Give it the tokenizer that it was trained with.",
            )

    def _tokens_alone(self, character: str) -> Tokens:
        if not self.is_like_papers:
            return self._split(character, self._unmarked_speller)
        alone = self._split(character)  # always one token, as the paper's authors had it
        return Tokens(alone.ids[:1], np.zeros(1, dtype=np.int64), alone.unknown, alone.starts_unit)

    def _is_always_one_token(self, character: str) -> bool:
        """Whatever stands beside it. A text of such characters needs no call of the tokenizer."""
        added = self._backend.get_added_tokens_decoder().values()
        if any(character in token.content for token in added if not token.special):
            return False
        among_others = f"a{character}{character}a"
        tokens = self.own_tokens(among_others)
        return tokens.are_characters and tokens.ids == self.tokens(among_others).ids

    @cached_property
    def _unmarked_speller(self) -> Speller:
        """The tokenizer without its word-start mark, which would make each character a word."""
        return Speller(self.tokenizer, marks_words=False)

    @cached_property
    def _other_widths(self) -> dict[int, str]:
        """For a character that the vocabulary has only in its other width, that one."""
        knows, others = self._speller.knows, {}
        for form in WIDTH_FORMS:
            if code := unicodedata.decomposition(form).partition(" ")[2]:
                usual = chr(int(code, 16))
                # A voicing mark need not be known alone, as it will be composed with its letter.
                if not knows(form) and (knows(usual) or unicodedata.combining(usual)):
                    others[ord(form)] = usual
                elif usual.isascii() and knows(form) and not knows(usual):
                    others[ord(usual)] = form
        return others

    def _start_token(self, config: Any) -> str | None:
        """The token to put before the text, in place of any that the tokenizer puts there."""
        loading = self._checkpoint.loading
        if loading.start_with is not None:
            self._require_start_token(loading.start_with, config)
            return loading.start_with
        usual = self.tokenizer.convert_ids_to_tokens(self.prefix)
        starts_document = bool(usual) and not any(map(is_turn_mark, usual))
        if not loading.start_token or starts_document or is_encoder_decoder(config):
            return None
        token = document_start(self._checkpoint, self.tokenizer, config)
        if token is None:
            raise self._checkpoint.unsupported(
                "it has no token to start a text with",
                "Name one with `start_with` or --start-with. To go without, set its "
                "`start_token: false`, or pass --no-start-token.",
            )
        return token

    def _require_start_token(self, token: str, config: Any) -> None:
        if not self._checkpoint.loading.start_token:
            raise WordprobeError(
                f"The text cannot both start with {token} and have no start token. Leave out "
                "`start_with` (--start-with), or `start_token: false` (--no-start-token)."
            )
        if token_id(token, self.tokenizer, config) is None:
            added = self.tokenizer.added_tokens_decoder.values()
            special = [known.content for known in added if known.special][:SPECIAL_SHOWN]
            raise WordprobeError(
                f"The model in {self._checkpoint.folder} has no token {token!r} to start with. "
                f"Choose one of its vocabulary, such as {', '.join(special)}."
            )

    def _frame(self, count: int) -> tuple[list[list[int]], list[int]]:
        """The runs of special tokens before, between and after `count` texts, and the type ids."""
        text = 2**31  # an id that no token has
        if self._backend:
            stand_in: Any = Tokenizer(WordLevel({"a": text}, "a"))
            stand_in.post_processor = self._backend.post_processor
            encoding = stand_in.encode(*["a"] * count)
            ids, types = encoding.ids, encoding.type_ids
        else:
            ids = self.tokenizer.build_inputs_with_special_tokens(*[[text]] * count)
            types = self.tokenizer.create_token_type_ids_from_sequences(*[[text]] * count)
        edges = [-1, *(place for place, token in enumerate(ids) if token == text), len(ids)]
        return [ids[start + 1 : stop] for start, stop in pairwise(edges)], types


def _first_id(config: Any, *candidates: int | None) -> int | None:
    """The first of `candidates` that the model has an embedding for."""
    return next((c for c in candidates if c is not None and 0 <= c < config.vocab_size), None)
