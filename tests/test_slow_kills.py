"""Stages killed midway, and a cluster that loses a worker."""

import secrets
import signal
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import torch
import toy
from safetensors.torch import load_file
from servers import background, wait_for

from wordprobe.keys import Attention, Features
from wordprobe.measures.attention.compute import attention_statistics
from wordprobe.measures.erasure import Erasure
from wordprobe.measures.erasure import compute as erasure
from wordprobe.measures.induce.compute import gap_values
from wordprobe.measures.knockout import Knockout
from wordprobe.measures.knockout import compute as knockout
from wordprobe.models import shards
from wordprobe.models.model import Model
from wordprobe.models.settings import Compute
from wordprobe.project.pipeline import Project
from wordprobe.project.runner import run_stage
from wordprobe.scores.vectors import write_dump
from wordprobe.storage import Stored

pytestmark = pytest.mark.slow

# Die without any cleaning up, just as the Nth finished file is about to get its name.
KILLED_STAGE = """
import os, signal, sys
from wordprobe.cli.main import main

left = int(sys.argv.pop(1))
def watch(event, arguments):
    global left
    if event == "os.rename" and ".partial" in str(arguments[0]) and not (left := left - 1):
        os.kill(os.getpid(), signal.SIGKILL)
sys.addaudithook(watch)
main()
"""
KILL_AT = {"features": 2, "finetune": 4, "corpus": 2, "task": 2, "probe": 2, "measures": 6}
RESUMED = ("features", "finetune", "probe", "measures", "loss")


def test_every_kind_of_stage_survives_a_kill(tmp_path, models, monkeypatch):
    settings = {"attention.characters": None, "corpus.toy.characters": {}, "tasks": ["pos"]}
    settings |= {"compute.checkpoint_seconds": 0, "controls": ["ablate_best"]}
    settings |= {"erasure": {"toy": {"layers": [2]}}, "induce": {"toy": {"characters": 300}}}
    settings |= {"further_models": {"xlmr": {"name": str(models["xlmr"])}}}
    whole, broken = (toy.make_project(tmp_path / n, models["bert"], **settings) for n in "ab")
    for root in (whole, broken):
        (root / "toy.txt").write_text(toy.as_tagged(toy.sentences(1500)))
    toy.run_here(whole)
    monkeypatch.chdir(broken)
    killed = {"check", "starts", "track"}
    for stage in Project.load().pipeline.values():
        if stage.kind not in killed:
            killed.add(stage.kind)
            words = (
                KILL_AT.get(stage.kind, 1 + (stage.kind in RESUMED)),
                "stage",
                stage.kind,
                *stage.command.split()[3:],
            )
            toy.shell(broken, sys.executable, "-c", KILLED_STAGE, *words, status=-signal.SIGKILL)
            last = [job.origin.provenance for job in Project.load().jobs_of(stage)][-1:]
            assert not any(map(Path.exists, last or [Path("metrics/cells.csv")]))
            kept = {
                path: path.stat().st_mtime_ns for path in Path(".wordprobe").rglob("*.safetensors")
            }
            assert bool(kept) == (stage.kind in RESUMED)
        if stage.kind != "track":
            run_stage(Project.load(), stage)
        if stage.name == "features@toy":  # the finished shard was linked, not made again
            assert (
                Path("data/features/base/toy/train-00000.safetensors").stat().st_mtime_ns
                in kept.values()
            )
    assert killed == {stage.kind for stage in Project.load().pipeline.values()} >= set(RESUMED)
    assert toy.cells(broken) == toy.cells(whole)


def test_a_stage_of_measures_goes_on_from_the_job_that_was_cut_short(project, monkeypatch, undrawn):
    """Each job is stopped once, as it saves its result."""
    toy.edit_params(project, {"seed": 1, "tasks": []})
    Path("dvc.lock").unlink()
    toy.run_here(project, "check", "corpus", "features", "probe")
    stopped, finished, save = [], [], Stored.save

    def stopping(result, path, **options):
        if "data/results/measures" in str(path):
            if path.stem not in stopped:
                stopped.append(path.stem)
                raise KeyboardInterrupt
            finished.append(path.stem)
        save(result, path, **options)

    monkeypatch.setattr(Stored, "save", stopping)
    jobs = ["tokens", "gaps", "floors", "attention", "steering", "new_words", "knockout"]
    for _ in range(len(jobs) + 1):
        with suppress(KeyboardInterrupt):
            toy.run_here(project, "measures")
    assert finished == stopped == jobs
    toy.run_here(project, "report")


# Python runs this first in every process. It kills the one named, when that opens a finished shard.
KILLED_HASHING = """
import os, signal, sys

def watch(event, arguments):
    if event == "open" and "data/features/base/toy/train-" in str(arguments[0]):
        if os.path.basename(sys.argv[0]) == os.environ["VICTIM"]:
            os.kill(os.getpid(), signal.SIGKILL)
sys.addaudithook(watch)
"""


def test_a_finished_dump_outlives_kills_while_it_is_hashed(tmp_path, models):
    root = toy.make_project(tmp_path / "study", models["bert"])
    (tmp_path / "sitecustomize.py").write_text(KILLED_HASHING)
    shard, written = root / "data/features/base/toy/train-00000.safetensors", set()
    for victim, status in (("wordprobe", 255), ("dvc", -signal.SIGKILL)):
        env = {"PYTHONPATH": str(tmp_path), "VICTIM": victim}
        toy.shell(root, "dvc", "repro", "features@toy", status=status, env=env)
        assert (root / "data/provenance/features/base/toy.json").exists() == (victim == "dvc")
        written.add(shard.stat().st_mtime_ns)
    assert "outputs were kept" in toy.shell(root, "dvc", "repro", "features@toy")
    assert written == {shard.stat().st_mtime_ns}

    # Once DVC has recorded it, it is no longer held, so a forced run computes.
    forced = toy.shell(root, "dvc", "repro", "--force", "--single-item", "features@toy")
    assert "outputs were kept" not in forced
    toy.shell(root, "dvc", "repro", "check")
    assert not list(root.glob(".wordprobe/work/*/"))


CLUSTER = """
import os, sys, time
from pathlib import Path
import ray._private.node
from ray.cluster_utils import Cluster

# Ray's API server asks the clouds' metadata addresses where it is, and tests stay on loopback.
ray._private.node.Node.start_api_server = lambda *_, **__: None
options = {"num_cpus": 1, "object_store_memory": 10**8, "node_ip_address": "127.0.0.1"}
cluster = Cluster()
cluster.add_node(include_dashboard=False, **options)
worker = cluster.add_node(**options)
Path("address.partial").write_text(cluster.address)
Path("address.partial").rename("address")
while not Path("doomed").exists():
    time.sleep(0.02)
cluster.remove_node(worker, allow_graceful=False)
Path("lost").touch()
while not Path("done").exists():
    time.sleep(0.1)
cluster.shutdown()
"""


def measures_of_use(encoder, corpus, work):
    splits = {"train": corpus[:30], "dev": corpus[30:50], "test": corpus[50:60]}
    cut = toy.measured(knockout.compute, Knockout(windows=1), encoder, work / "knockout", **splits)
    erased = toy.measured(erasure.compute, Erasure(layers=[2]), encoder, work / "erasure", **splits)
    distances = gap_values(encoder, "masking", corpus[:2], work / "induce")
    return [cut.windows[0].within.value, erased.layers[2].tags.value, np.nansum(distances)]


def test_a_cluster_that_loses_a_worker_gives_the_same_results(encoders, tmp_path, monkeypatch):
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # loopback, on any system
    monkeypatch.setenv("RAY_AUTH_MODE", "token")
    monkeypatch.setenv("RAY_AUTH_TOKEN", secrets.token_hex(32))
    monkeypatch.setattr("wordprobe.corpora.records.SHARD_CHARACTERS", 200)
    local, corpus = encoders["bert"], toy.sentences(300)
    shards_for = {tmp_path / f"{n}.safetensors": corpus[n : n + 1] for n in range(8)}

    def job(encoder, shard):
        """Holds the first node until the second has a shard, and the second until it is lost."""
        import time

        import ray

        if "node:__internal_head__" in next(
            node["Resources"]
            for node in ray.nodes()
            if node["NodeID"] == ray.get_runtime_context().get_node_id()
        ):
            while not (tmp_path / "lost").exists():
                time.sleep(0.05)
        else:
            (tmp_path / "doomed").touch()
            time.sleep(600)
        return {"vectors": encoder.vectors([shard[0].text], [3], torch.float32)}

    with background([sys.executable, "-c", CLUSTER], tmp_path) as process:
        try:
            wait_for((tmp_path / "address").exists)
            remote = Model(
                local.checkpoint, Compute(ray_address=(tmp_path / "address").read_text())
            )
            shards.run_shards(job, remote, shards_for, "Shards")
            results, uses = [], []
            for name, encoder in (("local", local), ("remote", remote)):
                write_dump(encoder, {"test": corpus}, Features(dtype="float32"), tmp_path / name)
                results.append(
                    attention_statistics(encoder, corpus, Attention(), 0, tmp_path / name)
                )
                uses.append(measures_of_use(encoder, corpus, tmp_path / f"{name}_uses"))
        finally:
            for name in ("doomed", "done"):
                (tmp_path / name).touch()
            process.wait(120)
    for path, (sentence,) in shards_for.items():
        torch.testing.assert_close(
            load_file(path)["vectors"], local.vectors([sentence.text], [3], torch.float32)
        )
    for path in (tmp_path / "local").glob("*.safetensors"):
        torch.testing.assert_close(
            load_file(tmp_path / "remote" / path.name), load_file(path), atol=1e-4, rtol=1e-4
        )
    assert uses[1] == pytest.approx(uses[0], abs=1e-4)
    assert results[1].at("first_last", (2, 2)).low == pytest.approx(
        results[0].at("first_last", (2, 2)).low, abs=1e-3
    )
