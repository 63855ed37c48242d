"""Which token begins a decoder's text."""

import json
from pathlib import Path

import numpy as np
import peft
import pytest
import torch
import toy
import transformers

import wordprobe

TEXT = "我看图书馆"
DOCUMENT, OTHER = "<|endoftext|>", "<|other|>"
LINES = [list(sentence.words) for sentence in toy.sentences(120)]


def after(token, folder):
    """The last layer from stock transformers, at each character's last byte."""
    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(folder)
    ids = [tokenizer.convert_tokens_to_ids(token), *tokenizer(TEXT).input_ids]
    network = transformers.AutoModel.from_pretrained(folder)
    return network(torch.tensor([ids])).last_hidden_state[0, 3::3].detach().numpy()


def assert_starts_with(token, folder, weights=None, **options):
    (found,) = wordprobe.encode(TEXT, model=folder, layers=[2], **options)
    np.testing.assert_allclose(found[0], after(token, weights or folder), atol=1e-4)


@pytest.mark.parametrize(
    ("config", "roles", "token"),
    [
        ({"bos_token_id": 256}, {}, DOCUMENT),  # Qwen's chat models
        ({}, {}, DOCUMENT),  # the same after a Trainer
        ({"bos_token_id": 257}, {"bos_token": "<|im_start|>"}, DOCUMENT),  # SmolLM2-Instruct
        ({}, {"eos_token": OTHER}, DOCUMENT),  # the end of a turn, under a name of its own
        ({}, {"bos_token": OTHER}, OTHER),
    ],
)
def test_a_text_starts_as_a_document_does(tmp_path, config, roles, token):
    assert_starts_with(token, toy.save_chat_model(tmp_path, config, **roles))


def test_a_token_can_be_named_and_is_shown_and_kept_with_the_probe(tmp_path, cli):
    model, probes = toy.save_chat_model(tmp_path / "chat"), tmp_path / "probes"
    assert_starts_with(OTHER, model, start_with=OTHER)
    (file := tmp_path / "text").write_text(toy.as_words(toy.sentences(120)))
    said = cli("probe", file, "--model", model, "--start-with", OTHER, "--out", probes)
    assert f"after the start token {OTHER}" in said
    assert json.loads((probes / "probe.json").read_text())["start_with"] == OTHER
    wordprobe.probe_errors(probes)  # which refuses unless the stored scores come out again
    with pytest.raises(wordprobe.WordprobeError, match="Leave out --start-with"):
        wordprobe.segment(TEXT, probes, start_with=DOCUMENT)
    with pytest.raises(wordprobe.WordprobeError, match=r"no token '<s>'.*<\|endoftext\|>"):
        wordprobe.encode(TEXT, model=model, start_with="<s>")
    with pytest.raises(wordprobe.WordprobeError, match="cannot both"):
        wordprobe.encode(TEXT, model=model, start_with=OTHER, start_token=False)
    usual, named = (
        wordprobe.word_surprisal(["我 看"], model=model, start_with=t) for t in (None, OTHER)
    )
    assert usual["bits"][0] != named["bits"][0]


def test_an_adapter_takes_the_token_of_its_base(tmp_path):
    base = toy.save_chat_model(tmp_path / "base", bos_token=OTHER)
    network = transformers.AutoModelForCausalLM.from_pretrained(base)
    peft.get_peft_model(network, peft.LoraConfig(target_modules=["q_proj"])).save_pretrained(
        tmp_path / "lora"
    )
    transformers.PreTrainedTokenizerFast.from_pretrained(base, bos_token=None).save_pretrained(
        tmp_path / "lora"
    )
    assert_starts_with(OTHER, tmp_path / "lora", weights=base)


def test_a_tuned_model_and_a_later_checkpoint_take_their_parents_token(
    tmp_path, monkeypatch, undrawn, capsys
):
    base = toy.save_chat_model(tmp_path / "base", bos_token=OTHER)
    later = {"name": str(toy.save_chat_model(tmp_path / "later"))}  # the same weights
    further = {
        "tuned": later | {"tuned_from_base": True},
        "first": {"name": str(base), "series": "run", "step": 1},
        "second": later | {"series": "run", "step": 2},
        "apart": later,
    }
    changes = {"tasks": [], "reprobe": [], "skip": ["attention", "floors", "steering", "knockout"]}
    changes |= {"gaps.curve": {"sizes": [], "ngram_sizes": []}, "corpus.toy.characters.train": 600}
    root = toy.make_project(tmp_path / "study", base, further_models=further, **changes)
    toy.run_here(root)
    cells = toy.cells(root)
    assert [cells["shift/tuned/all"][key] for key in ("value", "low", "high")] == ["0"] * 3
    assert cells["series/run/toy/1/f1"]["value"] == cells["series/run/toy/2/f1"]["value"]
    for model, token in {"tuned": OTHER, "second": OTHER, "apart": DOCUMENT}.items():
        assert f"after the start token {token}" in cells[f"layers/{model}/toy/1"]["budget"]
    assert f"base reads its text after {OTHER}." in capsys.readouterr().out

    monkeypatch.chdir(root)
    toy.replace(base / "tokenizer_config.json", f'"bos_token": "{OTHER}"', '"bos_token": null')
    stale = wordprobe.verify().stale
    assert any(cause.startswith("further_snapshot@second: the input") for cause in stale)
    assert not any(cause.startswith("further_snapshot@apart") for cause in stale)
    assert Path("models/_wordprobe/tuned/wordprobe.json").exists()
