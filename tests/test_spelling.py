"""Whatever the tokenizer and the text, no character is given another's token."""

import unicodedata
from functools import cache
from itertools import pairwise, product

import pytest
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st
from test_makers import save_pieces
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers
from transformers.convert_slow_tokenizer import bytes_to_unicode, import_protobuf

from wordprobe import WordprobeError
from wordprobe.models.alignment import Aligner
from wordprobe.models.checkpoints import find_tokenizer
from wordprobe.models.settings import Loading

KNOWN = "我们看书哈ab1,。かが式é"
WORDS = ["我们", "哈哈", "ab", "书。"]
AWKWARD = KNOWN + "哈鲸鲨豚𠀀😀A１，\u3099\u0301㍿ﬁｶﾞ \u3000\n\x08\u200b▁#"
BYTES = [f"<0x{byte:02X}>" for byte in range(256)]
KINDS = [
    *(("bpe", lacking) for lacking in ("dropped", "unknown", "fused", "bytes")),
    *(("unigram", lacking) for lacking in ("fused", "bytes")),
    *(("word piece", "unknown"), ("byte level", "bytes")),
]


def generated(kind, lacking, normaliser, marks):
    pieces = ["<unk>", "▁", *KNOWN, *WORDS, *BYTES * (lacking == "bytes")]
    numbers, merges = {piece: n for n, piece in enumerate(pieces)}, list(map(tuple, WORDS))
    splitter = pre_tokenizers.Metaspace() if marks else None
    decoder = decoders.Sequence([decoders.ByteFallback(), decoders.Fuse()])
    if kind == "bpe":
        unknown = None if lacking == "dropped" else "<unk>"
        options = {"fuse_unk": lacking == "fused", "byte_fallback": lacking == "bytes"}
        model = models.BPE(numbers, merges, unk_token=unknown, **options)
    elif kind == "unigram":
        model = models.Unigram([(piece, -1.0) for piece in pieces], 0, lacking == "bytes")
    elif kind == "word piece":
        pieces += [f"##{piece}" for piece in pieces[2:]]
        model = models.WordPiece({piece: n for n, piece in enumerate(pieces)}, unk_token="<unk>")
        splitter = pre_tokenizers.BertPreTokenizer() if marks else pre_tokenizers.WhitespaceSplit()
        decoder = decoders.Sequence([decoders.Replace("##", ""), decoders.Fuse()])
    else:  # one token holds the end of 我 and the start of 们
        named = bytes_to_unicode()
        merges = [(named["我".encode()[-1]], named["们".encode()[0]])]
        pieces = [*named.values(), *map("".join, merges)]
        model = models.BPE({piece: n for n, piece in enumerate(pieces)}, merges)
        splitter, decoder = pre_tokenizers.ByteLevel(marks), decoders.ByteLevel()
    tokenizer = Tokenizer(model)
    tokenizer.normalizer, tokenizer.pre_tokenizer, tokenizer.decoder = normaliser, splitter, decoder
    return tokenizer


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    file = tmp_path_factory.mktemp("pieces") / "pieces.model"
    save_pieces(file)
    table = import_protobuf().ModelProto.FromString(file.read_bytes()).normalizer_spec
    normalisers = {
        "none": None,
        "nfkc": normalizers.Sequence([normalizers.NFKC(), normalizers.Lowercase()]),
        "bert": normalizers.BertNormalizer(),
        "sentencepiece": normalizers.Precompiled(table.precompiled_charsmap),
    }

    @cache
    def make(kind, normaliser, marks):
        folder = tmp_path_factory.mktemp("tokenizer")
        tokenizer = generated(*kind, normalisers[normaliser], marks)
        transformers.TokenizersBackend(tokenizer_object=tokenizer).save_pretrained(folder)
        loading = Loading(tokens="own", start_token=False)
        return tokenizer, Aligner(find_tokenizer(str(folder), None, loading))

    return make


def visible(text):
    return "".join(text.replace("▁", " ").split())


@pytest.mark.parametrize(
    ("kind", "normaliser"), [*product(KINDS, ["none", "nfkc", "bert", "sentencepiece"])], ids=str
)
@settings(max_examples=80)
@given(text=st.text(AWKWARD, min_size=1, max_size=10), marks=st.booleans())
def test_each_unit_of_tokens_decodes_to_its_own_characters(made, kind, normaliser, text, marks):
    tokenizer, aligner = made(kind, normaliser, marks)
    text = unicodedata.normalize("NFC", text.translate(aligner._other_widths))
    try:
        tokens, unknown = aligner.tokens(text), tokenizer.token_to_id("<unk>")
    except WordprobeError:  # only offsets can part two unknown words, and here they are shifted
        assert (normaliser, text[0]) == ("sentencepiece", "\x08")
        return
    if not tokenizer.encode(text).ids:
        return
    assert tokens.ids == tokenizer.encode(text).ids
    (piece,) = aligner.pieces(tokens)
    for unit in aligner.units(tokens, piece):
        ids, own = tokens.ids[unit.places.start : unit.places.stop], text[unit.start : unit.end]
        own = visible(tokenizer.normalizer.normalize_str(own) if tokenizer.normalizer else own)
        if kind[1] == "dropped":
            own = "".join(character for character in own if character in KNOWN)
        decoded = visible(tokenizer.decode(ids, skip_special_tokens=False))
        if unknown not in ids:
            assert decoded == own
        else:  # known characters may share an unknown token only in WordPiece
            assert kind[0] == "word piece" or set(own) & set(KNOWN) <= set(decoded)
        # A unit is as short as it can be, so no known character is read at a later one's token.
        is_plain = own == text[unit.start : unit.end] and not any(map(unicodedata.combining, own))
        if unknown not in ids and is_plain:
            parts = [tokenizer.decode(ids[:stop]) for stop in range(1, len(ids))]
            assert not any(visible(p) and own.startswith(visible(p)) for p in parts)
    assert all(a <= b for a, b in pairwise(tokens.of_character))
