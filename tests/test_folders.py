"""Checkpoints as trainers, wrappers and careless downloads leave them."""

import io
import re
import shutil

import families
import numpy as np
import pytest
import sentencepiece
import torch
import toy
import transformers
from safetensors.torch import load_file, save_file

import wordprobe

SENTENCES = [list(sentence.words) for sentence in toy.sentences(120)]
OLD_TOKENIZER = """
from transformers import PreTrainedTokenizer

class Old(PreTrainedTokenizer):
    def __init__(self, **options):
        super().__init__(**options)
        self.pieces = {}

    def get_vocab(self):
        return self.pieces
"""


@pytest.fixture
def folder(models, tmp_path):
    return shutil.copytree(models["bert"], tmp_path / "model")


def vectors(model, **options):
    return wordprobe.encode(["猫看书"], model=model, **options)[0]


def refusal(model, **options):
    with pytest.raises(wordprobe.WordprobeError) as caught:
        vectors(model, **options)
    assert "damaged" not in str(caught.value)
    return str(caught.value)


def rewrite(folder, change):
    weights = load_file(folder / "model.safetensors").items()
    save_file(dict(change(*item) for item in weights), folder / "model.safetensors")


def without_tokenizer(folder):
    for path in (*folder.glob("tokenizer*"), *folder.glob("vocab*")):
        path.unlink()


@pytest.mark.parametrize("prefix", ["_orig_mod.", "module.", "module._orig_mod."])
def test_the_prefix_of_a_wrapper(models, folder, prefix):
    rewrite(folder, lambda name, weight: (prefix + name, weight))
    np.testing.assert_array_equal(vectors(folder), vectors(models["bert"]))


def test_any_other_prefix_is_named(folder):
    rewrite(folder, lambda name, weight: (f"mine.inner.{name}", weight))
    assert "such as mine.inner." in refusal(folder)


@pytest.mark.parametrize("has_type", [True, False])
def test_bert_config(models, folder, has_type):
    families.edit_json(folder / "config.json", model_type="bert" if has_type else None)
    (folder / "config.json").rename(folder / "bert_config.json")
    np.testing.assert_array_equal(vectors(folder), vectors(models["bert"]))


def test_a_named_tokenizer_is_used_hashed_and_kept_by_the_probes(models, folder, tmp_path):
    lender = shutil.copytree(folder, tmp_path / "lender")
    without_tokenizer(folder)
    assert "--tokenizer" in refusal(folder)
    (small := tmp_path / "small").mkdir()
    transformers.BertTokenizer({t: n for n, t in enumerate(["[UNK]", "猫"])}).save_pretrained(small)
    assert "embeddings" in refusal(folder, tokenizer=small)
    np.testing.assert_array_equal(vectors(folder, tokenizer=lender), vectors(models["bert"]))
    (corpus := tmp_path / "corpus").write_text(toy.as_words(toy.sentences(120)))
    out, given = tmp_path / "out", {"max_chars": 400, "settings": {"features": {"layers": [1]}}}
    run = wordprobe.run(["probe"], [folder, models["xlmr"]], corpus, out, tokenizer=lender, **given)
    plain = wordprobe.run(["probe"], [models["bert"], models["xlmr"]], corpus, **given)
    assert run.cells["value"].equals(plain.cells["value"])
    assert wordprobe.verify("probe/own/1", study=out, recompute=True)
    cut = list(wordprobe.segment("猫看图书馆", out))
    moved = shutil.copytree(lender, tmp_path / "moved")
    toy.replace(lender / "tokenizer.json", '"猫"', '"貓"')
    assert "tokenizer.json" in wordprobe.verify(study=out).stale[0]
    with pytest.raises(wordprobe.WordprobeError, match=r"tokenizer\.json"):
        wordprobe.segment("猫", out)
    assert list(wordprobe.segment("猫看图书馆", out, tokenizer=moved)) == cut


def test_a_project_keeps_the_tokenizer_in_its_copy(models, folder, tmp_path):
    without_tokenizer(folder)
    root = toy.make_project(tmp_path / "study", folder, **{"model.tokenizer": str(models["bert"])})
    toy.run_here(root, "check", "snapshot")
    np.testing.assert_array_equal(vectors(root / "models/_wordprobe/base"), vectors(models["bert"]))


@pytest.mark.parametrize("name", ["model.safetensors", "tokenizer.json"])
def test_a_pointer_of_git_lfs(folder, name):
    content = (folder / name).read_bytes()
    (folder / name).write_text("version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n")
    assert re.search(f"{name} .*Git LFS.*git lfs pull", refusal(folder))
    (folder / name).write_bytes(content)  # as that command does
    (folder / "pytorch_model.bin").write_text("version https://git-lfs.github.com/spec/v1\n")
    assert vectors(folder).any()


@pytest.mark.parametrize("left", ["shards", "empty weights"])
def test_what_deepspeed_leaves(models, folder, tmp_path, left):
    whole = load_file(folder / "model.safetensors")
    rewrite(folder, lambda name, weight: (name, torch.zeros(0) if weight.ndim == 2 else weight))
    if left == "shards":
        (folder / "model.safetensors").unlink()
        (folder / "global_step9").mkdir()
        (folder / "global_step9/zero_pp_rank_0_mp_rank_00_model_states.pt").touch()
    assert re.search("ZeRO.*zero_to_fp32.py", refusal(folder))
    (out := tmp_path / "OUT").mkdir()
    torch.save(whole, out / "pytorch_model.bin")  # as that script does
    for path in folder.glob("*.json"):
        shutil.copy(path, out)
    np.testing.assert_array_equal(vectors(out), vectors(models["bert"]))


@pytest.mark.parametrize("inner", ["checkpoint-500", "0_Transformer", "snapshots/main"])
def test_a_model_in_a_subfolder(folder, tmp_path, inner):
    shutil.copytree(folder, tmp_path / "run" / inner)
    (tmp_path / "run/config.json").write_text('{"__version__": "1.2.0"}')
    named = refusal(tmp_path / "run").rstrip(".").split()[-1]
    np.testing.assert_array_equal(vectors(named), vectors(folder))


def test_a_tokenizers_code_for_an_older_transformers(tmp_path, monkeypatch):
    monkeypatch.setattr(transformers.dynamic_module_utils, "HF_MODULES_CACHE", str(tmp_path / "hf"))
    pieces, texts = io.BytesIO(), (sentence.text for sentence in toy.sentences(100))
    options = {"vocab_size": 100, "hard_vocab_limit": False, "minloglevel": 2}
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=texts, model_writer=pieces, **options
    )
    config = transformers.LlamaConfig(vocab_size=100, **families.SIZES)
    transformers.LlamaForCausalLM(config).save_pretrained(tmp_path)
    (tmp_path / "tokenizer.model").write_bytes(pieces.getvalue())
    (tmp_path / "tokenization_old.py").write_text(OLD_TOKENIZER)
    (settings := tmp_path / "tokenizer_config.json").write_text("{}")
    families.edit_json(settings, auto_map={"AutoTokenizer": ["tokenization_old.Old", None]})
    said = refusal(tmp_path, trust_remote_code=True)
    assert "tokenization_old.py" in said and "older release" in said
    remedy = re.search(r'with "(\w+)": "(\w+)"', said)
    families.edit_json(settings, auto_map=None, **{remedy[1]: remedy[2]})
    assert vectors(tmp_path).shape == (3, 3, 32)
