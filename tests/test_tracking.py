"""What real MLflow holds for the tiny study."""

import csv
import os
import shutil
import sys
from contextlib import suppress
from pathlib import Path
from unittest.mock import Mock

import pytest
import toy
from servers import file_server, free_port, linked_runs, runs

import wordprobe
from wordprobe.project.store import Store, using_mlflow
from wordprobe.runs.params import read_yaml
from wordprobe.runs.provenance import Lineage, Provenance
from wordprobe.storage import files_in


def test_each_cells_link_opens_one_run_that_shows_its_value(project):
    toy.run_here(project, "track")
    (client, _), held = runs(project), {}
    clicks = toy.page_data(project)["origins"]
    for cell, row in toy.cells(project).items():
        fingerprint, metric = clicks["cells"][cell]
        if fingerprint not in held:
            (run,) = linked_runs(client, clicks["runs"][fingerprint]["link"])
            sheet = Path(client.download_artifacts(run.info.run_id, "cells.csv")).read_text()
            held[fingerprint] = run.data.metrics, list(csv.DictReader(sheet.splitlines()))
        metrics, rows = held[fingerprint]
        assert row in rows
        assert metrics.get(metric) == (float(row["value"]) if row["value"] else None), cell
    trace = wordprobe.trace_cell("probe/toy/1")
    (run,) = linked_runs(client, trace["mlflow"])
    assert run.data.metrics[trace["metric"]] == trace["value"]


def test_like_stages_have_like_names(reproduced):
    client, found = runs(reproduced[0])
    named, cells = {run.info.run_name: run for run in found}, toy.cells(reproduced[0])
    for model, name in (("base", "probe@toy"), ("pos", "reprobe@pos-toy")):
        data, best = named[name].data, cells[f"reprobe/{model}/toy"]
        assert (data.params["model"], data.params["corpus"]) == (model, "toy")
        assert data.metrics["best_f1"] == float(best["value"])
        assert data.metrics["best_layer"] == int(best["layer"])
        curve = client.get_metric_history(named[name].info.run_id, "vs_layer/f1")
        assert {point.step: point.value for point in curve} == {
            layer: float(cells[f"layers/{model}/toy/{layer}"]["value"]) for layer in range(4)
        }
    pos, mood = (named[f"reprobe@{task}-toy"].data for task in ("pos", "mood"))
    assert pos.metrics.keys() == mood.metrics.keys()
    assert pos.params["task.training.learning_rate"] == mood.params["task.training.learning_rate"]
    assert named["reprobe/pos/delta"].data.params["task.training.steps"] == "6"


def test_runs_hold_losses_datasets_the_code_and_references(reproduced):
    root, _ = reproduced
    client, found = runs(root)
    (tuning,) = [client.get_run(r.info.run_id) for r in found if r.info.run_name == "finetune@pos"]
    assert len(client.get_metric_history(tuning.info.run_id, "loss")) == 6
    assert [read.dataset.name for read in tuning.inputs.dataset_inputs] == [
        "data/prepared/task/pos"
    ]
    outs = read_yaml(root / "dvc.lock")["stages"]["finetune@pos"]["outs"]
    assert tuning.data.tags["output.models/_wordprobe/pos"] in [out["md5"] for out in outs]
    code = Lineage.load(root / "metrics/lineage.json").stages["finetune@pos"].made_by
    assert tuning.data.tags["code"] == str(code)
    assert tuning.data.tags.get("mlflow.source.git.commit") == code.commit
    assert list(root.glob("mlartifacts/*/artifacts/figures/layers_toy.svg"))
    assert not list(root.glob("mlartifacts/**/*.safetensors"))


def test_runs_have_bounds_durations_datasets_and_their_experiment(reproduced):
    client, found = runs(reproduced[0])
    named = {run.info.run_name.split("-")[0]: client.get_run(run.info.run_id) for run in found}
    metrics, shift = named["workspace"].data.metrics, toy.cells(reproduced[0])["shift/pos/all"]
    logged = [metrics[f"0_headline/shift/pos/all{end}"] for end in ("", "_low", "_high")]
    assert logged == [float(shift[key]) for key in ("value", "low", "high")]
    assert min(metrics).startswith("0_headline/")
    tuning = named["finetune@pos"]
    duration = (tuning.info.end_time - tuning.info.start_time) / 1000
    assert duration == pytest.approx(tuning.data.metrics["seconds"], abs=0.01)
    assert tuning.data.tags["dvc_experiment"] == "workspace"
    made = Lineage.load(reproduced[0] / "metrics/lineage.json").stages["finetune@pos"]
    assert tuning.info.start_time == int(1000 * made.started)
    probe = named["probe@toy"].data
    assert min(probe.metrics) == "0_headline/best_f1" and "tag probe" in probe.tags["0_headline"]
    (read,) = named["reprobe/pos/delta"].inputs.dataset_inputs
    assert read.dataset.name == "data/prepared/probe/toy"


def test_compare_gives_the_shift_of_the_cells(reproduced, project):
    table = wordprobe.compare([reproduced[0], project]).query(
        "measure == 'shift' and model == 'pos'"
    )
    shift = toy.cells(project)["shift/pos/all"]
    for column, key in {"f1": "value", "low": "low", "high": "high"}.items():
        assert table[column].tolist() == pytest.approx([float(shift[key])] * 2, abs=1e-4)
    assert table["delta_high"].iloc[1] == 0


@pytest.mark.parametrize("deleted", [[], ["mlartifacts"], ["mlflow.db", "mlartifacts"]])
def test_a_moved_project_or_a_deleted_store_is_put_right(reproduced, project, deleted):
    for name in deleted:
        shutil.rmtree(name) if Path(name).is_dir() else Path(name).unlink()
    toy.run_here(project, "track")
    client, found = runs(project)
    assert len(found) == len(runs(reproduced[0])[1])
    assert all(run.info.artifact_uri.startswith(project.as_uri()) for run in found)
    assert all(client.list_artifacts(run.info.run_id) for run in found)
    (probe,) = [run.info.run_id for run in found if run.info.run_name == "probe@toy"]
    assert len(client.get_metric_history(probe, "vs_layer/f1")) == 4


@pytest.mark.parametrize("loss", ["nothing", "a run", "its artifacts"])
def test_a_store_is_opened_again_only_if_it_has_changed(project, monkeypatch, cli, loss):
    toy.run_here(project, "track")
    client, (run, *_) = runs(project)
    if loss == "a run":
        client.delete_run(run.info.run_id)
    elif loss == "its artifacts":
        shutil.rmtree(project / "mlartifacts" / run.info.run_id)
    else:
        monkeypatch.delattr(Store, "open")
    assert f"MLflow: {int(loss != 'nothing')} runs added" in cli("stage", "track")


def test_a_changed_report_is_sent_again_and_the_old_one_stays(project, monkeypatch, cli):
    monkeypatch.setattr("wordprobe.report.grids.INTERVALS", "Another verdict.")
    toy.run_here(project, "report")
    assert "1 runs added" in cli("stage", "track")
    client, _ = runs(project)
    newer, older = (
        Path(client.download_artifacts(run.info.run_id, "tables.md")).read_text()
        for run in client.search_runs(["1"])
    )
    assert "Another verdict." in newer and "Another verdict." not in older


def test_an_experiment_that_changes_nothing_is_found_under_its_name(project, monkeypatch, cli):
    monkeypatch.setenv("DVC_EXP_NAME", "again")
    cli("stage", "track")
    assert "again" in [run.info.run_name for run in runs(project)[1]]


def test_a_project_names_its_experiments(project):
    toy.edit_params(project, {"tracking": {"experiment": "/Users/me/猫"}})
    assert wordprobe.plan().empty
    toy.run_here(project, "report", "track")
    client, _ = runs(project)
    (run,) = linked_runs(client, wordprobe.trace_cell("probe/toy/1")["mlflow"])
    assert client.get_experiment(run.info.experiment_id).name == "/Users/me/猫 stages"
    assert f"/experiments/{run.info.experiment_id}/runs" in toy.page(Path())


def test_a_refusal_is_told_from_an_outage(project, monkeypatch, cli):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{free_port()}")
    assert "catches up" in cli("stage", "track")
    for status, refused in ((401, True), (403, True), (503, False)):
        with file_server({}, missing=status) as (url, _):
            monkeypatch.setenv("MLFLOW_TRACKING_URI", url)
            output = cli("stage", "track")
        assert ("refused" in output, "catches up" in output) == (refused, not refused)


@pytest.mark.parametrize(
    ("given", "expected"),
    [({}, "true"), ({"MLFLOW_DISABLE_TELEMETRY": "false"}, "false"), ({"DO_NOT_TRACK": "0"}, None)],
)
def test_telemetry_is_off_unless_the_user_has_spoken(monkeypatch, given, expected):
    monkeypatch.setattr(os, "environ", dict(given))
    with using_mlflow():
        assert os.environ.get("MLFLOW_DISABLE_TELEMETRY") == expected
    assert os.environ == given


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_new_store_is_closed_when_it_is_renamed(tmp_path):
    (tmp_path / ".wordprobe").mkdir()
    Store(tmp_path, "wordprobe")._create()
    opened = []
    for descriptor in Path("/proc/self/fd").iterdir():
        with suppress(FileNotFoundError):
            opened.append(descriptor.readlink())
    assert (tmp_path / "mlflow.db").exists() and tmp_path / "mlflow.db" not in opened


def test_in_a_shared_database_each_project_keeps_its_own_artifacts(
    project, reproduced, tmp_path, monkeypatch, cli
):
    from mlflow import MlflowClient

    shutil.copyfile("mlflow.db", tmp_path / "team.db")  # whose experiments are the first user's
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri := f"sqlite:///{tmp_path}/team.db")
    monkeypatch.setenv("DVC_EXP_NAME", "mine")
    before = files_in(reproduced[0] / "mlartifacts")
    assert "1 runs added" in cli("stage", "track") and "0 runs added" in cli("stage", "track")
    (run,) = MlflowClient(uri).search_runs(["1"], "attributes.run_name = 'mine'")
    assert (project / f"mlartifacts/{run.info.run_id}/artifacts/report.html").exists()
    assert run.info.artifact_uri.startswith(project.as_uri())
    assert files_in(reproduced[0] / "mlartifacts") == before


def test_the_interface_gets_the_stores_address_off_the_command_line(project, monkeypatch, cli):
    started = []
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri := f"sqlite:///{project}/mlflow.db?timeout=97531")

    def start(command, env):
        started.extend([command, env])
        return Mock(wait=lambda: 0)

    monkeypatch.setattr("wordprobe.project.serving.subprocess", Mock(Popen=start))
    monkeypatch.setattr("wordprobe.project.serving.signal", Mock())
    monkeypatch.delenv("BROWSER", raising=False)
    cli("ui", "--port", free_port())
    assert "97531" not in " ".join(started[0]) and started[1]["MLFLOW_BACKEND_STORE_URI"] == uri


def test_the_interface_names_a_damaged_store(project, cli):
    Path("mlflow.db").write_bytes(b"no database" * 100)
    assert "If the file is damaged, delete it" in cli("ui", "--port", free_port(), status=2)


def test_any_key_of_a_setting_is_taken_and_stays_apart(project, monkeypatch, cli):
    keys = ["B+E", "B-E", "B_E", "名词（专有）", "名词(专有)", "/a//b/../", "x" * 300, "x" * 301]
    settings = {f"measures.mine.{key}": number for number, key in enumerate(keys)}
    monkeypatch.setattr(Provenance, "shown_settings", lambda _: settings)
    monkeypatch.setenv("DVC_EXP_NAME", "odd")
    cli("stage", "track")
    (run,) = (run for run in runs(project)[1] if run.info.run_name == "odd")
    logged = [value for key, value in run.data.params.items() if key.startswith("measures.mine.")]
    assert sorted(map(int, logged)) == list(range(len(keys)))


@pytest.mark.slow
def test_each_headline_of_an_experiment_has_its_paired_difference(project, monkeypatch, cli):
    toy.edit_params(project, {"probe.c": 0.001, "task.mood.training.learning_rate": 0.01})
    Path("dvc.lock").unlink()
    toy.run_here(project)
    monkeypatch.setenv("DVC_EXP_NAME", "other")
    monkeypatch.setenv(
        "DVC_EXP_BASELINE_REV", toy.shell(project, "git", "rev-parse", "HEAD").strip()
    )
    cli("stage", "track")
    (run,) = (run.data.metrics for run in runs(project)[1] if run.info.run_name == "other")
    after, before = (wordprobe.read_cells(study)["value"] for study in (None, "HEAD"))
    cells = [key.partition("/")[2] for key in run if key.startswith("0_headline/")]
    for cell in (cell for cell in cells if cell in after):
        low, change, high = (run[f"0_change/{cell}{end}"] for end in ("_low", "", "_high"))
        assert low <= change == pytest.approx(after[cell] - before[cell]) and change <= high, cell
    shift = wordprobe.compare(["HEAD", "workspace"]).query("measure == 'shift' and model == 'pos'")
    assert run["0_change/joint/pos/all_low"] == pytest.approx(shift["delta_low"].iloc[1])
