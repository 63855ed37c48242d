"""Tokens, LoRA and adapters through a whole study, and what `check` and `plan` catch first."""

import json
import sys

import pytest
import toy
import transformers
from families import save_family
from test_adapters import save_adapter

import wordprobe
from wordprobe.models.settings import Snapshot
from wordprobe.privacy import public_text
from wordprobe.project.pipeline import Project

ONE_TASK = {"tasks": ["pos"], "features.layers": [0, 2]}


@pytest.mark.slow
def test_a_study_of_an_adapted_decoder_with_lora(models, tmp_path, monkeypatch):
    base, adapter = save_family("llama", models, tmp_path / "llama"), tmp_path / "adapter"
    save_adapter(base, adapter)
    changes = {"model.tokens": "characters", "task.pos.training.lora": {"rank": 2}, "repeats": 2}
    root = toy.make_project(tmp_path / "study", adapter, **ONE_TASK | changes)
    toy.run_here(root)
    monkeypatch.chdir(root)
    cells = toy.cells(root)
    for cell in ("reprobe/base/toy", "reprobe/pos/delta", "attention/toy/1/prev", "task/pos/f1"):
        assert cells[cell]["budget"].count("one token per character after the start token") == 1
        assert "0.0% of characters unknown" in cells[cell]["budget"]
    assert "LoRA of rank 2" in cells["reprobe/pos/delta"]["budget"]
    card = json.loads((root / "models/probes/pos/toy/run2/probe.json").read_text())
    assert (card["tokens"], card["start_token"]) == ("characters", True)
    (line,) = wordprobe.segment(["我看图书馆"], root / "models/probes/pos/toy/run2")
    assert line.replace(" ", "") == "我看图书馆"

    snapshot = Snapshot.load(root / "data/results/snapshot/base.json")
    assert snapshot.base_name == public_text(str(base))
    assert snapshot.sha256["base/model.safetensors"] in (root / "metrics/lineage.json").read_text()
    stamp = Project.load().stamp("data/stamps/model.json")
    save_family("llama", models, base, initializer_range=0.2)
    assert Project.load().stamp("data/stamps/model.json") != stamp


@pytest.mark.parametrize("command", ["check", pytest.param("plan", marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    ("family", "changes", "message"),
    [
        ("xlnet", {}, "XLNet needs"),
        ("convbert", {}, "padded batch"),
        ("bart", {}, "task.pos: The model in"),
        ("bert", {"task.pos.kind": "pretraining"}, "no masked-LM head"),
        ("bert", {"task.pos.training.lora": {"targets": ["q"]}}, "no linear map 'q'"),
    ],
)
def test_a_refusal_comes_before_any_work(
    models, tmp_path, monkeypatch, cli, command, family, changes, message
):
    folder = save_family(family, models, tmp_path / "model")
    monkeypatch.chdir(toy.make_project(tmp_path / "study", folder, **ONE_TASK | changes))
    assert message in cli(command, status=2)


def test_the_stage_check_finds_missing_heads_without_torch(models, tmp_path):
    folder = save_family("bert", models, tmp_path / "model", transformers.AutoModelForMaskedLM)
    root = toy.make_project(tmp_path / "study", folder, **{"task.pos.kind": "pretraining"})
    command = (sys.executable, "-X", "importtime", "-m", "wordprobe", "stage", "check")
    output = toy.shell(root, *command, status=2)
    assert "no next-sentence head" in output and " torch\n" not in output
