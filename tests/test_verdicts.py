"""Studies that cannot bear a verdict get none, and probing along a fine-tuning."""

import json
import random
import re
import shutil
from contextlib import chdir
from itertools import compress
from pathlib import Path

import numpy as np
import pytest
import torch
import toy
from safetensors.torch import load_file

import wordprobe
from wordprobe.corpora.prepared import load_sentences
from wordprobe.corpora.records import Example
from wordprobe.keys import Training
from wordprobe.measures.tags.view import name_best_layers
from wordprobe.models.checkpoints import Checkpoint
from wordprobe.models.settings import Compute
from wordprobe.project.pipeline import Project
from wordprobe.storage import file_hash, number_as_text
from wordprobe.tuning.finetune import FineTuner
from wordprobe.views import tuning_cells
from wordprobe.views.tuning import TUNING

SHARED = {"path": "toy.txt", "shared": True}
TRAINING = {"steps": 6, "batch_size": 8, "learning_rate": 0.003}
SMALL = {"corpus.toy.characters": {"train": 800, "dev": 300, "test": 900}, "tasks": []}
SMALL["skip"] = ["attention", "new_words"]  # which have tests of their own


@pytest.fixture
def study(tmp_path, models, monkeypatch, undrawn):
    """Run a small study in which every task counts as learned, and return its four verdicts."""
    monkeypatch.setattr("wordprobe.scores.results.TaskResult.learned", True)
    monkeypatch.chdir(toy.make_project(tmp_path, models["bert"], **SMALL))

    def run(changes):
        toy.edit_params(tmp_path, changes)
        toy.run_here(tmp_path)
        page = Path("metrics/report.html").read_text()
        return re.findall('<p class="answer">(.*?)</p>', page)[1:], toy.cells(tmp_path)

    return run


@pytest.mark.parametrize(
    ("best", "probed", "answer"),
    [
        ({"a": [1, 3, 4, 5]}, range(7), "In layers 1, 3 to 5, out of 6."),
        ({"a": [2], "b": [4, 5]}, range(7), "In layer 2 on a; layers 4, 5 on b, out of 6."),
        ({"a": [1, 2, 3], "b": [4, 5, 6]}, range(7), "In layers 1 to 3 on a; layers 4 to 6 on b"),
        ({"a": [1, 2, 3, 4, 5, 6]}, range(7), "No layer stands out."),
        ({"a": [4]}, [0, 2, 4], "No verdict on the whole model: only layers 0, 2, 4 were probed."),
    ],
)
def test_the_best_layers_are_named(best, probed, answer):
    assert name_best_layers(best, list(probed), 6).startswith(answer)


def test_a_verdict_on_tuning_needs_a_sign_and_a_size(study, monkeypatch):
    study({"tasks": ["pos"]})
    found, noise = Project.load().study(), np.random.default_rng(0).normal(size=1001)
    noise[0] = 0
    for shift, spread, verdict in (
        (1.5, 0.2, "F1 rises"),
        (-1.5, 0.2, "F1 falls"),
        (1.5, 1, "shows no clear change"),
        (-0.16, 0.01, "by less than the 0.25 points"),
    ):
        draws = {"all": shift + spread * noise, "top": -2 + 0.1 * noise}
        monkeypatch.setattr(
            tuning_cells, "shift_replicates", lambda _, where, __, draws=draws: draws[where]
        )
        cells = list(TUNING.cells(found))
        (finding,) = TUNING.findings(found, cells)
        assert verdict in finding.answer and f"{shift:+.2f} points" in finding.answer
        assert ("alone, the tag probe's word F1 falls" in finding.detail) == (shift != -1.5)
    assert "only their mean" not in " ".join(finding.caveats)
    monkeypatch.setattr("wordprobe.scores.results.TaskResult.seeds_disagree", True)
    assert "only their mean" in " ".join(next(TUNING.findings(found, cells)).caveats)


@pytest.mark.slow
def test_shifts_are_judged_together_and_ranked_only_at_one_rate(study):
    def numbers(cell):
        return [float(cell[key]) for key in ("value", "low", "high")]

    words = {"kind": "tagging", "data": {"train": SHARED, "labels": "words"}, "training": TRAINING}
    _, cells = study({"tasks": ["pos", "mood"], "task.mood": words})
    for task in ("pos", "mood"):
        (alone, low, high), joint = (numbers(cells[f"{t}/{task}/all"]) for t in ("shift", "joint"))
        assert joint[0] == alone and 1.03 < (joint[2] - joint[1]) / (high - low) < 1.3
    pos, mood = (numbers(cells[f"shift/{task}/all"])[0] for task in ("pos", "mood"))
    between = cells["between/pos/mood"]
    assert numbers(between)[0] == pytest.approx(pos - mood, abs=2e-4)
    assert "not ranked" not in between["note"]
    _, cells = study({"task.mood.training.learning_rate": 0.001})
    assert "not ranked" in cells["between/pos/mood"]["note"]


@pytest.mark.slow
def test_tasks_of_unlike_length_are_ranked_only_after_equal_training(study):
    constant = TRAINING | {"schedule": "constant", "warmup_steps": 2, "probe_steps": [3]}
    longer = constant | {"steps": 12, "probe_steps": [3, 6]}
    words = {"kind": "tagging", "data": {"train": SHARED, "labels": "words"}, "training": longer}
    _, cells = study({"tasks": ["pos", "mood"], "task.mood": words, "task.pos.training": constant})
    pos, mood, later = (
        float(cells[f"along/{where}/all"]["value"]) for where in ("pos/6", "mood/6", "mood/12")
    )
    between = cells["between/pos/mood"]
    assert float(between["value"]) == pytest.approx(pos - mood, abs=2e-4) != pos - later
    assert "after 6 steps" in between["note"] and "not ranked" not in between["note"]
    found = Project.load().study()
    (picture,) = TUNING.pictures(found, list(TUNING.cells(found)))
    assert picture.name == "along" and "steps of tuning" in picture.svg
    assert "cannot be ranked" not in picture.notes

    _, cells = study({"task.mood.training.batch_size": 9})
    assert "not ranked" in cells["between/pos/mood"]["note"]
    found = Project.load().study()
    assert "cannot be ranked" in next(TUNING.pictures(found, list(TUNING.cells(found)))).notes
    toy.edit_params(Path(), {"task.mood.training.batch_size": 8})

    # A rate that decays is lower at step 6 of 6 than at step 6 of 12, and at step 3 they agree.
    _, cells = study({f"task.{task}.training.schedule": "linear" for task in ("pos", "mood")})
    assert "after 3 steps" in cells["between/pos/mood"]["note"]
    _, cells = study({"task.pos.training.probe_steps": []})
    assert "not ranked" in cells["between/pos/mood"]["note"]


@pytest.mark.slow
def test_a_kept_split_is_shown_both_ways_and_bold_is_devs_choice(study):
    lines = Path("other.txt").read_text().splitlines(keepends=True)
    Path("train.txt").write_text("".join(lines[:100]))
    Path("test.txt").write_text("".join(lines[90:]))
    corpus = {"train": "train.txt", "test": "test.txt", "dev": "dev.txt"}
    Path("dev.txt").write_text(toy.as_words(toy.sentences(30, seed=7)))
    _, clean = study({"corpus.toy": corpus})
    _, kept = study({"corpus.toy.keep_seen": True})
    assert kept["overlap/probes/toy"]["value"] == clean["overlap/probes/toy"]["value"] != "0"
    for layer in range(4):
        assert kept[f"unseenprobe/toy/{layer}"]["value"] == clean[f"probe/toy/{layer}"]["value"]
    assert kept["probe/toy/1"]["value"] != clean["probe/toy/1"]["value"]
    table = Path("metrics/tables.md").read_text().partition("Table 3")[2].partition("\n#")[0]
    assert re.findall(r"\| (\d) \| \*\*", table) == [kept["reprobe/base/toy"]["layer"]]


def test_a_few_training_sentences_give_no_verdict_and_no_rank(study, models):
    changes = {"gaps.characters": 150, "further_models": {"twin": {"name": str(models["bert"])}}}
    changes["further_models"]["twin"]["display_name"] = "twin"
    answers, cells = study(changes)
    assert "No verdict: under 500 training characters" in " ".join(answers)
    for model in ("base", "twin"):
        rank = cells[f"leaderboard/toy/{model}/rank"]
        assert not rank["value"] and "under 500 training characters" in rank["note"]


def test_one_layer_says_nothing_of_where_or_of_the_whole_model(study):
    (_, where, _, tuned), cells = study({"features.layers": [3], "tasks": ["pos"]})
    assert where == "No verdict: only layer 3 was probed."
    assert (
        tuned == "No verdict on part-of-speech tagging (pos), because not all layers were probed."
    )
    assert cells["shift/pos/top"]["value"] and not cells["shift/pos/all"]["value"]


@pytest.mark.parametrize(
    ("corpus", "note"),
    [
        ({"train": SHARED, "characters": {"train": 800, "dev": 300, "test": 1}}, "too few"),
        (
            {"train": "other.txt", "test": "./other.txt", "keep_seen": True},
            "in the probe's training set",
        ),
        ({"train": SHARED, "dev": "other.txt", "test": "other.txt"}, "are in dev"),
        ({"train": SHARED, "test": ["other.txt", "./other.txt"]}, "are repeats"),
    ],
)
def test_one_test_sentence_or_a_seen_test_set_gives_no_verdict(study, corpus, note):
    answers, cells = study({"corpus.toy": corpus, "tasks": ["pos"]})
    assert len(answers) == 4
    judged = (
        [*answers[:2], answers[3]] if "dev" in corpus else answers
    )  # steering chooses nothing on dev
    assert all(answer.startswith("No verdict") for answer in judged)
    for cell in ("margin/toy/ngram", "gaps/base/toy/1/bits_beyond_ngrams", "shift/pos/all"):
        assert note in cells[cell]["note"]


@pytest.mark.slow
def test_overlap_with_a_task_is_judged_by_content(study):
    Path("half.txt").write_text(toy.as_tagged(toy.sentences(250)))
    tasks = {
        name: {"kind": "tagging", "data": {"train": train, "dev": "half.txt"}, "training": TRAINING}
        for name, train in (("pos", "./toy.txt"), ("half", "half.txt"))
    }
    changes = {"task": tasks, "tasks": list(tasks), "corpus.toy.characters.test": None}
    (*_, tuned), cells = study(changes)
    assert "tagging (pos), because these test sentences cannot bear one." in tuned
    assert "tuning on part-of-speech tagging (half), " in tuned
    assert (
        not cells["unseen/pos/all"]["value"] and "training set" in cells["shift/half/all"]["note"]
    )

    seen = {sentence.text for sentence in toy.sentences(250)}
    test = load_sentences(Path("data/prepared/probe/toy/test.parquet"))
    flags = json.loads(Path("data/results/overlap/half/toy.json").read_text())["seen"]
    equal = [sentence.text in seen for sentence in test]
    assert all(compress(flags, equal)) and sum(flags) < 1.1 * sum(equal)  # and a few near copies
    kept = [not flag for flag in flags]

    def mean_f1(model):
        (run,) = json.loads(Path("metrics/scores.json").read_text())["probes"][model]["toy"]["runs"]
        assert run["dev_counts"].keys() == run["counts"].keys()
        sums = [[sum(compress(part, kept)) for part in run["counts"][n].values()] for n in "123"]
        return sum(100 * right / total for right, total in sums) / 3

    expected = mean_f1("half") - mean_f1("base")
    assert float(cells["unseen/half/all"]["value"]) == pytest.approx(expected, abs=1e-3)
    shifts = wordprobe.compare(["workspace", "metrics"]).query("measure == 'shift'")
    assert list(shifts["model"]) == ["half"] * 2 and list(shifts["f1"]) == pytest.approx(
        [expected] * 2
    )


@pytest.mark.slow
def test_ids_that_look_like_columns_and_a_tasks_score_along_the_way(study, monkeypatch):
    monkeypatch.setattr("wordprobe.scores.results.TaskResult.was_learned", lambda *_: True)
    small = {"train": SHARED, "characters": {"train": 800, "dev": 300, "test": 100}}
    changes = {"corpus": {"task": small, "f1": small}, "corpora": ["task", "f1"], "tasks": ["pos"]}
    _, cells = study(changes | {"reprobe": ["task"], "task.pos.training.probe_steps": [3]})
    assert "too few" in cells["along/pos/3/all"]["note"] and not cells["along/pos/3/task"]["note"]
    assert toy.page_data(Path())["cells"].keys() == cells.keys()
    assert "word F1" in Path("metrics/tables/gaps_base-f1.tex").read_text()
    assert "tuned on" not in Path("metrics/tables/baseline.tex").read_text()


@pytest.mark.slow
def test_a_control_must_share_its_tasks_sentences_and_budget(study):
    def control(train, **changes):
        data = {"train": train, "labels": "words"}
        return {"kind": "tagging", "data": data, "training": TRAINING | changes}

    _, cells = study({"tasks": ["pos", "segmentation"], "task.segmentation": control(SHARED)})
    beyond = [f"beyond/pos/{column}" for column in ("delta", "all", "top")]
    assert not any("no verdict" in cells[cell]["note"] for cell in beyond)
    pos, alone = (float(cells[f"shift/{task}/all"]["value"]) for task in ("pos", "segmentation"))
    assert float(cells["beyond/pos/all"]["value"]) == pytest.approx(pos - alone, abs=2e-4)
    Path("more.txt").write_text(toy.as_words(toy.sentences(100, seed=5)))
    for unlike in (control(SHARED, steps=3), control("more.txt")):
        _, cells = study({"task.segmentation": unlike})
        for cell in map(cells.get, beyond):
            assert cell["value"] and "no verdict" in cell["note"]
            assert "no detectable" not in cell["note"]


def test_another_training_sample_is_not_called_significant(tmp_path, models, cli):
    for seed, name in enumerate(("test", "a", "b")):
        (tmp_path / f"{name}.txt").write_text(
            toy.as_words(toy.sentences(40 // (seed + 1) ** 2 + 4, seed))
        )
    with chdir(tmp_path):
        for name, train in (("a", "a.txt"), ("b", "b.txt"), ("again", "a.txt")):
            wordprobe.train_probes(train, "test.txt", name, dev="test.txt", model=models["bert"])
        for is_format_1 in (False, True):
            if is_format_1:
                before = file_hash(Path("b/scores.json"))
                toy.replace("b/scores.json", '"train_set"', '"not_kept"')
                toy.replace("b/.wordprobe.json", before, file_hash(Path("b/scores.json")))
            table = wordprobe.compare(["a", "b", "again"]).set_index("study")
            assert table["delta_low"]["b"].isna().all() and table["delta"]["b"].any()
            assert table["delta_low"]["again"].notna().all()
        assert "(other training sample)" in cli("compare", "a", "b")


def tune(folder, kind, train, dev, out, **settings):
    training = Training(**{"batch_size": 16, "learning_rate": 3e-3} | settings)
    tuner = FineTuner(kind, Checkpoint(folder), train, dev, training)
    tuner.fit(0, out, out.with_suffix(".work"), Compute(checkpoint_seconds=0))
    return tuner.result()


@pytest.mark.slow
def test_what_the_model_could_do_before_was_not_learned(models, tmp_path):
    text = [Example(s.text, spans=tuple(s.word_spans())) for s in toy.sentences(500)]
    arguments = ("pretraining", text[100:], text[:100])
    assert tune(models["bert"], *arguments, tmp_path / "able", steps=200).learned
    again = tune(tmp_path / "able", *arguments, tmp_path / "again", steps=2, learning_rate=1e-9)
    assert again.gain.sign > 0 and again.rivals["step_0"].gain.value == 0 and not again.learned


@pytest.mark.slow
def test_beating_only_the_worse_constant_is_not_learning(models, tmp_path):
    """The commonest label in training is the rarer one on dev, where all texts have one answer."""
    by_label = {
        n: [Example(t, label=str(n)) for t, found in toy.reviews(1200) if found == n]
        for n in (0, 1)
    }
    train, dev = by_label[0][:420] + by_label[1][:380], by_label[1][380:480]
    random.Random(0).shuffle(train)
    result = tune(models["bert"], "classification", train, dev, tmp_path / "tuned", steps=150)
    assert result.gain.sign > 0 and result.rivals["best_constant"].score.value == 100
    assert not result.learned


@pytest.mark.parametrize(("by_seed", "disagree"), [([100, 60, 100], True), ([80, 82, 81], False)])
def test_seeds_that_disagree_are_told_and_stay_within_100(models, tmp_path, by_seed, disagree):
    reviews = [Example(text, label=str(label)) for text, label in toy.reviews(108)]
    training = Training(steps=1, batch_size=8, learning_rate=1e-3, probe_steps=[1])
    base = Checkpoint(models["bert"])
    tuner = FineTuner("classification", base, reviews[100:], reviews[:100], training)
    for seed, right in enumerate(by_seed):
        counts = [{"accuracy": [(n < most, 1) for n in range(100)]} for most in (right, 50)]
        tuner.objective.evaluate = lambda *_, counts=counts: counts
        tuner.fit(seed, tmp_path / f"run{seed}", tmp_path)
    result = tuner.result()
    assert result.by_seed == pytest.approx(by_seed) and result.seeds_disagree == disagree
    for score in (result.over_seeds, result.by_step[1]):
        assert score.low < min(by_seed) and max(by_seed) <= score.high <= 100


@pytest.mark.slow
def test_probing_along_a_fine_tuning(study, tmp_path):
    _, plain = study({"tasks": ["pos"], "repeats": 2, "probe.c_choices": [1e-6, 1.0]})
    weights = load_file(
        shutil.copy("models/_wordprobe/pos/run2/model.safetensors", tmp_path / "plain")
    )
    assert not any(cell.startswith("along/") for cell in plain)
    assert (
        plain["c/toy/1"]["value"] == "1" and "2 seeds" in plain["shift/pos/all"]["interval_covers"]
    )

    _, cells = study({"task.pos.training.probe_steps": [2]})
    torch.testing.assert_close(
        load_file("models/_wordprobe/pos/run2/model.safetensors"), weights, atol=0, rtol=0
    )
    assert cells["along/pos/6/all"]["value"] == plain["shift/pos/all"]["value"]
    assert cells["along/pos/6/task"]["value"] == plain["task/pos/f1"]["value"]
    assert cells["along/pos/2/task"]["value"] != cells["along/pos/6/task"]["value"]
    assert not list(Path().glob("data/features/**/step*")) and not list(
        Path(".wordprobe").rglob("*.safetensors")
    )

    # Each seed's checkpoint at that step, probed as any other model.
    tops = []
    for folder in ("models/_wordprobe/pos/step2", "models/_wordprobe/pos/run2/step2"):
        other = shutil.copytree(folder, tmp_path / f"kept{len(tops)}")
        root = toy.make_project(tmp_path / f"study{len(tops)}", other, **SMALL)
        toy.edit_params(root, {"probe.c_choices": [1e-6, 1.0]})
        toy.run_here(root, "snapshot", "corpus", "features", "probe")
        result = json.loads((root / "data/results/probe/base/toy.json").read_text())
        tops.append(result["layers"]["3"]["f1"]["value"])
    expected = sum(tops) / 2 - float(cells["probe/toy/3"]["value"])
    assert float(cells["along/pos/2/top"]["value"]) == pytest.approx(expected, abs=1e-3)


@pytest.mark.slow
def test_a_task_is_judged_as_learned_at_each_step(study):
    # The rate rises so slowly that nothing can be learned in the first step.
    training = TRAINING | {"steps": 120, "warmup_steps": 100, "probe_steps": [1, 110]}
    _, cells = study({"tasks": ["pos"], "task.pos.training": training | {"learning_rate": 0.01}})
    for column in ("all", "task"):
        assert "task not learned" in cells[f"along/pos/1/{column}"]["note"]
        assert "task not learned" not in cells[f"along/pos/110/{column}"]["note"]


def test_a_step_past_the_end_is_refused(study, cli):
    toy.edit_params(Path(), {"task.pos.training.probe_steps": [7]})
    assert "goes past the last step, 6" in cli("check", status=2)


def test_a_stored_number_rounds_as_the_number_itself_does():
    for value in (
        -0.31496,
        -0.31504,
        0.049996,
        92.24998,
        2e-6,
        *np.random.default_rng(0).normal(size=3000),
    ):
        for digits in (1, 2, 3):
            assert f"{float(number_as_text(value)):.{digits}f}" == f"{value:.{digits}f}"


def test_an_answer_names_the_corpora_whose_numbers_it_leaves_out(models, tmp_path):
    corpora = {f"text{seed}": [s.words for s in toy.sentences(300, seed)] for seed in range(4)}
    quick = {"gaps": {"c_choices": [0.01], "curve": {"sizes": [], "ngram_sizes": []}}}
    wordprobe.run(["gaps"], models["bert"], corpora, tmp_path / "run", settings=quick)
    wordprobe.draw(tmp_path / "run", tmp_path / "drawn")
    answers = (tmp_path / "drawn/results.md").read_text()
    assert "On text2:" in answers and "The tables have the numbers for text3." in answers
