"""The public surface and the stored formats. Both may grow; neither may break."""

import gzip
import inspect
import json
import re
import shutil
from itertools import product
from pathlib import Path
from typing import get_args

import pandas
import pytest
import torch
import toy
import typer
from mlflow import MlflowClient

import wordprobe
from wordprobe.cli.app import app
from wordprobe.corpora import splits
from wordprobe.corpora.prepared import Corpus, load_examples, load_sentences
from wordprobe.corpora.sources import SourceFinder
from wordprobe.jobs import Origin
from wordprobe.migrations import result_files
from wordprobe.models.model import Model
from wordprobe.project.pipeline import Project
from wordprobe.runs.folder import Manifest
from wordprobe.runs.kinds import make_job
from wordprobe.runs.params import AllParams
from wordprobe.runs.preparing import overlap
from wordprobe.runs.provenance import Lineage, Provenance
from wordprobe.scores.results import ProbeCard
from wordprobe.scores.saved import load_probes
from wordprobe.scores.vectors import Dump
from wordprobe.scores.words import Gold
from wordprobe.settings import Settings
from wordprobe.storage import link_or_copy
from wordprobe.views.listing import make_cells, make_study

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
    for method in (
        wordprobe.Scores.on,
        wordprobe.Scores.add,
        wordprobe.Scores.contrast,
        Model.encode,
    ):
        yield " ".join(["method", method.__qualname__, *inspect.signature(method).parameters])
    for name, command in typer.main.get_command(app).commands.items():
        yield " ".join(["command", name, *(option for p in command.params for option in p.opts)])
    yield from (f"key {key}" for key in keys(AllParams))


def test_the_public_surface():
    assert sorted(surface()) == (HERE / "surface.txt").read_text().splitlines()


@pytest.fixture
def stored(tmp_path, monkeypatch):
    """A study of the toy language, as format 1 stored it. Never make it again: add another."""
    root = Path(shutil.copytree(HERE / "stored/format1", tmp_path / "stored"))
    (root / "mlflow.db").write_bytes(gzip.decompress((root / "mlflow.db.gz").read_bytes()))
    monkeypatch.chdir(root)
    return root


def assert_results_give_their_cells(root):
    """Earlier releases kept their results in other places, and all in today's types."""
    lineage = Lineage.load(root / "metrics/lineage.json")
    origins = [origin for job in lineage.stages.values() for origin in job.origins]
    results = root / "data/results"
    for old, new in {"snapshot.json": "snapshot/base.json", "further_snapshot": "snapshot"}.items():
        if (results / old).exists():
            link_or_copy(results / old, results / new)
    for origin in origins:
        found = [root / path for path, _ in result_files(origin) if (root / path).exists()]
        if found and not (root / origin.result).exists():
            link_or_copy(found[0], root / origin.result)
    study = make_study(Project.load(SourceFinder(root, root)).params, origins, root)
    # What a report then read from the corpus is now among the results.
    for task, corpus in product(study.params.tasks, study.params.corpora):
        origin = Origin("overlap", task=task, corpus=corpus)
        study.loaded[origin] = overlap(make_job(study.params, origin, root, root, SourceFinder()))
    for origin, summary in study.results("corpus", splits.CorpusSummary).items():
        facts = splits.TestFacts.of(Corpus.load(root, origin.corpus).splits, may_be_in_train=True)
        study.loaded[origin] = summary.model_copy(update={"test": facts})
    made = {cell.id: cell.estimate for cell in make_cells(study)}
    for cell, row in toy.cells(root).items():
        if re.search(
            "^knockout.*(excess|shuffled)|^leaderboard.*(knockout|rank)|^pairs|^overlap/pos", cell
        ):
            continue  # verdicts that were not earned, and near copies that were not counted
        # Format 1's intervals of a change covered less than today's.
        is_alike = lineage.format > 1 and cell != "ablation/best_vs_random/delta"
        for key in ("value", "low", "high") if is_alike else ("value",):
            stored = pytest.approx(float(row[key]), abs=1e-4) if row[key] else None
            assert getattr(made[cell], key) == stored, cell


def test_the_results_of_format_2_give_their_cells(tmp_path, models):
    root = toy.released_project(tmp_path, models, 2)
    assert_results_give_their_cells(root)
    tables = {row["table"] for row in toy.cells(root).values()}
    assert tables >= {"gaps", "knockout", "erasure", "induced", "loss", "leaderboard", "task"}
    assert Provenance.load(root / "data/provenance/finetune/pos.json").made_by.commit.startswith(
        "2b85508"
    )


def test_the_results_of_format_1_give_their_cells(stored):
    assert_results_give_their_cells(stored)
    assert len(wordprobe.trace_cell("reprobe/pos/delta")["stages"]) == 8
    recorded = Lineage.load(Path("metrics/lineage.json")).stages["probe@toy"]
    assert Provenance.load(Path("data/provenance/probe/base/toy.json")) == recorded
    compared = wordprobe.compare([".", "out"]).set_index(["model", "measure", "study"])["f1"]
    best = float(toy.cells(stored)["reprobe/base/toy"]["value"])
    assert compared["base", "best", "."] == pytest.approx(best, abs=1e-4)
    assert compared["base", "best", "out"] == pytest.approx(
        pandas.read_csv("out/scores.csv").query("best")["f1"].item(), abs=1e-4
    )
    assert "scores.csv" in Manifest.of(Path("out")).intact(Path("out"))


def test_stored_data_dumps_and_probes_give_their_score(stored):
    test = Gold(Corpus.load(Path(), "toy").test)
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
