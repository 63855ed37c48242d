"""Queues, remotes, reruns and the wheel, under real DVC."""

import shutil
import sys
import sysconfig
from pathlib import Path

import pytest
import toy
from mlflow import MlflowClient
from servers import free_port, mlflow_server, wait_for

import wordprobe
from wordprobe.lineage.stamps import PACKAGE

pytestmark = pytest.mark.slow


def all_runs(uri, experiment):
    client = MlflowClient(uri)
    return client.search_runs([client.get_experiment_by_name(experiment).experiment_id])


def test_each_change_reruns_just_what_it_can_affect(project):
    def rerun():
        before, output = toy.cells(project), toy.shell(project, "dvc", "repro")
        after = toy.cells(project)
        changed = {c for c, row in before.items() if row["fingerprint"] != after[c]["fingerprint"]}
        return toy.computed(output), changed

    toy.edit_params(project, {"corpora": ["toy", "other"]})
    stages, changed = rerun()
    assert len(stages) == 5 and all(name.endswith("@other") for name in stages) and not changed

    with Path("other.txt").open("a") as file:
        file.write("我 看 图书馆\n" * 3)
    with Path("mood.csv").open("a") as file:
        file.write("我看书,1\n")
    stages, changed = rerun()
    assert {"prepare_corpus@other", "prepare_task@mood", "attention@other"} <= stages
    assert changed and all("other" in name or "mood" in name for name in stages | changed)

    # With its own src, a project is a checkout, and runs that code.
    shutil.copytree(PACKAGE, "src/wordprobe")
    floors = Path("src/wordprobe/probing/floors.py")
    floors.write_text(floors.read_text().replace("REACH = 2", "REACH = 0"))
    stages, changed = rerun()
    assert stages == {"floors@toy", "floors@other"}
    assert {cell.split("/")[0] for cell in changed} == {"floor", "margin"}
    assert float(toy.cells(project)["floor/toy/ngram"]["value"]) < 90


def test_queued_experiments_share_one_store_and_run_their_own_code(project):
    Path("mlflow.db").unlink()  # so that the workers race to create it
    shutil.copytree(PACKAGE, "src/wordprobe")
    toy.edit_params(project, {"tasks": []})
    toy.commit(project)
    floors = Path("src/wordprobe/probing/floors.py")
    original = floors.read_text()
    for name, c in (("low", 0.003), ("high", 0.3), ("blind", 0.03)):
        floors.write_text(
            original.replace("REACH = 2", "REACH = 0") if name == "blind" else original
        )
        toy.shell(project, "dvc", "exp", "run", "--queue", "--name", name, "-S", f"probe.c={c}")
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
    assert {name: own.params["probe.c"] for name, own in studies.items()} == {
        "low": "0.003",
        "high": "0.3",
        "blind": "0.03",
        "aside": "0.01",
    }
    assert len({(*own.params, *sorted(own.metrics)) for own in studies.values()}) == 1
    assert (
        studies["blind"].metrics["floor.toy.ngram"] < 90 < studies["low"].metrics["floor.toy.ngram"]
    )
    stages = all_runs(f"sqlite:///{project}/mlflow.db", "wordprobe stages")
    assert len({run.data.tags["fingerprint"] for run in stages}) == len(stages)
    toy.shell(project, "dvc", "exp", "apply", "high")
    assert wordprobe.trace_cell("probe/toy/1")["stages"]["probe@toy"]["params"]["probe.c"] == 0.3
    assert wordprobe.verify()


def test_a_team_pulls_verifies_and_catches_up_with_its_server(project, tmp_path):
    toy.shell(project, "dvc", "remote", "add", "--default", "team", tmp_path / "remote")
    toy.shell(project, "dvc", "push")
    toy.commit(project)
    toy.shell(tmp_path, "git", "clone", project, "second")
    second, port = tmp_path / "second", free_port()
    team = {"MLFLOW_TRACKING_URI": f"http://me:hush@127.0.0.1:{port}"}
    toy.shell(second, "dvc", "pull")

    down = toy.shell(second, "dvc", "repro", env=team)
    assert not toy.computed(down) and "catches up" in " ".join(down.split())
    assert toy.cells(second) == toy.cells(project)
    server = [
        "mlflow",
        "server",
        "--host",
        "127.0.0.1",
        "--workers",
        "1",
        "--backend-store-uri",
        "sqlite:///team.db",
    ]
    with mlflow_server(server, tmp_path, port):
        MlflowClient(f"http://127.0.0.1:{port}").create_experiment("someone else's")
        up = toy.shell(second, "dvc", "repro", env=team)
        runs = all_runs(f"http://127.0.0.1:{port}", "wordprobe stages")
        assert "0 runs added" in toy.shell(second, "wordprobe", "stage", "track", env=team)
    assert not toy.computed(up) and not (second / "mlflow.db").exists()
    assert {row["fingerprint"] for row in toy.cells(second).values()} <= {
        r.data.tags["fingerprint"] for r in runs
    }
    page = (second / "metrics/report.html").read_text()
    assert f"127.0.0.1:{port}/#/experiments/{runs[0].info.experiment_id}/" in page
    assert "hush" not in page + down + up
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
    with (site / "wordprobe/probing/floors.py").open("a") as file:
        file.write("# an upgrade\n")
    assert toy.computed(toy.shell(root, "python", "-m", "dvc", "repro", env=stranger)) == {
        "floors@toy"
    }
