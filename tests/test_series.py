"""Trainings as Trainer leaves them, through the command and through a project."""

import csv
import shutil
from contextlib import chdir
from pathlib import Path

import frozen
import numpy as np
import pandas
import pytest
import toy
from safetensors.torch import load_file, save_file

import wordprobe
from wordprobe import WordprobeError
from wordprobe.report.quoting import as_plain
from wordprobe.runs.provenance import Lineage

SIZE = 1500
STEPS = (30, 60)


def train(folder, start, with_tokenizer):
    """Train a tiny model on the toy language. Trainer keeps the steps in `STEPS`."""
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(start)
    is_masked = tokenizer.mask_token is not None
    kind = transformers.AutoModelForMaskedLM if is_masked else transformers.AutoModelForCausalLM
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    collate = transformers.DataCollatorForLanguageModeling(tokenizer, mlm=is_masked)
    settings = {"max_steps": STEPS[-1], "save_steps": STEPS[0], "learning_rate": 3e-3}
    transformers.Trainer(
        kind.from_pretrained(start),
        transformers.TrainingArguments(folder, **settings, report_to=[], use_cpu=True),
        data_collator=collate if with_tokenizer else lambda batch: collate(batch),
        train_dataset=[tokenizer(sentence.text) for sentence in toy.sentences(300, seed=7)],
    ).train()
    if not with_tokenizer:
        tokenizer.save_pretrained(folder)


@pytest.fixture(scope="module")
def trainings(tmp_path_factory, models):
    trainings = tmp_path_factory.mktemp("series")
    train(trainings / "runs/char", models["bert"], with_tokenizer=False)
    train(trainings / "runs/bpe", models["gpt2"], with_tokenizer=True)
    (trainings / "news.txt").write_text(toy.as_words(frozen.noisy(700)))
    (trainings / "小说.txt").write_text(toy.as_words(frozen.noisy(700, seed=1)))
    return trainings


def run_command(trainings, out, **options):
    series = {"Char LM": trainings / "runs/char", "bpe": trainings / "runs/bpe"}
    corpora = [trainings / "news.txt", trainings / "小说.txt"]
    return wordprobe.inspect_series(series, corpora, out, max_chars=SIZE, **options)


@pytest.fixture(scope="module")
def command(trainings, models):
    return run_command(trainings, trainings / "out", also=[models["xlmr"]]), trainings / "out"


def make_project(root, trainings, corpora=("news", "own2")):
    files = {"news": trainings / "news.txt", "own2": trainings / "小说.txt"}
    sizes = dict.fromkeys(("train", "dev", "test"), SIZE)
    wordprobe.init_project(root, preset="inspect")
    shutil.copytree(trainings / "runs", root / "runs")
    changes = {
        "model.name": None,
        "further_models": {"char_lm": {"name": "runs/char"}, "bpe": {"name": "runs/bpe"}},
        "corpora": list(corpora),
        "corpus": {name: {"train": str(files[name]), "characters": sizes} for name in corpora},
        "skip": ["attention", "knockout", "tokens", "probe", "steering"],
        "gaps.curve": {"sizes": [], "ngram_sizes": []},
    }
    toy.edit_params(root, changes)
    return root


def test_the_command_and_a_project_give_the_same_cells_and_one_figure(command, trainings, tmp_path):
    _, out = command
    toy.run_here(root := make_project(tmp_path / "study", trainings))
    ours, theirs = (
        wordprobe.read_cells(run).query("table in ('series', 'seriespairs', 'onset')")
        for run in (out, root)
    )
    assert {"series/char_lm/own2/30/floor_bits", "onset/bpe/news"} <= set(ours.index)
    pandas.testing.assert_frame_equal(*(c[["value", "low", "high"]] for c in (ours, theirs)))
    for run in (out, root):
        (name,) = (name for name in wordprobe.figures(run) if "series" in name)
        assert "bpe, no hidden states" in wordprobe.figures(run)[name]
    assert wordprobe.verify(study=root)
    assert not (root / "models/_wordprobe/bpe").is_dir()
    with chdir(tmp_path):
        moved = Path(shutil.move(root, "moved"))
        probe = moved / "models/probes/char_lm/step-30/news.gaps"
        assert next(wordprobe.segment(["我看书"], probe)).replace(" ", "") == "我看书"


def test_a_step_is_what_its_checkpoint_gives_alone(command, trainings):
    table, out = command
    checkpoint = trainings / "runs/char/checkpoint-30"
    assert not (checkpoint / "tokenizer.json").exists()
    alone = wordprobe.run(["gaps"], checkpoint, trainings / "news.txt", max_chars=SIZE).cells
    (row,) = table.query("series == 'Char LM' and step == 30 and corpus == 'news'").itertuples()
    expected = alone.loc["gapbest/base/own/bits_beyond_ngrams", ["value", "low", "high"]]
    assert [row.bits_beyond_ngrams, row.low, row.high] == pytest.approx(list(expected), abs=1e-4)
    assert row.floor_bits - row.bits_with_ngrams == pytest.approx(row.bits_beyond_ngrams)
    header, *rows = csv.reader((out / "series.csv").read_text().splitlines())
    assert header[:6] == ["series", "step", "corpus", "bits_beyond_ngrams", "low", "high"]
    assert len(rows) == 8 and {row[2] for row in rows} == {"news", "小说"}
    figure = (out / "series.svg").read_text()
    assert all(label in figure for label in ("Char LM", "小说", "xlmr, finished"))


def test_differences_at_equal_steps_are_paired(command):
    run = wordprobe.Run.open(command[1])
    first, second = (run.result("gaps", f"{name}@30", "news") for name in ("char_lm", "bpe"))
    ours, theirs = (np.array(r.full.layers[r.best_layer].with_ngrams.bits) for r in (first, second))
    gaps = np.array(first.gaps)
    draws = np.random.default_rng(0).integers(len(gaps), size=(4000, len(gaps)))
    low, high = np.percentile((ours - theirs)[draws].sum(1) / gaps[draws].sum(1), [2.5, 97.5])
    pair = run.cells.query("row == 'char_lm/bpe/news/30'").set_index("column")
    found = pair.loc["bits_with_ngrams"]
    assert high - low > 0.01
    assert found["value"] == pytest.approx((ours - theirs).sum() / gaps.sum(), abs=1e-4)
    assert found["low"] <= low + (high - low) / 10 and found["high"] >= high - (high - low) / 10
    parts = pair["value"]["floor_bits"] - pair["value"]["bits_beyond_ngrams"]
    assert found["value"] == pytest.approx(parts, abs=2e-4)


def test_a_cell_leads_to_its_own_checkpoint_alone(command, tmp_path):
    _, out = command
    cell = "series/bpe/news/60/bits_beyond_ngrams"
    trace = wordprobe.trace_cell(cell, study=out)
    assert trace["model"].endswith("/checkpoint-60") and "checkpoint-30" not in str(trace)
    assert wordprobe.verify(cell, recompute=True, study=out)
    record = wordprobe.publish(tmp_path / "record", study=out, slim=True)
    wordprobe.draw(record, tmp_path / "drawn")
    assert "Char LM" in (tmp_path / "drawn/series.svg").read_text()
    words = wordprobe.word_errors(out, of="bpe@30", corpus="小说")
    result = wordprobe.Run.open(out).result("gaps", "bpe@30", "own2")
    counts = result.full.layers[result.best_layer].alone.counts
    assert 2 * words["found"].sum() == sum(counts.twice_correct)


@pytest.mark.parametrize(
    ("passing", "step", "said"),
    [
        ({30, 60}, 30, "already at its first checkpoint, step 30"),
        ({60}, 60, "at its last checkpoint, step 60"),
        ({30}, None, "It first passed at step 30, but did not keep that"),
        (set(), None, "not shown by its last step, 60"),
    ],
)
def test_the_answer_is_the_step_from_which_a_yes_is_kept(command, monkeypatch, passing, step, said):
    from wordprobe.views import series

    run = wordprobe.Run.open(command[1])
    yes = [run.result("gaps", f"bpe@{step}", "news") for step in passing]
    monkeypatch.setattr(series, "vectors_add", yes.__contains__)
    study = run.plan().study()
    cells = list(series.make_cells(study))
    assert next(c for c in cells if c.id == "onset/bpe/news").estimate.value == step
    (finding,) = series.make_findings(study, cells)
    assert said in as_plain(finding.answer).partition("bpe on news")[2].partition("Char LM")[0]


def test_a_folder_that_holds_a_model_too_gives_both(trainings, tmp_path, models):
    runs = Path(shutil.copytree(trainings / "runs/bpe", tmp_path / "bpe"))
    shutil.copytree(runs / "checkpoint-60", runs, dirs_exist_ok=True)
    options = {"corpora": trainings / "news.txt", "max_chars": SIZE}
    asked = wordprobe.run(["tokens"], [models["bert"], runs], **options).cells
    assert set(asked["model"].dropna()) == {"base", "bpe"}
    root = make_project(tmp_path / "study", trainings, ["news"])
    toy.edit_params(root, {"further_models": {"bpe": {"name": str(runs)}}})
    toy.run_here(root)
    values = wordprobe.read_cells(root)["value"]
    assert values["gapbest/bpe/news/f1"] == values["series/bpe/news/60/f1"]


def test_a_bad_checkpoint_costs_none_of_the_others(trainings, tmp_path, monkeypatch):
    runs = Path(shutil.copytree(trainings / "runs/bpe", tmp_path / "bpe"))
    weights = load_file(file := runs / "checkpoint-60/model.safetensors")
    save_file({name: tensor * float("nan") for name, tensor in weights.items()}, file)
    given = {"bpe": runs}, trainings / "news.txt", tmp_path / "out"
    with pytest.raises(WordprobeError, match=r"checkpoint-60.* not finite"):
        wordprobe.inspect_series(*given, max_chars=600)
    file.unlink()  # as if Trainer were still writing it
    monkeypatch.delattr("wordprobe.measures.gaps.fitting.GapFitter.layer")
    assert list(wordprobe.inspect_series(*given, max_chars=600)["step"]) == [30]


def test_mistakes_name_their_cause(trainings, tmp_path, cli):
    corpus = ["--corpus", trainings / "news.txt", "--out", tmp_path / "out"]
    one = f"a={trainings}/runs/bpe/checkpoint-30"
    assert "Give the `output_dir`" in cli("series", one, *corpus, status=2)
    assert "Two series are called 'a'" in cli("series", one, one, *corpus, status=2)
    said = cli(
        "inspect", trainings / "runs/bpe", trainings / "news.txt", "--out", tmp_path / "o", status=2
    )
    assert "`wordprobe series` takes all its checkpoints" in said
    root = make_project(tmp_path / "study", trainings)
    toy.edit_params(root, {"further_models.bpe.tuned_from_base": True})
    with pytest.raises(WordprobeError, match="needs a base model"):
        toy.run_here(root, "check")


@pytest.mark.slow
def test_a_new_checkpoint_is_all_that_the_next_run_computes(trainings, tmp_path):
    root = make_project(tmp_path / "study", trainings, ["news"])
    (root / "runs/bpe/checkpoint-60").rename(tmp_path / "later")
    with (root / ".gitignore").open("a") as file:
        file.write("/runs\n")
    toy.shell(root, "dvc", "repro")
    before = Lineage.load(root / "metrics/lineage.json").stages
    (tmp_path / "later").rename(root / "runs/bpe/checkpoint-60")
    (root / "runs/bpe/checkpoint-30/optimizer.pt").unlink()
    assert "stale" in toy.shell(root, "wordprobe", "verify", status=1)
    assert toy.computed(toy.shell(root, "dvc", "repro")) == {"further_measures@bpe"}
    after = Lineage.load(root / "metrics/lineage.json").stages
    new = {
        name for name in after if name not in before or before[name].started != after[name].started
    }
    assert new and all("bpe@60" in name for name in new)
    toy.commit(root)
    toy.shell(tmp_path, "git", "clone", root, "clone")
    assert not (tmp_path / "clone/runs").exists()
    toy.shell(tmp_path / "clone", "wordprobe", "verify")


@pytest.mark.slow
def test_a_checkpoint_that_is_saved_during_a_run_waits_for_the_next(trainings, tmp_path):
    root = make_project(tmp_path / "study", trainings, ["news"])
    toy.edit_params(root, {"further_models": {"bpe": {"name": "runs/bpe"}}})
    toy.shell(root, "dvc", "repro", "further_snapshot@bpe", "prepare_corpus")
    (root / "runs/bpe/checkpoint-90").mkdir()
    toy.shell(root, "dvc", "repro", "--single-item", "further_measures@bpe", "report")
    assert "series/bpe/news/60/f1" in toy.cells(root)
