"""The public surface and the stored formats. Both may grow; neither may break."""

import gzip
import inspect
import json
import shutil
from pathlib import Path
from typing import get_args

import pytest
import torch
import toy
import typer
from mlflow import MlflowClient

import wordprobe
from wordprobe.analyses.listing import make_cells
from wordprobe.analyses.probe.features import Dump
from wordprobe.analyses.probe.saved import ProbeCard, load_probes
from wordprobe.api.outputs import Manifest
from wordprobe.cli.app import app
from wordprobe.corpora.prepared import load_examples, load_sentences, load_splits
from wordprobe.lineage.ledger import Lineage
from wordprobe.lineage.project import Project
from wordprobe.lineage.provenance import Provenance
from wordprobe.params import ALL_PARAMS
from wordprobe.scores.words import Gold
from wordprobe.settings import Settings

HERE = Path(__file__).parent


def keys(settings, prefix=""):
    def nested(annotation):
        if inspect.isclass(annotation) and issubclass(annotation, Settings):
            return [annotation]
        return [found for argument in get_args(annotation) for found in nested(argument)]

    for name, field in settings.model_fields.items():
        inner = nested(field.annotation)
        if not inner or (inner[0].__name__ == "Source" and prefix + name != "corpus.train"):
            yield (
                prefix
                + name
                + (
                    ""
                    if field.is_required()
                    else f" = {field.get_default(call_default_factory=True)!r}"
                )
            )
        else:
            yield from keys(inner[0], f"{prefix}{name}.")


def surface():
    for name in wordprobe.__all__:
        if inspect.isfunction(function := getattr(wordprobe, name)):
            signature = inspect.signature(function)
            bare = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
            yield f"function {name}{inspect.Signature(bare)}"
        else:
            fields = getattr(function, "__dataclass_fields__", ())
            yield " ".join(["class", name, *fields])
    for name, command in typer.main.get_command(app).commands.items():
        yield " ".join(["command", name, *(option for p in command.params for option in p.opts)])
    yield from (f"key {key}" for key in keys(ALL_PARAMS))


def test_the_public_surface():
    assert sorted(surface()) == (HERE / "surface.txt").read_text().splitlines()


@pytest.fixture
def stored(tmp_path, monkeypatch):
    """A study of the toy language, as format 1 stored it. Never make it again: add another."""
    root = Path(shutil.copytree(HERE / "stored/format1", tmp_path / "stored"))
    (root / "mlflow.db").write_bytes(gzip.decompress((root / "mlflow.db.gz").read_bytes()))
    monkeypatch.chdir(root)
    return root


def test_stored_results_give_their_cells(stored):
    rows = toy.cells(stored)
    made = {cell.id: cell.estimate.value for cell in make_cells(Project.load().study())}
    for cell, row in rows.items():
        assert made[cell] == (
            pytest.approx(float(row["value"]), abs=1e-4) if row["value"] else None
        )
    assert len(wordprobe.trace_cell("reprobe/pos/delta")["stages"]) == 8
    recorded = Lineage.load(Path("metrics/lineage.json")).stages["probe@toy"]
    assert Provenance.load(Path("data/provenance/probe/base/toy.json")) == recorded
    assert wordprobe.compare([".", "out"])["delta"].notna().any()
    assert "scores.csv" in Manifest.load(Path("out/.wordprobe.json")).sha256


def test_stored_data_dumps_and_probes_give_their_score(stored):
    test = Gold(load_splits(Path("data/prepared/probe/toy"))["test"])
    layer = ProbeCard.load(Path("models/probes/base/toy/probe.json")).best_layer
    (vectors,) = Dump(Path("data/features/base/toy")).shard("test", 0, [layer])
    tags = torch.argmax(load_probes(Path("models/probes/base/toy"))[layer].logits(vectors), 1)
    expected = float(toy.cells(stored)["reprobe/base/toy"]["value"])
    assert test.f1(tags.numpy(), "boundary") == pytest.approx(expected, abs=1e-4)
    assert next(load_sentences(Path("data/prepared/attention/toy.parquet"))).words[-1] == "。"
    assert next(load_examples(Path("data/prepared/task/pos/dev.parquet"))).spans[0].label == "r"


def test_a_stored_mlflow_store_opens(stored):
    (study,) = MlflowClient(f"sqlite:///{stored}/mlflow.db").search_runs(["1"])
    expected = float(toy.cells(stored)["reprobe/pos/delta"]["value"])
    assert study.data.metrics["reprobe.pos.delta"] == pytest.approx(expected, abs=0.006)


def test_a_stored_mlflow_store_takes_new_runs_and_keeps_its_links(stored, project):
    old = toy.cells(stored)["reprobe/pos/toy"]["fingerprint"]
    shutil.copyfile(stored / "mlflow.db", project / "mlflow.db")
    client = MlflowClient(f"sqlite:///{project}/mlflow.db")
    before = {run.info.run_id for run in client.search_runs(["1", "2"])}
    toy.run_here(project, "track")
    assert before < {run.info.run_id for run in client.search_runs(["1", "2"])}
    (run,) = client.search_runs(["2"], f"tags.fingerprint = '{old}'")
    assert run.info.run_name == "reprobe@pos-toy"
    link = wordprobe.trace_cell("reprobe/pos/toy", study=stored)["mlflow"]
    assert "/experiments/2/" in link and link.endswith(f"%27{old}%27")


def test_a_newer_format_is_refused(stored):
    card = Path("models/probes/base/toy/probe.json")
    card.write_text(json.dumps(json.loads(card.read_text()) | {"format": 99}))
    with pytest.raises(wordprobe.WordprobeError, match="needs a newer wordprobe"):
        wordprobe.segment(["猫"], card.parent)
