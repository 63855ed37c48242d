"""The real dvc.yaml, under real DVC and MLflow, on a tiny model."""

import json
import shlex
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
import toy
from servers import runs

import wordprobe
from wordprobe.corpora.sources import SourceFinder
from wordprobe.jobs import Job, Origin
from wordprobe.models.stock import StockModel
from wordprobe.project.pipeline import Project
from wordprobe.project.runner import run_stage
from wordprobe.runs.params import read_yaml
from wordprobe.runs.provenance import Lineage, Provenance
from wordprobe.storage import require_space


def test_the_run_ends_with_the_findings_and_no_noise(reproduced):
    _, output = reproduced
    ending = output.split("> wordprobe stage report\n")[1].split("Updating lock")[0]
    assert "affect its predictions?" in ending and len(ending.splitlines()) < 30
    assert ending.index("In which layers") < ending.index("metrics/report.html")
    assert "Substitute data: toy: a toy" in output and "Data used:" in output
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


@pytest.mark.slow
def test_a_probe_setting_reruns_only_the_probes(project, cli):
    before = toy.cells(project)
    output = toy.shell(project, "dvc", "exp", "run", "--name", "looser", "-S", "probe.c=1")
    assert toy.computed(output) == {
        "probe@toy",
        "measures@toy",
        "reprobe@pos-toy",
        "reprobe@mood-toy",
    }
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

    # An experiment can be looked at while the workspace holds something else.
    toy.shell(project, "git", "checkout", "--", ".")
    failures = wordprobe.verify().failures
    assert failures and all("Run `dvc checkout`" in cause for cause in failures)
    trace = wordprobe.trace_cell("probe/toy/2", study="looser")
    assert trace["value"] == float(after["probe/toy/2"]["value"]) and trace["study"] == "looser"
    assert trace["stages"]["probe@toy"]["params"]["probe.c"] == 1
    assert "Recomputed as" in cli(*shlex.split(trace["remake"])[1:], "--tolerance", "0.001")
    assert wordprobe.verify(study="looser") and toy.cells(project) == before
    toy.shell(project, "dvc", "checkout")
    assert wordprobe.verify()


def test_dvc_shows_metrics_and_plots(project):
    shown = json.loads(toy.shell(project, "dvc", "metrics", "show", "--json"))
    summary = shown[""]["data"]["metrics/summary.json"]["data"]
    delta = float(toy.cells(project)["reprobe/pos/delta"]["value"])
    assert summary["reprobe"]["pos"]["delta"] == pytest.approx(delta, abs=0.006)
    toy.shell(project, "dvc", "plots", "show")
    assert '"model": "pos"' in (project / "dvc_plots/index.html").read_text()


def test_every_cell_has_a_chain(reproduced):
    root, _ = reproduced
    lineage, lock = (
        Lineage.load(root / "metrics/lineage.json"),
        read_yaml(root / "dvc.lock")["stages"],
    )
    for cell in toy.cells(root):
        chain = lineage.chain(lineage.cells[cell].stages)
        jobs = [lineage.stages[name] for name in chain]
        made = {path: md5 for job in jobs for path, md5 in job.outputs.items()}
        for job in jobs:
            assert job.inputs.items() <= made.items()
            locked = {item["path"]: item["md5"] for item in lock[job.stage]["deps"]}
            for earlier in (other for other in jobs if other.stage == job.stage):
                locked |= earlier.outputs
            by_stamp = {"models/_wordprobe/base"} if job.stage.startswith("finetune") else set()
            assert all(locked[path] == job.inputs[path] for path in job.inputs.keys() - by_stamp)


def test_each_stage_declares_all_the_files_that_it_reads(project, monkeypatch, tmp_path):
    """Run each alone with only its `deps`. It is given no settings but its own."""
    toy.edit_params(project, {"controls": ["ablate_best"], "tasks": ["pos"]})
    for name in (
        "control@ablate_best",
        "control_features@ablate_best-toy",
        "control_probe@ablate_best-toy",
        "control_loss@ablate_best-toy",
    ):
        run_stage(Project.load(), Project.load().pipeline[name])
    for name, stage in Project.load().pipeline.items():
        if stage.computes:
            alone = tmp_path / name
            by_stamp = ["models/_wordprobe/base"] if stage.kind == "finetune" else []
            for path in ("params.yaml", "dvc.yaml", *stage.deps, *by_stamp):
                (alone / path).parent.mkdir(parents=True, exist_ok=True)
                (alone / path).symlink_to(project / path)
            # By which it checks that its inputs are as they were written.
            shutil.copytree(project / "data/provenance", alone / "data/provenance")
            monkeypatch.chdir(alone)
            run_stage(Project.load(SourceFinder(project)), stage)
            for job in Project.load(SourceFinder(project)).jobs_of(stage):
                first, again = (root / job.origin.provenance for root in (project, alone))
                assert Provenance.load(again).outputs == Provenance.load(first).outputs, job.name


def test_work_is_resumed_only_where_it_was_begun(encoders, tmp_path, capsys, monkeypatch):
    def folder(device, torch):
        monkeypatch.setattr("wordprobe.jobs.core_versions", lambda: {"torch": torch})
        checkpoint = encoders["bert"].checkpoint
        return Job(Origin("probe"), tmp_path, tmp_path, checkpoint, checkpoint, device=device).work

    assert folder("cpu", "2.13") == folder("cpu", "2.13") and not capsys.readouterr().err
    assert len({folder("cpu", "2.13"), folder("H100", "2.13"), folder("cpu", "2.14")}) == 3
    assert "another device or library version" in capsys.readouterr().err


def test_a_full_disk_is_told_the_size_that_is_needed(tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=4096))
    with pytest.raises(wordprobe.WordprobeError, match=r"needs 2\.5 MB of disk, and 4\.1 kB is"):
        require_space(tmp_path, 2_500_000)


POS = {"prepare_task@pos", "finetune@pos", "tuned_features@pos-toy", "reprobe@pos-toy"}


@pytest.mark.parametrize(
    ("change", "pending"),
    [
        ({"compute.batch_tokens": 99}, set()),
        ({"attention.protocol": "equations"}, {"measures@toy"}),
        ({"task.pos.training.steps": 7}, POS - {"prepare_task@pos"}),
        (
            {"corpora": ["toy", "other"]},
            {f"{s}@other" for s in ("prepare_corpus", "features", "probe", "measures")}
            | {"overlap@pos-other", "overlap@mood-other"},
        ),
    ],
)
def test_plan_lists_what_a_change_can_affect(project, monkeypatch, change, pending):
    monkeypatch.setattr("wordprobe.project.planning._start_seconds", lambda _: 0)
    monkeypatch.setattr("wordprobe.project.planning.CLEAR_SECONDS", -1000)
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
    after = toy.cells(project)
    assert after.keys() == {cell for cell in before if "mood" not in cell}
    assert {row["table"] for cell, row in after.items() if row != before[cell]} == {"joint"}
    assert "mood" not in toy.page(project).partition("application/gzip")[0]
    assert not list(Path("metrics").rglob("*mood*"))


def test_plan_scales_its_trials_to_the_whole(models, tmp_path, monkeypatch):
    """On a clock that ticks once for each token that the model reads."""
    changes = {"tasks": [], "corpus.toy.characters": {}, "skip": ["gaps", "floors"]}
    monkeypatch.chdir(toy.make_project(tmp_path, models["gpt2"], **changes))
    run, tokens = StockModel._run, [0]

    def counted(model, batch, *arguments, **wanted):
        tokens[0] += sum(map(len, batch))
        return run(model, batch, *arguments, **wanted)

    monkeypatch.setattr(StockModel, "_run", counted)
    monkeypatch.setattr(
        "wordprobe.project.planning.time", SimpleNamespace(perf_counter=lambda: tokens[0])
    )
    monkeypatch.setattr("wordprobe.project.planning.FIRST_CHARACTERS", 300)
    monkeypatch.setattr("wordprobe.project.planning._start_seconds", lambda _: 0)
    planned = wordprobe.plan().set_index("stage").seconds
    assert planned["probe@toy"] == 0  # as it reads a dump
    toy.run_here(tmp_path, "snapshot", "corpus")
    tokens[0] = 0
    toy.run_here(tmp_path, "features")
    assert planned["features@toy"] == pytest.approx(tokens[0], rel=0.15) and tokens[0] > 3000
