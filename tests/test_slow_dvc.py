"""Queues, remotes, reruns and the wheel, under real DVC."""

import re
import shutil
import sys
import sysconfig
from pathlib import Path

import pytest
import toy
from mlflow import MlflowClient
from mlflow.entities import ViewType
from servers import free_port, linked_runs, mlflow_server, wait_for

import wordprobe
from wordprobe.runs.code import PACKAGE

pytestmark = pytest.mark.slow
SERVER = "mlflow server --host 127.0.0.1 --workers 1 --backend-store-uri sqlite:///team.db".split()  # noqa: SIM905


def all_runs(uri, experiment):
    client = MlflowClient(uri)
    return client.search_runs([client.get_experiment_by_name(experiment).experiment_id])


def test_each_change_reruns_just_what_it_can_affect(project):
    def rerun():
        before, output = toy.cells(project), toy.shell(project, "dvc", "repro")
        # A cell may go: the ids of a learning curve hold the size of the training set.
        after = {cell: row["fingerprint"] for cell, row in toy.cells(project).items()}
        changed = {cell for cell, row in before.items() if row["fingerprint"] != after.get(cell)}
        return toy.computed(output), changed

    toy.edit_params(project, {"corpora": ["toy", "other"]})
    stages, changed = rerun()
    assert len(stages) == 6 and all(name.endswith("other") for name in stages) and not changed

    with Path("other.txt").open("a") as file:
        file.write("我 看 图书馆\n" * 3)
    with Path("mood.csv").open("a") as file:
        file.write("我看书,1\n")
    stages, changed = rerun()
    assert {"prepare_corpus@other", "prepare_task@mood", "measures@other"} <= stages
    assert changed and all(re.search("other|mood|^joint/", name) for name in stages | changed)

    # With its own src, a project is a checkout, and runs that code.
    shutil.copytree(PACKAGE, "src/wordprobe")
    floors = Path("src/wordprobe/measures/floors/compute.py")
    floors.write_text(floors.read_text().replace("REACH = 2", "REACH = 0"))
    stages, changed = rerun()
    assert stages == {"measures@toy", "measures@other"}
    assert {cell.split("/")[0] for cell in changed} == {"floor", "margin"}
    assert float(toy.cells(project)["floor/toy/ngram"]["value"]) < 90


def test_queued_experiments_share_one_store_and_run_their_own_code(project):
    Path("mlflow.db").unlink()  # so that the workers race to create it
    shutil.copytree(PACKAGE, "src/wordprobe")
    toy.edit_params(project, {"tasks": ["pos"]})
    toy.commit(project)
    floors = Path("src/wordprobe/measures/floors/compute.py")
    original = floors.read_text()
    rates = {"low": "0.0003", "high": "0.03", "blind": "0.01"}
    for name, rate in rates.items():
        floors.write_text(
            original.replace("REACH = 2", "REACH = 0") if name == "blind" else original
        )
        override = f"task.pos.training.learning_rate={rate}"
        toy.shell(project, "dvc", "exp", "run", "--queue", "--name", name, "-S", override)
    floors.write_text(original)
    try:
        toy.shell(project, "dvc", "queue", "start", "--jobs", "2")
        wait_for(
            lambda: (
                "Worker status: 0 active" in (s := toy.shell(project, "dvc", "queue", "status"))
                and "Queued" not in s
            ),
            600,
        )
    finally:
        toy.shell(project, "dvc", "queue", "stop", "--kill")
    assert toy.shell(project, "dvc", "queue", "status").count("Success") == 3
    toy.shell(project, "dvc", "exp", "run", "--temp", "--name", "aside")
    studies = {
        r.info.run_name: r.data
        for r in all_runs(f"sqlite:///{project}/mlflow.db", "wordprobe studies")
    }
    shown = {name: run.params["task.pos.training.learning_rate"] for name, run in studies.items()}
    assert shown == rates | {"aside": "0.003"}
    assert len({run.metrics["task.pos.f1"] for run in studies.values()}) == 4
    assert len({(*own.params, *sorted(own.metrics)) for own in studies.values()}) == 1
    assert (
        studies["blind"].metrics["floor.toy.ngram"] < 90 < studies["low"].metrics["floor.toy.ngram"]
    )
    stages = all_runs(f"sqlite:///{project}/mlflow.db", "wordprobe stages")
    assert len({run.data.tags["fingerprint"] for run in stages}) == len(stages)
    baseline, tuned = toy.shell(project, "git", "rev-parse", "HEAD").strip(), set()
    for name, rate in rates.items():
        stage = wordprobe.trace_cell("task/pos/f1", study=name)["stages"]["finetune@pos"]
        assert stage["params"]["task.pos.training.learning_rate"] == float(rate)
        assert (stage["commit"], stage["dirty"]) == (baseline, name == "blind")
        tuned.add(stage["outputs"]["models/_wordprobe/pos"])
    assert len(tuned) == 3
    assert wordprobe.verify(study="high") and wordprobe.verify(study="blind").stale


def test_an_overwritten_result_is_refused_and_the_remedy_works(project):
    """In place, as root can, so that its copy in DVC's cache changes too."""
    before, result = toy.cells(project), Path("data/results/measures/base/toy/floors.json")
    toy.shell(project, "dvc", "checkout", "--relink")
    content = result.read_bytes()
    result.chmod(0o644)
    result.write_bytes(content.replace(b'"value":', b'"value":1'))
    result.chmod(0o444)
    refusal = toy.shell(project, "dvc", "repro", status=255)
    assert "is not what measures@toy wrote" in refusal and toy.cells(project) == before
    toy.shell(project, *re.search(r"`(dvc repro --force .*?)`", refusal)[1].split())
    toy.shell(project, "dvc", "repro")
    assert result.read_bytes() == content and toy.cells(project) == before and wordprobe.verify()


def test_a_new_projects_first_experiment_is_quiet(tmp_path):
    """With the preset's own stages. DVC checks out before it runs, and the first stage stops it."""
    root = wordprobe.init_project(tmp_path)
    output = toy.shell(root, "dvc", "exp", "run", "-S", "probe.c=-1", status=255)
    assert "probe.c: Input should be greater than 0" in output and "No file hash" not in output


def test_two_users_whose_results_differ_by_rounding_keep_their_runs(project, tmp_path, monkeypatch):
    second, port = Path(shutil.copytree(project, tmp_path / "second")), free_port()
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri := f"http://127.0.0.1:{port}")
    (second / "dvc.lock").unlink()
    monkeypatch.setattr("wordprobe.scores.linear.BLOCK_ROWS", 100)  # sums in another order
    with mlflow_server(SERVER, tmp_path, port):
        toy.run_here(second, "probe")
        for root in (project, second, project):
            toy.run_here(root, "report", "track")
        client, traces = (
            MlflowClient(uri),
            [wordprobe.trace_cell("probe/toy/1", study=root) for root in (project, second)],
        )
        assert traces[0]["fingerprint"] == traces[1]["fingerprint"]
        for trace in traces:
            (run,) = linked_runs(client, trace["mlflow"])
            probes = trace["stages"]["probe@toy"]["outputs"]["models/probes/base/toy"]
            assert run.data.tags["output.models/probes/base/toy"] == probes
        same = f"tags.fingerprint = '{traces[0]['fingerprint']}'"
        assert len(client.search_runs([run.info.experiment_id], same)) == 2
        assert len(all_runs(uri, "wordprobe studies")) == 2
        assert not client.search_runs(["1", "2"], run_view_type=ViewType.DELETED_ONLY)


def test_a_team_pulls_verifies_and_catches_up_with_its_server(project, tmp_path):
    toy.shell(project, "dvc", "remote", "add", "--default", "team", tmp_path / "remote")
    toy.shell(project, "dvc", "push")
    toy.commit(project)
    toy.shell(tmp_path, "git", "clone", project, "second")
    second, port = tmp_path / "second", free_port()
    team = {"MLFLOW_TRACKING_URI": f"http://me:hush-hush@127.0.0.1:{port}"}
    toy.shell(second, "dvc", "pull", "--allow-missing")
    assert not list(second.glob("data/prepared/**/*.parquet"))

    down = toy.shell(second, "dvc", "repro", env=team)
    remade = {name.partition("@")[0] for name in toy.computed(down)}
    assert remade == {"prepare_corpus", "prepare_task", "features", "tuned_features"}
    assert "catches up" in " ".join(down.split())
    assert toy.cells(second) == toy.cells(project)
    with mlflow_server(SERVER, tmp_path, port):
        MlflowClient(f"http://127.0.0.1:{port}").create_experiment("someone else's")
        up = toy.shell(second, "dvc", "repro", env=team)
        runs = all_runs(f"http://127.0.0.1:{port}", "wordprobe stages")
        assert "0 runs added" in toy.shell(second, "wordprobe", "stage", "track", env=team)
    assert not toy.computed(up) and not (second / "mlflow.db").exists()
    assert {row["fingerprint"] for row in toy.cells(second).values()} <= {
        r.data.tags["fingerprint"] for r in runs
    }
    page = toy.page(second)
    assert f"127.0.0.1:{port}/#/experiments/{runs[0].info.experiment_id}/" in page
    assert "hush-hush" not in page + down + up
    assert "unchecked: 0" in toy.shell(second, "wordprobe", "verify")


def test_a_wheel_makes_a_project_that_runs(tmp_path, models):
    """The new environment borrows this one's libraries, but not its wordprobe."""
    toy.shell(tmp_path, sys.executable, "-m", "pip", "wheel", "--no-deps", toy.ROOT)
    toy.shell(tmp_path, sys.executable, "-m", "venv", "env")
    toy.shell(tmp_path, "env/bin/pip", "install", "--no-deps", *tmp_path.glob("*.whl"))
    (site,) = tmp_path.glob("env/lib/*/site-packages")
    (site / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    stranger = {
        "PATH": f"{tmp_path}/env/bin:{Path(shutil.which('git')).parent}",
        "HOME": str(tmp_path),
    }
    nameless = [
        "env",
        *(
            f"--unset=GIT_{who}_{what}"
            for who in ("AUTHOR", "COMMITTER")
            for what in ("NAME", "EMAIL")
        ),
    ]
    toy.shell(tmp_path, *nameless, "wordprobe", "init", "新 study", env=stranger)
    root = tmp_path / "新 study"
    toy.configure(root, models["bert"], tasks=[])
    toy.shell(root, *nameless, "python", "-m", "dvc", "repro", env=stranger)
    assert "Word structure in" in (root / "metrics/report.html").read_text()
    toy.replace(site / "wordprobe/measures/floors/compute.py", "REACH = 2", "REACH = 1")
    assert toy.computed(toy.shell(root, "python", "-m", "dvc", "repro", env=stranger)) == {
        "measures@toy"
    }
