"""`encode`, against stock transformers, and the model that is kept between calls."""

import os
import shutil
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
import toy
import transformers
from safetensors.torch import load_file, save_file

import wordprobe
from wordprobe.api.models import open_model
from wordprobe.models.hub import Repository

TEXTS = ["研究生喜欢图书馆。", "猫", "他们常常学习计算机"]


def stock(folder, text):
    """[layers, characters, width]: for each character, the last token that starts at or before."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    before = "" if tokenizer.cls_token else tokenizer.bos_token
    inputs = tokenizer(before + text, return_offsets_mapping=True, return_tensors="pt")
    spans = (inputs.pop("offset_mapping")[0] - len(before)).tolist()
    with torch.no_grad():
        output = transformers.AutoModel.from_pretrained(folder)(**inputs, output_hidden_states=True)
    tokens = [
        max(token for token, (start, end) in enumerate(spans) if start <= place and end > start)
        for place in range(len(text))
    ]
    return torch.cat(output.hidden_states)[:, tokens].numpy()


@pytest.mark.parametrize("kind", ["bert", "wordpiece", "xlmr", "gpt2"])
def test_vectors_are_those_of_stock_transformers(models, monkeypatch, kind):
    monkeypatch.setattr("wordprobe.corpora.records.SHARD_CHARACTERS", 10)
    for text, vectors in zip(TEXTS, wordprobe.encode(TEXTS, model=models[kind]), strict=True):
        assert (vectors.shape, vectors.dtype) == ((4, len(text), 32), np.float32)
        np.testing.assert_allclose(vectors, stock(models[kind], text), atol=1e-4)


@pytest.mark.parametrize("kind", ["bert", "wordpiece", "xlmr", "gpt2"])
def test_spaces_do_not_give_the_boundaries_away(models, kind):
    spaced, plain = wordprobe.encode(["大 学生\u3000看  书", "大学生看书"], model=models[kind])
    np.testing.assert_allclose(spaced, plain[:, [0, 0, 1, 2, 2, 3, 3, 3, 4]], atol=1e-5)


def test_layers_come_in_the_order_given(models):
    (whole,) = wordprobe.encode(TEXTS[0], model=models["bert"])
    (some,) = wordprobe.encode(TEXTS[:1], model=models["bert"], layers=np.array([3, 0, 3]))
    np.testing.assert_array_equal(some, whole[[3, 0, 3]])


def test_empty_strings_and_outer_spaces_shift_nothing(models):
    found = wordprobe.encode(iter(["", " 看书\n", "", "看书"]), model=models["bert"])
    assert [vectors.shape for vectors in found] == [(4, size, 32) for size in (0, 4, 0, 2)]
    np.testing.assert_allclose(found[1], found[3][:, [0, 0, 1, 1]], atol=1e-5)
    assert wordprobe.encode([], model=models["bert"]) == []


def test_a_long_line_is_read_in_pieces_and_that_is_said(models, capsys):
    text = "".join(sentence.text for sentence in toy.sentences(20))[:100]
    (vectors,) = wordprobe.encode(text, model=models["bert"])
    assert "over the window of 64 tokens: 1." in capsys.readouterr().err
    halves = [stock(models["bert"], half) for half in (text[:50], text[50:])]
    np.testing.assert_allclose(vectors, np.concatenate(halves, 1), atol=1e-4)


def test_text_that_the_vocabulary_lacks_gets_a_warning(models, capsys):
    wordprobe.encode("猫狗", model=models["bert"])
    assert "50.0% of characters unknown" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("sentences", "layers", "message"),
    [
        (["猫", " \n"], None, r"sentences\[1\] is only white space"),
        ([["我", "看"]], None, r"sentences\[0\] has the type list"),
        (["猫\udcff"], None, "not decoded"),
        (None, None, "a list of strings"),
        (["猫"], [4], "no layer 4"),
        (["猫"], [-1], "no layer -1"),
        (["猫"], [], "a list of numbers"),
        (["猫"], 2, "a list of numbers"),
        (["猫"], [1.5], "a list of numbers"),
    ],
)
def test_bad_input_is_refused(models, sentences, layers, message):
    with pytest.raises(wordprobe.WordprobeError, match=message):
        wordprobe.encode(sentences, model=models["bert"], layers=layers)


def opened(model, device="cpu", **options):
    return open_model(model, device, **options)


@pytest.mark.parametrize(
    "other",
    [{"tokens": "own"}, {"device": "auto"}, {"trust_remote_code": True}, {"precision": "bfloat16"}],
)
def test_a_model_is_kept_only_for_the_same_request(models, other):
    first = opened(models["bert"], tokens="characters")
    assert opened(models["bert"]) is first  # which `auto` comes to
    assert opened(models["bert"], **other) is not first


def test_another_revision_is_another_model(models, tmp_path, monkeypatch):
    for revision in ("one", "two"):  # the hub's cache shares the files that revisions share
        shutil.copytree(models["bert"], tmp_path / revision, copy_function=os.symlink)
    monkeypatch.setattr(Repository, "fetch", lambda self, *_: tmp_path / self.revision)
    first = opened("some/model", revision="one")
    assert opened("some/model", revision="one") is first
    assert opened("some/model", revision="two").checkpoint.revision == "two"


def test_weights_rewritten_with_their_size_and_date_are_read_again(models, tmp_path):
    folder = shutil.copytree(models["bert"], tmp_path / "model")
    (before,) = wordprobe.encode("看书", model=folder)
    path, doubled = folder / "model.safetensors", tmp_path / "doubled"
    status = path.stat()
    save_file({name: 2 * w for name, w in load_file(path).items()}, doubled, {"format": "pt"})
    path.write_bytes(doubled.read_bytes())
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert (path.stat().st_size, path.stat().st_ino) == (status.st_size, status.st_ino)
    (after,) = wordprobe.encode("看书", model=folder)
    np.testing.assert_allclose(after, stock(folder, "看书"), atol=1e-4)
    assert not np.allclose(after, before, atol=0.1)


def test_one_relative_name_in_two_directories(models, tmp_path, monkeypatch):
    for kind in ("bert", "gpt2"):
        shutil.copytree(models[kind], tmp_path / kind / "model")
        monkeypatch.chdir(tmp_path / kind)
        (vectors,) = wordprobe.encode("看书", model="model")
        np.testing.assert_allclose(vectors, stock(models[kind], "看书"), atol=1e-4)


def test_only_the_last_model_is_held_and_it_can_be_released(models):
    held = []
    for kind in ("bert", "gpt2"):
        wordprobe.encode("猫", model=models[kind], device="cpu")
        held.append(weakref.ref(opened(models[kind])))
    assert [encoder() is not None for encoder in held] == [False, True]
    wordprobe.release_model()
    assert held[1]() is None


def test_threads_share_no_model(models):
    here = opened(models["bert"])
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(opened, models["bert"]).result() is not here
