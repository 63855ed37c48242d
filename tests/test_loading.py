"""Checkpoints in the layouts in which they are published: each is read, or its fault is named."""

import json
import shutil
from pathlib import Path

import pytest
import torch
import toy
import transformers
from families import edit_json, save_as_pickle, save_family
from safetensors.torch import load_file, save_file

import wordprobe
from wordprobe import WordprobeError
from wordprobe.models.checkpoints import Checkpoint
from wordprobe.models.devices import choose_device
from wordprobe.models.model import Model
from wordprobe.models.settings import Compute, Loading
from wordprobe.tuning.heads import with_pretraining_heads

TEXTS = [sentence.text for sentence in toy.sentences(4)]


def vectors(folder):
    return Model(Checkpoint(folder), Compute(device="cpu")).vectors(TEXTS, [0, 2], torch.float32)


@pytest.fixture
def bare(models, tmp_path):
    """The toy BERT as BERT-wwm is published: config.json, pytorch_model.bin and vocab.txt."""
    return save_as_pickle(models["bert"], tmp_path / "bare")


@pytest.mark.parametrize("zipped", [True, False], ids=["zip", "before torch 1.6"])
def test_a_pickle_with_a_word_list(models, bare, tmp_path, capsys, zipped):
    path = bare / "pytorch_model.bin"
    old_names = {
        name.replace("LayerNorm.weight", "LayerNorm.gamma"): tensor
        for name, tensor in torch.load(path).items()
    }
    old_names["bert.embeddings.position_ids"] = torch.arange(64)[None]
    old_names["cls.predictions.decoder.weight"] = old_names[
        "bert.embeddings.word_embeddings.weight"
    ]
    torch.save(old_names, path, _use_new_zipfile_serialization=zipped)
    assert torch.equal(vectors(bare), vectors(models["bert"]))
    assert capsys.readouterr().err.count("does not say whether to lower-case") == 1
    Checkpoint(bare).copy_to(tmp_path / "copy")
    names = sorted(path.name for path in (tmp_path / "copy").iterdir())
    assert names == ["config.json", "model.safetensors", "vocab.txt"]
    assert torch.equal(vectors(tmp_path / "copy"), vectors(bare))


def test_pickles_in_shards(models, bare, tmp_path):
    weights = torch.load(bare / "pytorch_model.bin")
    (bare / "pytorch_model.bin").unlink()
    places = {name: f"pytorch_model-{n % 2}.bin" for n, name in enumerate(weights)}
    for shard in set(places.values()):
        torch.save({name: weights[name] for name in weights if places[name] == shard}, bare / shard)
    (bare / "pytorch_model.bin.index.json").write_text(json.dumps({"weight_map": places}))
    Checkpoint(bare).copy_to(tmp_path / "copy")
    for folder in (bare, tmp_path / "copy"):
        assert torch.equal(vectors(folder), vectors(models["bert"]))


def test_lower_casing_follows_the_settings_or_else_the_vocabulary(bare):
    def reads_capitals_as():
        aligner = Model(Checkpoint(bare)).aligner
        (token,) = aligner.tokenizer.convert_ids_to_tokens(aligner.tokens("A").ids)
        return token, len(aligner.warnings())

    assert reads_capitals_as() == ("a", 1)
    words = bare / "vocab.txt"
    words.write_text(words.read_text().replace("\nb\n", "\nA\n"))
    assert reads_capitals_as() == ("A", 1)
    (bare / "tokenizer_config.json").write_text('{"do_lower_case": true}')
    assert reads_capitals_as() == ("a", 0)


class Touch:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.mark.parametrize("extra", [Touch, str], ids=["code", "text"])
def test_a_pickle_with_more_than_tensors_is_not_run(bare, tmp_path, extra):
    path = bare / "pytorch_model.bin"
    torch.save(torch.load(path) | {"extra": extra(tmp_path / "ran")}, path)
    for use in (vectors, lambda folder: Checkpoint(folder).copy_to(tmp_path / "copy")):
        with pytest.raises(WordprobeError, match="something other than named tensors"):
            use(bare)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("family", ["albert", "roberta", "gpt2", "bart"])
def test_any_type_may_come_with_berts_word_list(models, tmp_path, family):
    whole = save_family(family, models | dict.fromkeys(["gpt2", "xlmr"], models["bert"]), tmp_path)
    tokenizer = transformers.AutoTokenizer.from_pretrained(models["bert"])
    stock = transformers.AutoModel.from_pretrained(whole)
    stock = stock.encoder if family == "bart" else stock
    expected = [stock(torch.tensor([tokenizer(t).input_ids]))[0][0, 1:-1] for t in TEXTS]
    found = vectors(save_as_pickle(whole, tmp_path / "bare", tokenizer))
    torch.testing.assert_close(found[1], torch.cat(expected), atol=1e-4, rtol=0)


def test_a_config_without_a_type(models, bare):
    expected, config = vectors(models["bert"]), bare / "config.json"
    edit_json(config, model_type=None)
    assert torch.equal(vectors(bare), expected)
    edit_json(config, architectures=None)
    assert torch.equal(vectors(bare), expected)
    edit_json(config, architectures=["RobertaForMaskedLM"])
    with pytest.raises(WordprobeError, match='Add a line such as "model_type": "bert"'):
        vectors(bare)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"position_embedding_type": "relative_key"}, "transformers would ignore"),
        ({"num_hidden_layers": 2}, "without 16 of its weights, such as .*layer.2"),
        ({"intermediate_size": 8}, r"has the shape \[64\], and not \[8\]"),
        ({"model_type": "roberta"}, 'Change that line to "model_type": "bert"'),
        ({"model_type": "nezha2"}, "has no model type 'nezha2'"),
        ({"model_type": "roformer"}, 'jieba.*"tokenizer_class": "BertTokenizer"'),
        ({"vocab_size": 9}, "tokens, for 9 embeddings"),
        ({"max_position_embeddings": 2}, "no room for text"),
    ],
)
def test_a_config_that_would_mislead_is_refused(bare, changes, message):
    edit_json(bare / "config.json", **changes)
    with pytest.raises(WordprobeError, match=message):
        vectors(bare)


def test_roformers_remedy_works(models, tmp_path):
    whole = save_family("roformer", models, tmp_path / "whole")
    bare = save_as_pickle(whole, tmp_path / "bare")
    (bare / "tokenizer_config.json").write_text('{"tokenizer_class": "BertTokenizer"}')
    assert torch.equal(vectors(bare), vectors(whole))


@pytest.mark.parametrize("prefix", ["bert.", ""])
def test_a_weight_that_the_network_has_no_place_for(models, tmp_path, prefix):
    folder = shutil.copytree(models["bert"], tmp_path / "model")
    weights = load_file(models["bert"] / "model.safetensors")
    weights["bert.encoder.layer.0.attention.self.distance_embedding.weight"] = torch.ones(3, 8)
    renamed = {name.replace("bert.", prefix): tensor for name, tensor in weights.items()}
    save_file(renamed, folder / "model.safetensors")
    with pytest.raises(WordprobeError, match=r"without 1 of its weights.*distance_embedding"):
        vectors(folder)


@pytest.mark.parametrize(
    ("auto_class", "lacking"),
    [(transformers.AutoModel, "masked-LM"), (transformers.AutoModelForMaskedLM, "next-sentence")],
)
def test_pretraining_needs_both_trained_heads(models, tmp_path, auto_class, lacking):
    checkpoint = Checkpoint(save_family("bert", models, tmp_path, auto_class))
    with pytest.raises(WordprobeError, match=f"it has no {lacking} head"):
        with_pretraining_heads(checkpoint, "float32")


def test_a_gpu_whose_driver_is_too_old(monkeypatch, capsys):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert choose_device("auto").type == "cpu"
    assert "Running on the CPU" in capsys.readouterr().err
    with pytest.raises(WordprobeError, match="Update its driver"):
        choose_device("cuda")


@pytest.mark.parametrize("library", ["torch", "transformers"])
def test_a_worker_with_another_library_is_refused(library):
    from wordprobe.models import cluster

    drivers = cluster._versions() | {library: "1.0"}
    with pytest.raises(WordprobeError, match=f"Install {library}==1.0 on every worker"):
        cluster._run_shard([], None, [b"files"], Loading(), Compute(), 1, drivers)


OWN_CODE = """
from transformers import BertConfig, BertModel

class OwnConfig(BertConfig):
    model_type = "own"

class OwnModel(BertModel):
    config_class = OwnConfig

    def __init__(self, config):
        super().__init__(config)
        self.embeddings.register_forward_hook(lambda _module, _inputs, output: 2 * output)
"""


def test_a_models_own_code_runs_only_when_trusted(models, bare, tmp_path, monkeypatch):
    modules = str(tmp_path / "modules")
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", modules)
    monkeypatch.syspath_prepend(modules)
    (bare / "own.py").write_text(OWN_CODE)
    classes = {"AutoConfig": "own.OwnConfig", "AutoModel": "own.OwnModel"}
    edit_json(bare / "config.json", model_type="own", auto_map=classes)
    with pytest.raises(WordprobeError, match="needs its own code"):
        vectors(bare)
    trusted = Model(Checkpoint(bare, Loading(trust_remote_code=True)), Compute(device="cpu"))
    found = trusted.vectors(TEXTS, [0], torch.float32)[0]
    torch.testing.assert_close(found, 2 * vectors(models["bert"])[0])


def test_weights_saved_through_data_parallel(models, bare):
    weights = torch.load(bare / "pytorch_model.bin")
    torch.save({f"module.{name}": w for name, w in weights.items()}, bare / "pytorch_model.bin")
    assert torch.equal(vectors(bare), vectors(models["bert"]))


def test_the_number_of_heads_is_never_a_default(bare):
    toy.replace(bare / "config.json", '"num_attention_heads"', '"heads_were_here"')
    with pytest.raises(WordprobeError, match='Add the line "num_attention_heads"'):
        vectors(bare)


def test_a_word_list_that_does_not_fit_is_named(bare):
    toy.replace(bare / "vocab.txt", "[UNK]", "<unk>")
    with pytest.raises(WordprobeError, match=r"its vocabulary lacks \[UNK\]"):
        vectors(bare)


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("config.json", '"num_attention_heads": 4', '"num_attention_heads": 8'),
        ("vocab.txt", "a\nb\n", "b\na\n"),
    ],
)
def test_a_probe_knows_its_models_config_and_tokenizer(bare, tmp_path, file, old, new):
    corpus, probes = tmp_path / "toy.txt", tmp_path / "probes"
    corpus.write_text(toy.as_words(toy.sentences(60)))
    wordprobe.train_probes(corpus, None, probes, model=bare, layers=[1])
    (bare / "notes.txt").write_text("no part of the model")
    assert list(wordprobe.segment(["猫"], probes)) == ["猫"]
    toy.replace(bare / file, old, new)
    with pytest.raises(WordprobeError, match=f"differs in its {file}"):
        wordprobe.segment(["猫"], probes)
