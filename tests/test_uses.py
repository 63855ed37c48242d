"""The measures of use in a study: their cells, the fourth finding, and models that lack them."""

import math
from contextlib import chdir
from pathlib import Path

import families
import pytest
import torch
import toy
import transformers
from plain import stock_loss

import wordprobe
from wordprobe.corpora.prepared import Corpus
from wordprobe.corpora.records import within_budget
from wordprobe.measures.loss import require_loss, sentence_losses
from wordprobe.measures.steering.view import VIEW as STEERING
from wordprobe.models.checkpoints import Checkpoint
from wordprobe.models.model import Model
from wordprobe.project.pipeline import Project
from wordprobe.report.grids import Typesetter

KINDS = ("steering", "knockout", "erasure", "induce", "control", "loss")
SETTINGS = {
    "tasks": [],
    "skip": ["gaps", "floors", "tokens"],
    "controls": ["ablate_best", "ablate_random"],
    "attention.characters": 300,
    "knockout.characters": 700,
    "ablation.loss_characters": 700,
    "erasure": {"toy": {"layers": [2], "characters": {"train": 600, "dev": 300, "test": 700}}},
    "induce": {"toy": {"characters": 100}},
}


def run_measures(root, model):
    toy.make_project(root, model, **SETTINGS)
    toy.run_here(root, "check", "snapshot", "corpus", "features", *KINDS)
    return root


def presented():
    """The study of just these measures, its cells by id, and its pictures' names."""
    project = Project.load()
    study = project.study(n for n, stage in project.jobs.items() if stage.kind in KINDS)
    analyses = [view for name, view in study.views.items() if name in KINDS]
    cells = [cell for analysis in analyses for cell in analysis.cells(study)]
    assert Typesetter(study, analyses).grids(cells)
    assert len({(cell.origins, cell.measure, cell.layer) for cell in cells}) == len(cells)
    pictures = {picture.name for a in analyses for picture in a.pictures(study, cells)}
    return study, {cell.id: cell for cell in cells}, pictures


@pytest.fixture(scope="module")
def measured(tmp_path_factory, models):
    return run_measures(tmp_path_factory.mktemp("uses"), models["bert"])


def test_each_model_has_the_loss_that_transformers_gives_it(measured, encoders):
    with chdir(measured):
        _, cells, pictures = presented()
        test = within_budget(Corpus.load(Path(), "toy").test, 700)
        folders = ("base", "ablate_best", "ablate_random", "ablate_random/run2")
        base, best, *random = (
            stock_loss(f"models/_wordprobe/{f}", encoders["bert"], test) for f in folders
        )
    expected = {
        "intact/base/toy/bits": base,
        "loss/toy/ablate_best/intact": base,
        "loss/toy/ablate_best/rise": best - base,
        "loss/toy/ablate_random/ablated": sum(random) / 2,
        "loss/toy/best_vs_random/rise": best - sum(random) / 2,
    }
    found = {name: cells[name].estimate.value for name in expected}
    assert found == pytest.approx(expected, abs=1e-5) and abs(best - base) > 1e-3
    assert cells["erasure/base/toy/2/beyond_control"].estimate.low is not None
    assert cells["induced/base/toy/masking/f1"].estimate.low is not None
    assert pictures == {
        "ablation_loss",
        *(f"{n}_base-toy" for n in ("steering", "knockout", "erasure", "induce")),
    }


@pytest.mark.parametrize(
    "family",
    [f if f == "gpt2" else pytest.param(f, marks=pytest.mark.slow) for f in families.DECODERS],
)
def test_a_decoders_loss_is_that_of_transformers(family, models, tmp_path):
    families.save_family(family, models, tmp_path, transformers.AutoModelForCausalLM)
    encoder, sentences = Model(Checkpoint(tmp_path, toy.BARE)), toy.sentences(4)
    model = transformers.AutoModelForCausalLM.from_pretrained(tmp_path, attn_implementation="eager")
    inputs = [torch.tensor([encoder.aligner.tokenizer(s.text)["input_ids"]]) for s in sentences]
    require_loss(encoder)
    found = sentence_losses(0, encoder, sentences)
    expected = [model(ids, labels=ids).loss.item() / math.log(2) for ids in inputs]
    assert (found["bits"] / found["predictions"]).tolist() == pytest.approx(expected, abs=1e-4)


def test_a_model_without_a_head_gets_empty_cells_and_the_reason(models, tmp_path):
    families.save_family("bert", models, tmp_path / "bare", num_hidden_layers=3)
    with chdir(run_measures(tmp_path / "study", tmp_path / "bare")):
        study, cells, pictures = presented()
        (finding,) = STEERING.findings(study, list(cells.values()))
    needs_head = [cell for cell in cells.values() if cell.table != "induced"]
    assert {cell.table for cell in needs_head} == {
        "steering",
        "knockout",
        "intact",
        "erasure",
        "loss",
    }
    assert all(c.estimate.value is None and "no masked-LM" in c.notes[0] for c in needs_head)
    assert finding.answer.startswith("No verdict: not measured, because the checkpoint has no")
    assert pictures == {"induce_base-toy"}


def test_quick_has_steering_alone_and_a_key_adds_the_others(tmp_path, monkeypatch, cli):
    monkeypatch.chdir(wordprobe.init_project(tmp_path))
    assert {s.name for s in Project.load().jobs.values() if s.kind in KINDS} == {"steering@pku"}
    toy.edit_params(tmp_path, {"erasure": {"pku": {}}, "induce": {"msr": {}}})
    assert "induce: 'msr' is not under `corpora`" in cli("stage", "check", status=2)


def test_a_layer_that_is_not_there_is_refused_at_once(models, tmp_path, monkeypatch, cli):
    monkeypatch.chdir(toy.make_project(tmp_path, models["bert"], erasure={"toy": {"layers": [4]}}))
    assert "erasure.toy.layers: the model base has 3 layers" in cli("check", status=2)
