"""Work that is cut short goes on where it stopped, and ends as an unbroken run does."""

import os
import threading
from pathlib import Path

import numpy as np
import pandas
import pytest
import torch
import toy

import wordprobe
from wordprobe.keys import Curve, Features, PaperRecipe, Probe
from wordprobe.measures.floors.compute import measure_floors
from wordprobe.measures.gaps.compute import GapProber
from wordprobe.measures.gaps.logistic import Regression
from wordprobe.measures.tags import adam
from wordprobe.measures.tags import compute as probes
from wordprobe.models import shards
from wordprobe.models.model import Model
from wordprobe.project import runner
from wordprobe.project.pipeline import Project
from wordprobe.project.runner import run_stage
from wordprobe.scores import ngrams
from wordprobe.scores.linear import FitContext
from wordprobe.scores.vectors import Dump, LiveVectors, write_dump
from wordprobe.storage import StepCache
from wordprobe.tuning.loop import Trainer

SPLITS = {"train": toy.sentences(120), "dev": toy.sentences(30, 1), "test": toy.sentences(30, 2)}


class Watch:
    """Counts the calls of a function, and presses Ctrl-C in place of the call `stop_at`."""

    def __init__(self, monkeypatch, owner, name):
        self.calls, self.stop_at, real = 0, None, getattr(owner, name)

        def watched(*arguments, **options):
            if self.calls == self.stop_at:
                self.stop_at = None
                raise KeyboardInterrupt
            self.calls += 1
            return real(*arguments, **options)

        monkeypatch.setattr(owner, name, watched)

    def broken_and_whole(self, work, folder):
        """Each result of `work`, once it is seen that a break at half way repeats no call."""
        whole, needed = work(folder / "whole"), self.calls
        self.calls, self.stop_at = 0, needed // 2
        with pytest.raises(KeyboardInterrupt):
            work(folder / "broken")
        broken = work(folder / "broken")
        assert self.calls == needed > 3
        return broken, whole


@pytest.fixture
def dump(encoders, tmp_path, monkeypatch):
    monkeypatch.setattr("wordprobe.corpora.records.SHARD_CHARACTERS", 300)
    write_dump(encoders["bert"], SPLITS, Features(), tmp_path / "dump")
    return Dump(tmp_path / "dump")


def probed(vectors, folder, **settings):
    prober = probes.Prober(SPLITS, Probe(**settings), 0)
    fitted, _ = prober.fit(vectors, FitContext(kept=StepCache(folder), checkpoint_seconds=0))
    return prober.result(), {layer: probe.pack().tolist() for layer, probe in fitted.items()}


def test_the_floor_goes_on_from_its_last_step(tmp_path, monkeypatch):
    watch = Watch(monkeypatch, ngrams, "cg")
    broken, whole = watch.broken_and_whole(
        lambda folder: measure_floors(SPLITS, "boundary", StepCache(folder)), tmp_path
    )
    assert broken == whole
    weights = (
        StepCache(tmp_path / name / "100.0").load()["weights"] for name in ("broken", "whole")
    )
    np.testing.assert_array_equal(*weights)


def test_solved_probes_are_kept(dump, tmp_path, monkeypatch):
    settings = {"c_choices": (0.01, 0.1), "selectivity": True}
    watch = Watch(monkeypatch, probes, "solve")
    broken, whole = watch.broken_and_whole(lambda f: probed(dump, f, **settings), tmp_path)
    assert broken == whole


def test_adam_goes_on_within_an_epoch_and_a_finished_one_encodes_nothing(
    encoders, dump, tmp_path, monkeypatch
):
    live = LiveVectors(encoders["bert"], SPLITS, dump.info)
    settings = {"recipe": "paper", "paper": PaperRecipe(learning_rate=0.02)}
    watch = Watch(monkeypatch, adam._Learner, "step")
    broken, whole = watch.broken_and_whole(lambda f: probed(live, f, **settings), tmp_path)
    assert broken == whole and watch.calls == 45
    encoding = Watch(monkeypatch, Model, "vectors")
    assert probed(live, tmp_path / "broken", **settings) == whole and not encoding.calls


def test_gap_probes_are_kept(dump, tmp_path, monkeypatch):
    def measure(folder):
        prober = GapProber(
            SPLITS, dump, toy.each_a_unit(SPLITS), [0.01], FitContext(kept=StepCache(folder))
        )
        return prober.measure(Curve(sizes=(300,), samples=2, ngram_sizes=()))

    watch = Watch(monkeypatch, Regression, "__init__")
    broken, whole = watch.broken_and_whole(measure, tmp_path)
    assert broken == whole


def test_the_one_off_probe_loses_nothing_when_it_is_stopped(models, tmp_path, monkeypatch):
    (tmp_path / "text").write_text(toy.as_words(toy.sentences(200)))

    def probe(out, **options):
        return wordprobe.train_probes(tmp_path / "text", out=out, model=models["bert"], **options)

    encoding, floor = Watch(monkeypatch, Model, "vectors"), Watch(monkeypatch, ngrams, "cg")
    solving = Watch(monkeypatch, probes, "solve")
    whole = probe(tmp_path / "whole")
    needed = encoding.calls, floor.calls, solving.calls
    encoding.calls = floor.calls = solving.calls = 0
    for watch in (floor, solving):
        watch.stop_at = 2
        with pytest.raises(KeyboardInterrupt):
            probe(tmp_path / "broken")
    pandas.testing.assert_frame_equal(probe(tmp_path / "broken"), whole)
    assert (encoding.calls, floor.calls, solving.calls) == needed
    assert [path.name for path in (tmp_path / "broken").glob("*/")] == ["wordprobe-run"]

    solving.stop_at = solving.calls + 2  # and other settings take nothing over
    with pytest.raises(KeyboardInterrupt):
        probe(tmp_path / "stopped")
    other = probe(tmp_path / "stopped", seed=1)
    pandas.testing.assert_frame_equal(other, probe(tmp_path / "other", seed=1))


def stage_in(project, name):
    return lambda: run_stage(Project.load(), Project.load().pipeline[name])


@pytest.mark.parametrize("is_edited", [False, True])
def test_a_dump_outlives_a_break_while_it_is_hashed(project, monkeypatch, is_edited):
    shard, run = (
        Path("data/features/base/toy/train-00000.safetensors"),
        stage_in(project, "features@toy"),
    )
    before, encoding = shard.read_bytes(), Watch(monkeypatch, Model, "vectors")
    Watch(monkeypatch, runner, "hash_with_files").stop_at = 0
    with pytest.raises(KeyboardInterrupt):
        run()
    needed = encoding.calls
    if is_edited:
        (held,) = Path(".wordprobe/work").glob(f"*/outputs/{shard}")
        held.write_bytes(before[:-2] + b"\0\0")
        os.utime(held, ns=(0, 0))
    run()
    assert encoding.calls == needed * (1 + is_edited) > 0
    assert shard.read_bytes() == before and not list(Path(".wordprobe/work").glob("*/"))


@pytest.mark.slow
def test_plan_tells_of_work_that_was_cut_short(project, monkeypatch, capsys):
    run = stage_in(project, "features@toy")
    Watch(monkeypatch, runner, "hash_with_files").stop_at = 0
    with pytest.raises(KeyboardInterrupt):
        run()
    wordprobe.plan()
    assert "cut short" in capsys.readouterr().err
    run()
    wordprobe.plan()
    assert "cut short" not in capsys.readouterr().err


def test_a_finished_seed_is_not_trained_again(project, monkeypatch):
    toy.edit_params(project, {"repeats": 2})
    toy.run_here(project, "check")
    run, steps = stage_in(project, "finetune@pos"), Watch(monkeypatch, Trainer, "update")
    run()
    whole = Path("data/results/finetune/pos.json").read_bytes()
    steps.calls, steps.stop_at = 0, 6
    with pytest.raises(KeyboardInterrupt):
        run()
    run()
    assert steps.calls == 12 and Path("data/results/finetune/pos.json").read_bytes() == whole


def test_shards_are_written_while_the_next_are_computed(encoders, tmp_path, monkeypatch):
    computing, write = threading.Event(), shards._write

    def held_write(tensors, path):
        assert computing.wait(60)
        if path.name == "last":
            raise OSError("the disk is full")
        write(tensors, path)

    def job(_, shard):
        if shard == ["last"]:
            computing.set()
        return {"size": torch.tensor(len(shard))}

    monkeypatch.setattr(shards, "_write", held_write)
    files = {tmp_path / name: [name] for name in ("first", "second", "last")}
    with pytest.raises(OSError, match="full"):
        shards.run_shards(job, encoders["bert"], files, "Shards")
    assert {path.name for path in tmp_path.iterdir()} == {"first", "second"}
