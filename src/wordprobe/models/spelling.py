"""Which tokens spell which characters. That is read from the tokens, as offsets are often wrong.

The bytes that a text's tokens spell must be those of its characters, each as the tokenizer spells
it alone. White space and word-start marks count on neither side.
"""

import json
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer
from transformers.convert_slow_tokenizer import bytes_to_unicode

from wordprobe.storage import Ints

UNKNOWN = b"\xff"  # how an unknown token is spelled: no UTF-8 text holds this byte
SPACES = b"|".join(re.escape(chr(n).encode()) for n in range(0x3001) if chr(n).isspace())
MARK = "▁"  # SentencePiece's sign for a space
BYTE_TOKEN = re.compile(r"<0x([0-9A-F]{2})>")
# ByT5 names a byte by the character of its number, and GPT-2 moves those that do not print.
BYTES = {chr(byte): byte for byte in range(256)} | {c: b for b, c in bytes_to_unicode().items()}


@dataclass(frozen=True)
class Spelled:
    """A text's token ids, and for each character its first and last token: -1 if it has none."""

    ids: list[int]
    first: Ints
    last: Ints
    is_known: NDArray[np.bool_]


class Speller:
    def __init__(self, tokenizer: Any, marks_words: bool = True) -> None:
        """Without `marks_words`, the tokenizer puts no word-start mark before a text."""
        self._tokenizer, self._marks_words = tokenizer, marks_words
        self.special: set[int] = set(tokenizer.all_special_ids)
        self._added = {number: t.content for number, t in tokenizer.added_tokens_decoder.items()}
        self._token_bytes, self._form = cache(self._bytes_of_token), cache(self._form_of)
        self.backend: Any = None  # a tokenizer in Python has none, and gives no offsets
        if not tokenizer.is_fast:
            self._is_bytes = "Ã" in str(tokenizer.tokenize("é"))  # the first of its two bytes
            joins = any(
                hasattr(tokenizer, f"{kind}_tokenizer") for kind in ("wordpiece", "subword")
            )
            self._prefix, self._suffix = "##" if joins else "", ""
            self._blank = _blanks(has_mark=not self._is_bytes)
            return
        description = tokenizer.backend_tokenizer.to_str()
        self.backend = Tokenizer.from_str(description if marks_words else _unmarked(description))
        self.backend.no_truncation()
        self.backend.no_padding()
        self.backend.encode_special_tokens = True  # a literal [SEP] is text
        model = self.backend.model
        if getattr(model, "dropout", None):  # for training: it draws other tokens each time
            model.dropout = None
        self._is_bytes = "ByteLevel" in repr(self.backend.pre_tokenizer)
        self._blank = _blanks(MARK in repr([self.backend.normalizer, self.backend.pre_tokenizer]))
        self._prefix = getattr(model, "continuing_subword_prefix", None) or ""
        self._suffix = getattr(model, "end_of_word_suffix", None) or ""

    def knows(self, text: str) -> bool:
        ids, _ = self._encode(text)
        return self.special.isdisjoint(ids) and bool(self._form(text))

    def text_bytes(self, ids: Iterable[int]) -> bytes:
        """What these tokens spell, with a space for each word-start mark."""
        spelled = b"".join(map(self._token_bytes, ids))
        return spelled.replace(MARK.encode(), b" ") if self._blank.match(MARK.encode()) else spelled

    def spell(self, text: str) -> Spelled | None:
        """None if the tokens do not spell the text."""
        ids, ends = self._encode(text)
        parts = list(map(self._token_bytes, ids))
        spelled, tokens = _without_blanks(parts, self._blank)
        for groups in (group(text) for group in (list, self._grouped)):
            forms = list(map(self._form, groups))
            if (owners := _owners(groups, forms, spelled, tokens, ends)) is not None:
                break
        else:
            return None
        sizes = np.array(list(map(len, forms)), dtype=np.int64)
        stops, has_token = sizes.cumsum(), sizes > 0
        lacking = np.append(0, np.array([part == UNKNOWN for part in parts], bool)[owners].cumsum())
        is_known = has_token & (lacking[stops] == lacking[stops - sizes])
        is_known &= np.array([_is_whole(form) for form in forms], dtype=bool)
        owners = np.append(owners, -1)
        first, last = (owners[np.where(has_token, at, -1)] for at in (stops - sizes, stops - 1))
        lengths = list(map(len, groups))
        return Spelled(ids, first.repeat(lengths), last.repeat(lengths), is_known.repeat(lengths))

    def _grouped(self, text: str) -> list[str]:
        """Characters that the tokenizer's normaliser changes together go together."""
        form = self._normal_form if self.backend else self._form_of
        groups = [text[:1]]
        for character in text[1:]:
            is_mark = unicodedata.combining(unicodedata.normalize("NFKD", character)[0])
            if not is_mark and form(groups[-1] + character) == form(groups[-1]) + form(character):
                groups.append(character)
            else:
                groups[-1] += character
        return groups

    def _form_of(self, text: str) -> bytes:
        """As the tokenizer spells `text` alone or, if it cannot, as its normaliser leaves it."""
        spelled = b"".join(map(self._token_bytes, self._encode(text)[0]))
        spelled = self._blank.sub(b"", spelled)
        if UNKNOWN in spelled and (self.backend or not spelled.strip(UNKNOWN)):
            return self._normal_form(text)
        return spelled.replace(UNKNOWN, "\ufffd".encode())  # one in Python hides its normaliser

    def _normal_form(self, text: str) -> bytes:
        return self._blank.sub(b"", self._normalised(text).encode())

    def _normalised(self, text: str) -> str:
        normalizer = self.backend and self.backend.normalizer
        return text if normalizer is None else normalizer.normalize_str(text)

    def _encode(self, text: str) -> tuple[list[int], list[int] | None]:
        """The ids, and where the tokenizer says that each token ends."""
        if self.backend:
            encoding = self.backend.encode(text, add_special_tokens=False)
            return encoding.ids, [end for _, end in encoding.offsets]
        tokens = self._tokenizer.tokenize(text, split_special_tokens=True)
        if not self._marks_words and tokens and tokens[0][:1] == MARK:
            bare = tokens[0].removeprefix(MARK)
            if not bare or self._tokenizer.convert_tokens_to_ids(bare) not in self.special:
                tokens = [bare, *tokens[1:]] if bare else tokens[1:]
        return self._tokenizer.convert_tokens_to_ids(tokens), None

    def _bytes_of_token(self, number: int) -> bytes:
        # SentencePiece finds a literal </s> in its ordinary vocabulary all the same.
        if number in self.special:
            return UNKNOWN
        if number in self._added and not BYTE_TOKEN.fullmatch(self._added[number]):
            return self._normalised(self._added[number]).encode()
        token = self._tokenizer.convert_ids_to_tokens(number)
        if isinstance(token, bytes):  # tiktoken's
            return token
        if byte := BYTE_TOKEN.fullmatch(token):
            return bytes.fromhex(byte[1])
        token = token.removeprefix(self._prefix).removesuffix(self._suffix) or token
        if self._is_bytes and all(character in BYTES for character in token):
            return bytes(BYTES[character] for character in token)
        return token.encode()


def _owners(
    groups: list[str], forms: list[bytes], spelled: bytes, tokens: Ints, ends: list[int] | None
) -> Ints | None:
    """The token of each byte of the groups' `forms`. `tokens` has that of each byte spelled."""
    wanted = b"".join(forms)
    if UNKNOWN not in spelled:
        return tokens if spelled == wanted else None
    # An unknown token does not say how much it stands for. Offsets do, if the rest then fits.
    places = np.cumsum([0, *map(len, groups)])[:-1].repeat(list(map(len, forms)))
    stated = np.zeros(tokens[-1] + 1, np.int64) if ends is None else places.searchsorted(ends)
    owners = _around_unknown(wanted, spelled, tokens, stated, by_offsets=True)
    return _around_unknown(wanted, spelled, tokens, stated, False) if owners is None else owners


def _around_unknown(
    wanted: bytes, spelled: bytes, tokens: Ints, stated: Ints, by_offsets: bool
) -> Ints | None:
    """Find each stretch of known tokens in `wanted`. `stated` is where each token should end."""
    owners, done = np.empty(len(wanted), dtype=np.int64), 0
    for match in re.finditer(rb"(?!\Z)(\xff*)([^\xff]*)", spelled):
        unknown, known = tokens[slice(*match.span(1))], match[2]
        stops = stated[unknown].tolist()
        if not stops:
            stop = done
        elif match.end() == len(spelled):
            stop = len(wanted) - len(known)
        else:
            stop = stops[-1] if by_offsets else wanted.find(known, done)
        if stop < done or not wanted.startswith(known, stop):
            return None
        if len(stops) > 1 and stops[-1] < stop:  # then each must stand for one character
            stops = [at for at in range(done + 1, stop) if wanted[at] >> 6 != 0b10] + [stop]
            if len(stops) != len(unknown):
                return None
        owners[done:stop] = unknown[np.searchsorted(stops[:-1], range(done, stop), "right")]
        done = stop + len(known)
        owners[stop:done] = tokens[slice(*match.span(2))]
    return owners if done == len(wanted) else None


def _blanks(has_mark: bool) -> re.Pattern[bytes]:
    return re.compile(SPACES + f"|{MARK}".encode() * has_mark)


def _without_blanks(parts: list[bytes], blank: re.Pattern[bytes]) -> tuple[bytes, Ints]:
    """All that `parts` spell but white space, and for each byte the part that it is from."""
    spelled = b"".join(parts)
    owners = np.arange(len(parts)).repeat(list(map(len, parts)))
    is_kept = np.ones(len(spelled), dtype=bool)
    for found in blank.finditer(spelled):
        is_kept[slice(*found.span())] = False
    return blank.sub(b"", spelled), owners[is_kept]


def _is_whole(form: bytes) -> bool:
    """A byte-level vocabulary may lack some of a character's bytes."""
    return form.decode(errors="ignore").encode() == form


def _unmarked(description: str) -> str:
    described = json.loads(description)
    for step in ("normalizer", "pre_tokenizer"):
        described[step] = json.loads(json.dumps(described[step]), object_hook=_unmarked_step)
    return json.dumps(described)


def _unmarked_step(step: dict[str, Any]) -> dict[str, Any]:
    if step.get("type") == "Prepend":
        return {"type": "Sequence", "normalizers": []}
    if step.get("type") == "Metaspace":
        return step | {"prepend_scheme": "never"}
    if "add_prefix_space" in step:
        return step | {"add_prefix_space": False}
    return step
