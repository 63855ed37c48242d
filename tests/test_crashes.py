"""What a user may well meet ends in a result or a true message, and not in a traceback."""

import builtins
import json
from pathlib import Path

import pytest
import torch
import toy
import yaml

import wordprobe
from wordprobe.keys import Gaps
from wordprobe.measures.attention import compute as statistics
from wordprobe.models.packed import PackedBert
from wordprobe.project.pipeline import Project
from wordprobe.runs.params import read_yaml


@pytest.mark.parametrize(
    ("items", "item"),
    [
        ("foreach: [toy]", "item"),
        ("foreach: {first: toy}", "item"),
        ("foreach: [{name: toy}]", "item.name"),
        ("matrix: {name: [toy], n: [1]}", "item.name"),
    ],
)
def test_a_users_stage_may_list_its_items_in_place(project, cli, items, item):
    from dvc.repo import Repo

    pipeline = read_yaml(Path("dvc.yaml"))
    body = json.loads(json.dumps(pipeline["stages"].pop("probe")["do"]).replace("item", item))
    pipeline["stages"]["mine"] = yaml.safe_load(items) | (
        body if "matrix" in items else {"do": body}
    )
    Path("dvc.yaml").write_text(yaml.safe_dump(pipeline, sort_keys=False))
    cli("stage", "check")
    with Repo() as repository:
        assert set(Project.load().pipeline) == {
            stage.addressing for stage in repository.index.stages
        }


def test_a_lock_for_a_version_aware_remote_is_read(project, cli):
    """DVC writes it so once such a remote is set. It needs a cloud, so the lock is rewritten."""
    lock, folders = read_yaml(Path("dvc.lock")), 0
    for out in (out for entry in lock["stages"].values() for out in entry.get("outs", [])):
        cached = Path(".dvc/cache/files/md5", out["md5"][:2], out["md5"][2:])
        if cached.suffix == ".dir" and cached.exists():
            del out["md5"], out["size"], out["nfiles"]
            cloud = {"cloud": {"team": {"version_id": "1"}}}
            out["files"] = [file | cloud for file in json.loads(cached.read_text())]
            folders += 1
    Path("dvc.lock").write_text(yaml.safe_dump(lock))
    toy.run_here(project, "check", "report")
    assert folders > 5 and wordprobe.verify()


@pytest.mark.parametrize("port", [99999, 0])
def test_a_port_that_cannot_be(cli, port):
    assert "--port" in cli("ui", "--port", port, status=2)


def test_a_missing_library_is_no_outage(project, tmp_path, monkeypatch, cli):
    from mlflow import MlflowClient

    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri := f"sqlite:///{tmp_path}/team.db")
    Path("mlflow.db").rename(tmp_path / "team.db")
    MlflowClient(uri).create_experiment("team stages", "s3://bucket/artifacts")
    toy.edit_params(project, {"tracking.experiment": "team"})
    toy.run_here(project, "report")
    real = builtins.__import__

    def without_boto(name, *arguments, **options):
        if name.startswith("boto"):
            raise ModuleNotFoundError(f"No module named '{name}'", name=name)
        return real(name, *arguments, **options)

    monkeypatch.setattr(builtins, "__import__", without_boto)
    output = cli("stage", "track")
    assert "missing here (boto" in output and "not answering" not in output


@pytest.fixture
def corpus(tmp_path):
    (tmp_path / "corpus").write_text(toy.as_words(toy.sentences(300)))
    return tmp_path / "corpus"


@pytest.mark.slow
def test_the_gap_probe_keeps_to_the_studys_cap(tmp_path, models, capsys):
    (file := tmp_path / "corpus").write_text(toy.as_words(toy.sentences(9000)))
    wordprobe.train_probes(file, out=tmp_path, model=models["bert"], layers=[0], readout="gap")
    trained = json.loads((tmp_path / "gaps.json").read_text())["full"]["characters"]
    assert 0 <= trained - Gaps().characters < 50
    assert f"{trained:,} / " in capsys.readouterr().err


def exhaust_memory():
    torch.empty(2**60, dtype=torch.uint8)


@pytest.mark.parametrize("fitting", [0, 1])
def test_attention_sums_that_run_out_of_memory(corpus, models, monkeypatch, fitting):
    def measure(out):
        return wordprobe.measure_attention(corpus, out, model=models["bert"], max_chars=300)

    def limited(weights, *arguments, **options):
        if len(weights) > fitting:
            exhaust_memory()
        return sums(weights, *arguments, **options)

    expected, sums = measure(corpus.parent / "first"), statistics.window_sums
    monkeypatch.setattr(statistics, "window_sums", limited)
    if fitting:
        found = measure(corpus.parent / "second")
        assert list(found["percent"]) == pytest.approx(list(expected["percent"]), abs=1e-3)
    else:
        with pytest.raises(wordprobe.WordprobeError, match="memory"):
            measure(corpus.parent / "second")


def test_a_cpu_that_runs_out_of_memory(corpus, models, monkeypatch, cli):
    def limited(self, batch, *arguments):
        if len(batch) > 3:
            exhaust_memory()
        return hidden(self, batch, *arguments)

    hidden, texts = PackedBert.hidden, [sentence.text for sentence in toy.sentences(9)]
    expected = wordprobe.encode(texts, model=models["bert"], device="cpu")
    wordprobe.release_model()
    monkeypatch.setattr(PackedBert, "hidden", limited)
    found = wordprobe.encode(texts, model=models["bert"], device="cpu")
    torch.testing.assert_close(list(found), list(expected))
    wordprobe.release_model()
    monkeypatch.setattr("wordprobe.measures.tags.compute.solve", lambda *_: exhaust_memory())
    command = ("probe", corpus, "--model", models["bert"], "--out", corpus.parent / "out")
    assert "ran out of memory" in cli(*command, status=2)
