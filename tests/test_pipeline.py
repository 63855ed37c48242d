"""The real dvc.yaml, under real DVC and MLflow, on a tiny model."""

import csv
import json
import shutil
import subprocess
from pathlib import Path

import pytest
import toy
from mlflow import MlflowClient
from wordprobe.lineage.record import Lineage

import wordprobe
from wordprobe.lineage.pipeline import load_pipeline
from wordprobe.lineage.store import Store
from wordprobe.params import read_yaml


def runs(root):
    client = MlflowClient(f"sqlite:///{root}/mlflow.db")
    return client, client.search_runs([e.experiment_id for e in client.search_experiments()])


def artifact(client, run, name):
    return Path(client.download_artifacts(run.info.run_id, name)).read_text()


def test_the_run_ends_with_the_tables_and_no_noise(reproduced):
    _, output = reproduced
    assert all(f"Table {number}." in output for number in "1234")
    assert "Stand-ins: toy: a toy" in output and "Budget:" in output
    assert "warn" not in output.lower() and "UNEXPECTED" not in output


def test_a_second_run_computes_nothing_and_adds_no_run(reproduced):
    root, _ = reproduced
    output = toy.shell(root, "dvc", "repro")
    assert not toy.computed(output) and "0 runs added" in output
    assert toy.shell(root, "git", "status", "--porcelain") == ""


def test_a_dump_and_its_cached_copy_share_their_disk_space(reproduced, tmp_path):
    shards = list(reproduced[0].glob("data/features/base/*/*.safetensors"))
    clone = subprocess.run(["cp", "--reflink=always", shards[0], tmp_path], capture_output=True)
    if clone.returncode == 0:
        pytest.skip("DVC clones files on this file system, which a link count does not show")
    assert {shard.stat().st_nlink for shard in shards} == {2}


def test_a_probe_setting_reruns_only_the_probes(project, cli):
    before = toy.cells(project)
    output = toy.shell(project, "dvc", "exp", "run", "--name", "looser", "-S", "probe.c=1")
    assert toy.computed(output) == {"probe@toy", "reprobe@pos-toy", "reprobe@mood-toy"}
    after = toy.cells(project)
    kept = {row["table"] for cell, row in before.items() if row == after[cell]}
    assert {"attention", "data", "task"} <= kept and not {"probe", "reprobe"} & kept
    assert after["probe/toy/2"]["value"] != before["probe/toy/2"]["value"]
    (study,) = [run for run in runs(project)[1] if run.info.run_name == "looser"]
    assert study.data.params["probe.c"] == "1"
    best = next(
        row
        for row in json.loads(cli("compare", "HEAD", "looser", "--json"))
        if row["study"] == "looser"
    )
    assert best["f1"] == pytest.approx(float(after["reprobe/base/toy"]["value"]), abs=1e-3)


def test_dvc_shows_metrics_and_plots(project):
    shown = json.loads(toy.shell(project, "dvc", "metrics", "show", "--json"))
    summary = shown[""]["data"]["metrics/summary.json"]["data"]
    delta = float(toy.cells(project)["reprobe/pos/delta"]["value"])
    assert summary["reprobe"]["pos"]["delta"] == pytest.approx(delta, abs=0.006)
    toy.shell(project, "dvc", "plots", "show")
    assert '"model": "pos"' in (project / "dvc_plots/index.html").read_text()


def test_every_cell_has_a_chain_and_one_run_with_its_value(reproduced):
    root, _ = reproduced
    (client, all_runs), held = runs(root), {}
    lineage, lock = (
        Lineage.load(root / "metrics/lineage.json"),
        read_yaml(root / "dvc.lock")["stages"],
    )
    for cell, row in toy.cells(root).items():
        chain = lineage.chain(lineage.cells[cell].stages)
        made = {out["path"]: out["md5"] for name in chain for out in lock[name]["outs"]}
        for dep in (dep for name in chain for dep in lock[name]["deps"]):
            assert dep["path"].startswith("data/stamps") or made[dep["path"]] == dep["md5"]
        (run,) = [own for own in all_runs if own.data.tags["fingerprint"] == row["fingerprint"]]
        if run.info.run_id not in held:
            held[run.info.run_id] = list(
                csv.DictReader(artifact(client, run, "cells.csv").splitlines())
            )
        assert row in held[run.info.run_id]


def test_mlflow_holds_curves_losses_datasets_and_references(reproduced):
    root, _ = reproduced
    client, all_runs = runs(root)
    named = {run.info.run_name: run for run in all_runs}
    curve = client.get_metric_history(named["probe@toy"].info.run_id, "probe/toy")
    assert {m.step: m.value for m in curve} == {
        n: float(toy.cells(root)[f"probe/toy/{n}"]["value"]) for n in range(4)
    }
    tuning = client.get_run(named["finetune@pos"].info.run_id)
    assert len(client.get_metric_history(tuning.info.run_id, "loss")) == 6
    assert [own.dataset.name for own in tuning.inputs.dataset_inputs] == ["data/prepared/task/pos"]
    outs = {
        out["path"]: out["md5"]
        for out in read_yaml(root / "dvc.lock")["stages"]["finetune@pos"]["outs"]
    }
    assert tuning.data.tags["output.models/pos"] == outs["models/pos"]
    assert list(root.glob("mlartifacts/*/artifacts/figures/layers_toy.svg"))
    assert not list(root.glob("mlartifacts/**/*.safetensors"))


@pytest.mark.parametrize("deleted", [[], ["mlartifacts"], ["mlflow.db", "mlartifacts"]])
def test_a_moved_project_or_a_deleted_store_is_put_right(reproduced, project, deleted):
    for name in deleted:
        shutil.rmtree(name) if Path(name).is_dir() else Path(name).unlink()
    toy.run_here(project, "track")
    client, found = runs(project)
    assert len(found) == len(runs(reproduced[0])[1])
    assert all(run.info.artifact_uri.startswith(project.as_uri()) for run in found)
    assert all(client.list_artifacts(run.info.run_id) for run in found)


@pytest.mark.parametrize("loss", ["nothing", "a run", "its artifacts"])
def test_a_store_is_opened_again_only_if_it_has_changed(project, monkeypatch, capsys, loss):
    toy.run_here(project, "track")
    client, (run, *_) = runs(project)
    if loss == "a run":
        client.delete_run(run.info.run_id)
    elif loss == "its artifacts":
        shutil.rmtree(project / "mlartifacts" / run.info.run_id)
    else:
        monkeypatch.delattr(Store, "open")
    capsys.readouterr()
    toy.run_here(project, "track")
    assert f"MLflow: {int(loss != 'nothing')} runs added" in capsys.readouterr().err


def test_each_stage_declares_all_that_it_reads(project, monkeypatch, tmp_path):
    """Run each alone with only its `deps`, watching which parameters it looks at."""
    from wordprobe.settings import Settings
    from wordprobe.stages import runner

    class Watched:
        def __init__(self, value, key, seen):
            self.__dict__.update(value=value, key=key, seen=seen)

        def __getattr__(self, name):
            return self[name]

        def __getitem__(self, name):
            value = self.value[name] if isinstance(self.value, dict) else getattr(self.value, name)
            key = f"{self.key}.{name}".lstrip(".")
            if any(own.startswith(f"{key}.") for own in stage.params) and isinstance(
                value, Settings | dict
            ):
                return Watched(value, key, self.seen)
            self.seen.add(key)
            return value

    toy.edit_params(project, {"controls": ["ablate_best"]})
    toy.run_here(project, "check", "control", "features", "probe")
    context = runner.Context
    for name, stage in load_pipeline().items():
        if stage.computes:
            alone, seen = tmp_path / name, set()
            for path in ("params.yaml", *stage.deps):
                (alone / path).parent.mkdir(parents=True, exist_ok=True)
                (alone / path).symlink_to(project / path)
            monkeypatch.chdir(alone)
            monkeypatch.setattr(
                runner, "Context", lambda p, *rest, s=seen: context(Watched(p, "", s), *rest)
            )
            runner.run_stage(stage, project)
            assert seen - {"compute"} <= set(stage.params), name
            recorded = json.loads((project / stage.provenance).read_text())["outputs"]
            assert json.loads((alone / stage.provenance).read_text())["outputs"] == recorded, name


POS = {"prepare_task@pos", "finetune@pos", "tuned_features@pos-toy", "reprobe@pos-toy"}


@pytest.mark.parametrize(
    ("change", "pending"),
    [
        ({"compute.batch_tokens": 99}, set()),
        ({"attention.protocol": "equations"}, {"attention@toy"}),
        ({"task.pos.training.steps": 7}, POS - {"prepare_task@pos"}),
        (
            {"corpora": ["toy", "other"]},
            {f"{s}@other" for s in ("prepare_corpus", "attention", "features", "probe", "floors")},
        ),
    ],
)
def test_plan_lists_what_a_change_can_affect(project, change, pending):
    toy.edit_params(project, change)
    planned = wordprobe.plan().set_index("stage")
    assert set(planned.index) == pending
    if "tuned_features@pos-toy" in pending:
        size = sum(path.stat().st_size for path in Path("data/features/pos/toy").iterdir())
        assert planned["bytes"]["tuned_features@pos-toy"] == pytest.approx(size, rel=0.01)


def test_a_removed_task_leaves_no_cell(project):
    before = toy.cells(project)
    toy.edit_params(project, {"tasks": ["pos"]})
    toy.run_here(project, "report")
    assert toy.cells(project) == {cell: row for cell, row in before.items() if "mood" not in cell}
    assert "mood" not in Path("metrics/report.html").read_text()
