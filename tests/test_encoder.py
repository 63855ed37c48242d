"""Alignment and the forward pass, against stock transformers on one sentence at a time."""

import json
import shutil
import unicodedata

import pytest
import torch
import toy
import transformers
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file, save_file

from wordprobe import WordprobeError
from wordprobe.models import packed
from wordprobe.models.checkpoints import Checkpoint, find_checkpoint
from wordprobe.models.model import Model
from wordprobe.models.packed import PackedBert
from wordprobe.models.settings import Compute
from wordprobe.tuning.controls import save_random, save_without_heads

KINDS = ["bert", "wordpiece", "xlmr", "gpt2"]
TEXTS = [sentence.text for sentence in toy.sentences(25)]
PARTS = [
    "图书馆",
    "学生",
    "猫",
    "ab",
    "12",
    "Z",
    "😀",
    "𠀀",
    "龘",
    "\u200b",
    "\u0301",
    "[SEP]",
    "<mask>",
]


@pytest.mark.parametrize("kind", KINDS)
def test_batched_vectors_and_attention_match_stock(models, encoders, kind):
    encoder = encoders[kind]
    tokenizer = transformers.AutoTokenizer.from_pretrained(models[kind])
    stock = transformers.AutoModel.from_pretrained(models[kind], attn_implementation="eager")
    vectors = encoder.vectors(TEXTS, [0, 1, 2, 3], torch.float32).split(list(map(len, TEXTS)), 1)
    pieces = [encoder.aligner.pieces(encoder.aligner.tokens(text))[0] for text in TEXTS]
    attention = dict(encoder.attention(pieces))
    for index, text in enumerate(TEXTS):
        inputs = tokenizer(text, return_tensors="pt", return_offsets_mapping=True)
        offsets = inputs.pop("offset_mapping")[0].tolist()
        covering = [
            max(t for t, (a, b) in enumerate(offsets) if a <= c < b) for c in range(len(text))
        ]
        output = stock(**inputs, output_hidden_states=True, output_attentions=True)
        expected = torch.cat(output.hidden_states)[:, covering]
        torch.testing.assert_close(vectors[index][..., :32], expected, atol=1e-4, rtol=0)
        torch.testing.assert_close(
            attention[index], torch.cat(output.attentions), atol=1e-5, rtol=0
        )
    assert encoder.causal == (kind == "gpt2")


@pytest.mark.parametrize("kind", KINDS)
@given(parts=st.lists(st.sampled_from(PARTS), min_size=1, max_size=70))
def test_every_character_finds_its_token(encoders, kind, parts):
    aligner, text = encoders[kind].aligner, unicodedata.normalize("NFC", "".join(parts))
    pieces = aligner.pieces(aligner.tokens(text))
    found = [piece.ids[token] for piece in pieces for token in piece.of_character]
    assert len(found) == len(text) and all(len(piece.ids) <= 64 for piece in pieces)
    tokenizer = aligner.tokenizer
    if kind == "bert":
        assert found == tokenizer.convert_tokens_to_ids(list(text))
        return
    stock = tokenizer(
        text, add_special_tokens=False, split_special_tokens=True, return_offsets_mapping=True
    )
    for place, token in enumerate(found):
        spans = zip(stock.input_ids, stock.offset_mapping, strict=True)
        covering = [number for number, (start, end) in spans if start <= place < end]
        if covering:
            assert token == covering[-1] or covering[-1] == tokenizer.mask_token_id
        elif place:
            assert token == found[place - 1]
    assert not set(found) & {tokenizer.sep_token_id, tokenizer.mask_token_id}


def test_a_subword_vector_carries_its_place(encoders):
    vectors = encoders["xlmr"].vectors(["图书馆猫", "学生"], [1], torch.float32)[0]
    assert torch.equal(vectors[0, :32], vectors[2, :32])
    assert vectors[:, 32:].argmax(1).tolist() == [2, 0, 1, 3, 2, 1]


def test_a_long_line_is_its_pieces(encoders):
    text, encoder = "".join(TEXTS)[:150], encoders["bert"]
    pieces = [text[:50], text[50:100], text[100:]]
    whole, apart = (encoder.vectors(texts, [3], torch.float32) for texts in ([text], pieces))
    torch.testing.assert_close(whole, apart)


def test_no_layer_above_the_deepest_is_computed(encoders, monkeypatch):
    encoders["bert"].check()
    finish, seen = packed._Block.finish, set()

    def noting(block, *arguments):
        seen.add(block)
        return finish(block, *arguments)

    encoders["bert"].check()
    monkeypatch.setattr(packed._Block, "finish", noting)
    encoders["bert"].vectors(["猫看书"], [0, 2], torch.float32)
    assert len(seen) == 2 < encoders["bert"].depth


def test_running_out_of_memory_shrinks_the_batch(models, encoders, monkeypatch):
    expected, hidden, room = (
        encoders["bert"].vectors(TEXTS, [2], torch.float32),
        PackedBert.hidden,
        80,
    )

    def cramped(self, batch):
        if sum(map(len, batch)) > room:
            raise torch.OutOfMemoryError
        return hidden(self, batch)

    monkeypatch.setattr(PackedBert, "hidden", cramped)
    encoder = Model(Checkpoint(models["bert"]))
    torch.testing.assert_close(encoder.vectors(TEXTS, [2], torch.float32), expected)
    room = 5
    with pytest.raises(WordprobeError, match="precision: bfloat16"):
        encoder.vectors(TEXTS, [2], torch.float32)


@pytest.mark.parametrize("kind", ["bert", "gpt2"])
def test_a_removed_head_has_no_effect(models, tmp_path, kind):
    """Change one head's values: that shows in the model only while the head is there."""

    def outputs(folder, head):
        model = Checkpoint(folder).model()
        columns = slice(8 * (head - 1), 8 * head)
        before = model(torch.tensor([[7, 8, 9]])).last_hidden_state
        bias = (
            model.h[1].attn.c_attn.bias[64:]
            if kind == "gpt2"
            else model.encoder.layer[1].attention.self.value.bias
        )
        bias.data[columns] += 1
        return before, model(torch.tensor([[7, 8, 9]])).last_hidden_state

    save_without_heads(Checkpoint(models[kind]), [(2, 3)], tmp_path)
    assert torch.equal(*outputs(tmp_path, 3))
    assert not torch.equal(*outputs(tmp_path, 2))
    assert not torch.equal(*outputs(models[kind], 3))


def test_random_weights_follow_the_seed(models, tmp_path):
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        save_random(Checkpoint(models["bert"]), seed, tmp_path / name)
    a, b, c = (Model(Checkpoint(tmp_path / n)).vectors(TEXTS, [3], torch.float32) for n in "abc")
    assert torch.equal(a, b) and not torch.equal(a, c)


def rewrite_weights(folder, change):
    weights = load_file(folder / "model.safetensors")
    weights = {name: tensor.clone() for name, tensor in weights.items()}
    change(weights)
    save_file(weights, folder / "model.safetensors")


def rewrite_config(folder, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def add_code(folder):
    (folder / "own.py").write_text("raise SystemExit('this ran')")
    rewrite_config(folder, model_type="own", auto_map={"AutoConfig": "own.Config"})


NORM = "bert.embeddings.LayerNorm.weight"
DAMAGE = {
    "is damaged": lambda f: (f / "model.safetensors").write_bytes(b"half a file"),
    "1 weights are missing": lambda f: rewrite_weights(f, lambda w: w.pop(NORM)),
    "neither model.safetensors nor": lambda f: (f / "model.safetensors").unlink(),
    "not a single stack": lambda f: transformers.CLIPConfig().save_pretrained(f),
    "no tokenizer": lambda f: (f / "tokenizer.json").unlink(),
    "needs its own code": add_code,
}


@pytest.mark.parametrize("message", DAMAGE)
def test_a_bad_model_is_refused(models, tmp_path, message):
    folder = shutil.copytree(models["bert"], tmp_path / "model")
    DAMAGE[message](folder)
    with pytest.raises(WordprobeError, match=message):
        Model(Checkpoint(folder)).vectors(TEXTS, [0], torch.float16)


def test_what_is_not_there_is_named(models, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(WordprobeError, match="Cannot get the model 'nobody/nothing'"):
        find_checkpoint("nobody/nothing")
    checkpoint = Checkpoint(models["bert"])
    with pytest.raises(WordprobeError, match=r"no layer 4\. Choose 0 to 3"):
        Model(checkpoint).layers([1, 4])
    with pytest.raises(WordprobeError, match="no device 'cuda:9'"):
        Model(checkpoint, Compute(device="cuda:9")).vectors(TEXTS, [0], torch.float16)
