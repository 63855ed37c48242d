"""Models with the faults of public ones. The judges are tokenizers, sentencepiece and peft."""

import io
import json
import unicodedata

import numpy as np
import pandas
import peft
import pytest
import sentencepiece
import torch
import toy
import transformers
from families import edit_json
from safetensors.torch import load_file, save_file
from test_families import tuned
from tokenizers import Tokenizer
from tokenizers.models import BPE, Unigram

import wordprobe
from wordprobe import WordprobeError
from wordprobe.models.alignment import Aligner
from wordprobe.models.checkpoints import Checkpoint
from wordprobe.models.settings import Loading

KNOWN = list("我们看书猫好大学。")
WORDS = ["我们", "大学"]
TEXT = "我们看大学。"
SPECIAL = ["<unk>", "<s>", "</s>"]
BERTS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
SIZES = {"hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 2}
SIZES |= {"num_attention_heads": 2, "initializer_range": 0.3}
BOTH_ENDS = ["embed_tokens", "lm_head"]
SLOW_TOKENIZER = """
import os
import sentencepiece
from transformers import PreTrainedTokenizer

class PiecesTokenizer(PreTrainedTokenizer):
    vocab_files_names = {"vocab_file": "tokenizer.model"}

    def __init__(self, vocab_file, **settings):
        self.pieces = sentencepiece.SentencePieceProcessor(model_file=vocab_file)
        super().__init__(**{"unk_token": "<unk>", "bos_token": "<s>"} | settings)

    vocab_size = property(lambda self: len(self.pieces))

    def get_vocab(self):
        return {self.pieces.id_to_piece(n): n for n in range(len(self.pieces))}

    def _tokenize(self, text):
        return self.pieces.encode(text, out_type=str)

    def _convert_token_to_id(self, token):
        return self.pieces.piece_to_id(token)

    def _convert_id_to_token(self, number):
        return self.pieces.id_to_piece(number)
"""
BUFFERED = """
import torch
from transformers import BertConfig, BertModel

class TiltedConfig(BertConfig):
    model_type = "tilted"

class TiltedModel(BertModel):
    config_class = TiltedConfig

    def __init__(self, config):
        super().__init__(config)
        self.register_buffer("tilt", torch.arange(config.hidden_size) + 1.0, persistent=False)
        self.shift = torch.ones(config.hidden_size)
        self.embeddings.register_forward_hook(lambda _, __, out: out * self.tilt + self.shift)
"""


@pytest.fixture(autouse=True)
def seeded_with_own_modules(tmp_path_factory, monkeypatch):
    torch.manual_seed(0)
    modules = str(tmp_path_factory.getbasetemp() / "modules")
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", modules)
    monkeypatch.syspath_prepend(modules)


def numbered(tokens):
    return {token: number for number, token in enumerate(tokens)}


def bpe(known=KNOWN, unknown="<unk>"):
    words = [word for word in WORDS if set(word) <= set(known)]
    return Tokenizer(
        BPE(numbered([*SPECIAL, "▁", *known, *words]), list(map(tuple, words)), unk_token=unknown)
    )


def unigram():
    pieces = [*SPECIAL, *(f"<0x{byte:02X}>" for byte in range(256)), "▁", *KNOWN, *WORDS]
    return Tokenizer(Unigram([(piece, -1.0) for piece in pieces], 0, byte_fallback=True))


def save_tokenizer(folder, tokenizer, named="PreTrainedTokenizerFast"):
    folder.mkdir(exist_ok=True)
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text(
        json.dumps({"tokenizer_class": named, "bos_token": "<s>"})
    )
    return tokenizer.get_vocab_size()


def save_pieces(path, size=24, **options):
    file, lines = io.BytesIO(), [TEXT, "猫 好 看书。", "大学好，我们看书1。"]
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(lines),
        model_writer=file,
        vocab_size=size,
        hard_vocab_limit=False,
        minloglevel=2,
        **options,
    )
    path.write_bytes(file.getvalue())
    return sentencepiece.SentencePieceProcessor(model_proto=file.getvalue())


def save_llama(folder, size, **settings):
    network = transformers.LlamaForCausalLM(
        transformers.LlamaConfig(vocab_size=size, **SIZES | settings)
    )
    network.save_pretrained(folder)
    return network


def save_bert(folder, extra=(), spare=0, **saving):
    lines = [*BERTS, *extra, *KNOWN]
    network = transformers.BertForMaskedLM(
        transformers.BertConfig(vocab_size=len(lines) + spare, **SIZES)
    )
    network.save_pretrained(folder, **saving)
    (folder / "vocab.txt").write_text("".join(f"{line}\n" for line in lines))
    return lines


@torch.no_grad()
def states(network, ids):
    return torch.cat(network.eval()(torch.tensor([ids]), output_hidden_states=True).hidden_states)


def assert_read_at(folder, text, network, ids, places, **options):
    (found,) = wordprobe.encode([text], model=folder, **options)
    np.testing.assert_allclose(found, states(network, ids)[:, places], atol=1e-4)


def assert_can_be_tuned(folder):
    tuned(folder, "classification", folder / "tuned")
    before, after = (wordprobe.encode(TEXT, model=m)[0] for m in (folder, folder / "tuned"))
    assert 1e-3 < np.abs(after[0] - before[0]).max() < 0.1  # one small step from the same weights


def are_alike(folder, one, other, **options):
    return np.allclose(*wordprobe.encode([one, other], model=folder, **options), atol=1e-5)


@pytest.mark.parametrize(
    ("tokenizer", "named", "text", "places"),
    [
        (bpe(unknown=None), "PreTrainedTokenizerFast", "看鲸书鲸鲸猫好", [1, 1, 2, 2, 2, 3, 4]),
        (unigram(), "PreTrainedTokenizerFast", "我们鲸鲨豚好", [1, 1, 4, 7, 10, 11]),
        (unigram(), "LlamaTokenizer", TEXT, [1, 1, 2, 3, 3, 4]),
        (bpe(), "LlamaTokenizer", TEXT, [1, 1, 2, 3, 3, 4]),
    ],
    ids=["dropped characters", "a run of bytes", "a unigram named Llama", "no prefix"],
)
def test_tokenizer_json_is_the_truth(tmp_path, tokenizer, named, text, places):
    network = save_llama(tmp_path, save_tokenizer(tmp_path, tokenizer, named))
    assert_read_at(tmp_path, text, network, [1, *tokenizer.encode(text).ids], places)


@pytest.mark.parametrize("is_slow", [False, True], ids=["named Llama", "with no offsets"])
@pytest.mark.parametrize("prefix", [False, True])
@pytest.mark.parametrize("kind", ["bpe", "unigram"])
def test_tokenizer_model_is_the_truth(tmp_path, kind, prefix, is_slow):
    pieces = save_pieces(tmp_path / "tokenizer.model", model_type=kind, add_dummy_prefix=prefix)
    stated = {"tokenizer_class": "LlamaTokenizer"}
    if is_slow:
        (tmp_path / "slow.py").write_text(SLOW_TOKENIZER)
        stated = {"auto_map": {"AutoTokenizer": ["slow.PiecesTokenizer", None]}}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(stated))
    network, text = save_llama(tmp_path, len(pieces)), "我们鲸鲨看，大学。"
    cut = [piece.lstrip("▁") for piece in pieces.encode(text, out_type=str)]
    places = [place for place, piece in enumerate(cut, 1) for _ in piece]
    options = {"trust_remote_code": is_slow}
    assert_read_at(tmp_path, text, network, [1, *pieces.encode(text)], places, **options)
    alone = [1, *pieces.piece_to_id(list("看书猫"))]
    assert_read_at(tmp_path, "看书猫", network, alone, [1, 2, 3], tokens="characters", **options)


def test_byt5_is_read_at_each_characters_last_byte(tmp_path):
    config = transformers.T5Config(
        vocab_size=384, d_model=16, d_kv=8, d_ff=24, num_layers=2, num_heads=2
    )
    config.decoder_start_token_id = 0
    network = transformers.T5ForConditionalGeneration(config)
    network.save_pretrained(tmp_path)
    transformers.ByT5Tokenizer().save_pretrained(tmp_path)
    ids = [byte + 3 for byte in "猫a好é</s>".encode()] + [1]
    assert_read_at(tmp_path, "猫a好é</s>", network.encoder, ids, [2, 3, 6, 8, 9, 10, 11, 12])
    assert wordprobe.view_head("猫 看书", "1-1", model=tmp_path).startswith("<?xml")
    assert_can_be_tuned(tmp_path)


def test_a_cased_tokenizer_stays_cased(tmp_path):
    cased = transformers.BertTokenizer(numbered(save_bert(tmp_path, "Aa")), do_lower_case=False)
    cased.backend_tokenizer.save(str(tmp_path / "tokenizer.json"))
    assert not are_alike(tmp_path, "A猫", "a猫")
    (tmp_path / "tokenizer_config.json").write_text('{"do_lower_case": true}')
    with pytest.raises(WordprobeError, match=r'"do_lower_case" .* contradicts "lowercase"'):
        wordprobe.encode("猫", model=tmp_path)


@pytest.mark.parametrize(("extra", "pair", "alike"), [("かが", "かが", False), ("e", "eÉ", True)])
def test_marks_are_stripped_only_if_the_vocabulary_has_none(tmp_path, extra, pair, alike):
    save_bert(tmp_path, extra)
    assert are_alike(tmp_path, *pair) == alike


def test_a_leading_control_character_shifts_nothing(tmp_path):
    pieces = save_pieces(tmp_path / "sentencepiece.bpe.model")
    config = transformers.XLMRobertaConfig(vocab_size=len(pieces) + 2, **SIZES)
    transformers.XLMRobertaModel(config).save_pretrained(tmp_path)
    marked, plain = wordprobe.encode(["\x08猫鲸看书好。", "猫鲸看书好。"], model=tmp_path)
    np.testing.assert_allclose(marked[:, 1:], plain, atol=1e-5)


@pytest.mark.parametrize("readout", ["tags", "gap"])
def test_decomposed_text_gives_the_composed_texts_results(tmp_path, readout):
    folder, voiced = tmp_path / "model", str.maketrans("学生大", "がぎか")
    save_bert(folder, sorted({c.translate(voiced) for c in toy.CHARACTERS} - set(KNOWN)))
    edges = wordprobe.encode(["猫がぎ", "猫か\u3099き\u3099"], model=folder)
    np.testing.assert_array_equal(edges[1], edges[0][:, [0, 1, 1, 2, 2]])
    found, corpus = {}, toy.as_words(toy.sentences(150)).translate(voiced)
    for form in ("NFC", "NFD"):
        file, out = tmp_path / f"{form}.txt", tmp_path / form
        file.write_text(unicodedata.normalize(form, corpus))
        scores = wordprobe.train_probes(file, out=out, model=folder, layers=[1], readout=readout)
        raw = file.read_text().replace(" ", "").splitlines()[:20]
        cut, tagged = list(wordprobe.segment(raw, out)), wordprobe.tag_characters(raw, out)
        assert [line.replace(" ", "") for line in cut] == raw
        words = tagged.groupby(["sentence", "word"])["character"].sum()
        assert words.tolist() == " ".join(cut).split()
        found[form] = scores, unicodedata.normalize("NFC", "\n".join(cut))
    pandas.testing.assert_frame_equal(found["NFC"][0], found["NFD"][0])
    assert found["NFC"][1] == found["NFD"][1] and not found["NFD"][0]["unknown_percent"].any()


@pytest.mark.parametrize("tokens", ["characters", "own"])
def test_width_is_folded_only_for_what_the_vocabulary_lacks(tmp_path, tokens):
    save_bert(tmp_path, "1２3３")
    pairs = ("１1", "2２", "3３")
    assert [are_alike(tmp_path, *pair, tokens=tokens) for pair in pairs] == [True, True, False]


def test_a_token_past_the_embeddings_is_named_when_it_is_met(tmp_path):
    tokenizer = transformers.BertTokenizer(numbered(save_bert(tmp_path)))
    tokenizer.add_tokens(["鲸"])
    tokenizer.save_pretrained(tmp_path)
    assert wordprobe.encode("看猫", model=tmp_path)[0].shape == (3, 2, 16)
    with pytest.raises(WordprobeError, match="its token '鲸' has the id 14"):
        wordprobe.encode("看鲸", model=tmp_path)


@pytest.mark.parametrize(
    ("file", "content"),
    [
        ("spare_embeddings.txt", "2\n"),
        ("added_tokens.json", '{"<new>": 14}'),
        (
            "tokenizer.json",
            transformers.BertTokenizer(numbered(BERTS + KNOWN)).backend_tokenizer.to_str(),
        ),
    ],
    ids=["declared", "the next id", "all ids"],
)
def test_a_short_word_list_is_refused_unless_its_ids_are_shown_right(tmp_path, file, content):
    save_bert(tmp_path, spare=2)
    with pytest.raises(WordprobeError, match=r"14 lines, for 16 .* write 2 in a file spare_embed"):
        wordprobe.encode("猫", model=tmp_path)
    (tmp_path / file).write_text(content)
    network = transformers.AutoModel.from_pretrained(tmp_path)
    assert_read_at(tmp_path, "我猫", network, [2, 5, 9, 3], [1, 2])


def adapted(folder, network, saves_embeddings=False, **settings):
    config = peft.LoraConfig(r=4, init_lora_weights=False, task_type="CAUSAL_LM", **settings)
    model = peft.get_peft_model(network, config)
    for name, weight in model.named_parameters():
        if "modules_to_save" in name:
            weight.data.normal_(std=0.3)
    model.save_pretrained(folder, save_embedding_layers=saves_embeddings)
    edit_json(folder / "adapter_config.json", base_model_name_or_path="base")
    return model.eval()


def assert_equals_peft(folder, model):
    ids = [1, *bpe().encode(TEXT).ids]
    assert_read_at(folder, TEXT, model, ids, [1, 1, 2, 3, 3, 4])
    nats = model(torch.tensor([ids]), labels=torch.tensor([ids])).loss.item() * (len(ids) - 1)
    bits = wordprobe.word_surprisal([["我们", "看", "大学", "。"]], model=folder, method="tokens")[
        "bits"
    ].sum()
    assert bits == pytest.approx(nats / np.log(2), abs=1e-3)


@pytest.mark.filterwarnings("ignore::UserWarning:peft")
@pytest.mark.parametrize(
    "settings",
    [
        {"target_modules": ["embed_tokens", "q_proj"]},
        {"target_modules": ["lm_head", "q_proj"]},
        {"target_modules": ["embed_tokens", "lm_head"]},
        {"target_modules": ["q_proj"], "modules_to_save": ["embed_tokens"]},
    ],
    ids=str,
)
def test_an_adapter_on_tied_embeddings(tmp_path, settings):
    size = save_tokenizer(tmp_path / "base", bpe())
    network = save_llama(tmp_path / "base", size, tie_word_embeddings=True)
    assert_equals_peft(tmp_path, adapted(tmp_path, network, **settings))


@pytest.mark.filterwarnings("ignore::UserWarning:peft")
@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize(
    ("saved", "whole"), [(BOTH_ENDS, False), (BOTH_ENDS, True), (None, True)], ids=str
)
def test_an_adapter_with_a_larger_vocabulary(tmp_path, saved, whole, tied):
    size = save_tokenizer(tmp_path / "base", bpe(KNOWN[:3]))
    network = save_llama(tmp_path / "base", size, tie_word_embeddings=tied)
    network.resize_token_embeddings(save_tokenizer(tmp_path, bpe()), mean_resizing=False)
    model = adapted(tmp_path, network, whole, target_modules=["q_proj"], modules_to_save=saved)
    assert_equals_peft(tmp_path, model)


def test_what_a_models_own_code_computes_as_it_is_built(tmp_path):
    save_bert(tmp_path)
    (plain,) = wordprobe.encode("看猫", model=tmp_path, layers=[0])
    (tmp_path / "tilted.py").write_text(BUFFERED)
    classes = {"AutoConfig": "tilted.TiltedConfig", "AutoModel": "tilted.TiltedModel"}
    edit_json(tmp_path / "config.json", model_type="tilted", auto_map=classes)
    (found,) = wordprobe.encode("看猫", model=tmp_path, layers=[0], trust_remote_code=True)
    np.testing.assert_allclose(found, plain * np.arange(1, 17) + 1, atol=1e-4)


def test_shards_of_any_name_are_hashed_and_copied(tmp_path):
    folder, corpus = tmp_path / "model", tmp_path / "toy.txt"
    save_bert(folder, max_shard_size="20KB")
    shards = [s.rename(folder / f"x{s.name}") for s in sorted(folder.glob("*.safetensors"))]
    index = folder / "model.safetensors.index.json"
    index.write_text(index.read_text().replace('"model-', '"xmodel-'))
    Checkpoint(folder).copy_to(tmp_path / "copy")
    assert len(shards) > 1 and Checkpoint(tmp_path / "copy").hashes == Checkpoint(folder).hashes
    assert {shard.name for shard in shards} <= Checkpoint(folder).hashes.keys()
    corpus.write_text(toy.as_words(toy.sentences(60)))
    wordprobe.train_probes(corpus, out=tmp_path / "probes", model=folder, layers=[1])
    save_file({name: 2 * w for name, w in load_file(shards[-1]).items()}, shards[-1])
    with pytest.raises(WordprobeError, match="differs in its weights"):
        wordprobe.segment(["猫"], tmp_path / "probes")


@pytest.mark.parametrize("scaled", [False, True], ids=["cast", "with scales"])
def test_fp8_weights_are_expanded_to_float32(tmp_path, scaled):
    network = save_llama(tmp_path, save_tokenizer(tmp_path, bpe()))
    weights, scale = load_file(tmp_path / "model.safetensors"), 0.37 if scaled else 1.0
    for name in [name for name in weights if name.endswith("_proj.weight")]:
        weights[name] = (weights[name] / scale).to(torch.float8_e4m3fn)
        network.get_parameter(name).data = weights[name].float() * scale
        if scaled:
            weights[f"{name}_scale_inv"] = torch.full([n // 8 for n in weights[name].shape], scale)
    save_file(weights, tmp_path / "model.safetensors", {"format": "pt"})
    if scaled:
        stated = {
            "quant_method": "fp8",
            "activation_scheme": "dynamic",
            "weight_block_size": [8, 8],
        }
        edit_json(tmp_path / "config.json", quantization_config=stated)
    assert_read_at(tmp_path, TEXT, network, [1, *bpe().encode(TEXT).ids], [1, 1, 2, 3, 3, 4])


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize("family", ["gemma3", "qwen3_5", "qwen3_5_moe"])
def test_the_text_stack_of_a_model_with_a_vision_tower(tmp_path, family, tied):
    text = SIZES | {"vocab_size": save_tokenizer(tmp_path, bpe()), "num_key_value_heads": 1}
    text |= {"head_dim": 16, "tie_word_embeddings": tied}
    vision = SIZES | {"image_size": 16, "patch_size": 8}
    if family != "gemma3":
        text |= {"layer_types": ["linear_attention", "full_attention"], "num_experts": 4}
        text |= {"num_experts_per_tok": 2, "moe_intermediate_size": 8}
        text |= {f"linear_{part}_head_dim": 8 for part in ("key", "value")}
        vision = {"depth": 1, "hidden_size": 16, "intermediate_size": 16, "num_heads": 2}
    config = transformers.AutoConfig.for_model(
        family, text_config=text, vision_config=vision, tie_word_embeddings=tied
    )
    network = transformers.AutoModelForImageTextToText.from_config(config).eval()
    network.save_pretrained(tmp_path)
    assert_equals_peft(tmp_path, network)
    if family != "qwen3_5_moe":
        assert_can_be_tuned(tmp_path)
    if family == "gemma3":
        model = adapted(tmp_path / "adapter", network, target_modules=["q_proj", "v_proj"])
        edit_json(tmp_path / "adapter/adapter_config.json", base_model_name_or_path="..")
        assert_equals_peft(tmp_path / "adapter", model)


def test_tokens_that_do_not_spell_the_text_are_refused_with_it(tmp_path):
    """This vocabulary has 书 only inside a word, and no unknown token to say so elsewhere."""
    vocabulary = numbered([*SPECIAL, "看", "##书"])
    save_llama(
        tmp_path,
        save_tokenizer(tmp_path, Tokenizer(BPE(vocabulary, [], continuing_subword_prefix="##"))),
    )
    aligner = Aligner(Checkpoint(tmp_path, Loading(tokens="own")))
    with pytest.raises(WordprobeError, match="do not spell the text '看看书'"):
        aligner.tokens("看看书")


def test_a_long_sentence_does_not_switch_the_rotation_of_short_ones(tmp_path):
    factors = {"short_factor": [1.0] * 4, "long_factor": [9.0] * 4, "factor": 4.0}
    rope = {"rope_type": "longrope", "original_max_position_embeddings": 16} | factors
    size = save_tokenizer(tmp_path, bpe())
    save_llama(tmp_path, size, rope_parameters=rope, max_position_embeddings=64)
    alone, together = (wordprobe.encode([TEXT, *more], model=tmp_path) for more in ([], [TEXT * 9]))
    np.testing.assert_allclose(together[0], alone[0], atol=1e-4)


def test_a_stated_prefix_and_a_start_token_in_the_config_alone(tmp_path):
    pieces = save_pieces(tmp_path / "tokenizer.model", model_type="bpe")
    stated = {"tokenizer_class": "LlamaTokenizer", "add_prefix_space": False}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(stated))
    network = save_llama(tmp_path, len(pieces))
    assert_read_at(tmp_path, "猫", network, [1, pieces.piece_to_id("猫")], [1])
    bare, tokenizer = tmp_path / "bare", bpe()
    tokenizer.add_special_tokens(SPECIAL)
    network = save_llama(bare, tokenizer.get_vocab_size(), bos_token_id=2)
    tokenizer.save(str(bare / "tokenizer.json"))
    edit_json(bare / "config.json", tokenizer_class="PreTrainedTokenizerFast")
    assert_read_at(bare, "猫", network, [2, tokenizer.token_to_id("猫")], [1])


def test_a_tokenizer_in_python_may_expand_a_character_that_it_half_knows(tmp_path):
    save_bert(tmp_path, "C")
    stated = {"tokenizer_class": "BertJapaneseTokenizer", "subword_tokenizer_type": "character"}
    (tmp_path / "tokenizer_config.json").write_text(
        json.dumps(stated | {"do_word_tokenize": False})
    )
    network = transformers.AutoModel.from_pretrained(tmp_path)
    assert_read_at(tmp_path, "我℃猫", network, [2, 6, 1, 5, 10, 3], [1, 3, 4])
