"""A user's measure."""

import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import toy
import transformers
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from test_tracking import runs

import wordprobe
from wordprobe.corpora.prepared import Corpus

SENTENCES = toy.sentences(3)
COUNTING = """
import wordprobe
def compute(model, corpus, seed, lexicon=None):
    {line}
    scores = wordprobe.Scores.on(corpus.test, "Known words")
    found = [sum(word in known for word in sentence.words) for sentence in corpus.test]
    scores.add("words", "known", found, [len(sentence.words) for sentence in corpus.test])
    return scores
"""


def stock_accuracy(root, layer):
    """With stock transformers, a sentence at a time."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(root / "models/_wordprobe/base")
    network, corpus = (
        transformers.AutoModel.from_pretrained(root / "models/_wordprobe/base"),
        Corpus.load(root, "toy"),
    )

    def vectors(sentences):
        for sentence in sentences:
            output = network(
                **tokenizer(sentence.text, return_tensors="pt"), output_hidden_states=True
            )
            yield from (
                output.hidden_states[layer][0, word.end].tolist() for word in sentence.word_spans()
            )

    gold = {sentence.text: sentence.tags for sentence in toy.sentences(500)}
    train, test = (
        [tag for s in split for tag in gold[s.text]] for split in (corpus.train, corpus.test)
    )
    scaler = StandardScaler()
    probe = LogisticRegression(C=0.01).fit(scaler.fit_transform(list(vectors(corpus.train))), train)
    return 100 * probe.score(scaler.transform(list(vectors(corpus.test))), test)


@pytest.mark.slow
def test_the_documented_measure_goes_from_a_file_to_a_record(project, tmp_path, cli):
    (code,), (keys,) = (toy.blocks("own-measure.md", language) for language in ("python", "yaml"))
    assert len(code.splitlines()) < 50
    Path("pos_probe.py").write_text(code)
    toy.replace("params.yaml", "\nmeasures: {}\n", f"\n{keys}")
    stage, job, cell = "measures@toy", "pos_probe@toy", "pos_probe/base/toy/2/accuracy"
    assert list(wordprobe.plan()["stage"]) == [stage]
    assert toy.computed(toy.shell(project, "dvc", "repro")) == {stage}
    row = toy.cells(project)[cell]
    assert float(row["value"]) == pytest.approx(stock_accuracy(project, 2), abs=0.3)
    assert float(row["low"]) < float(row["value"]) < float(row["high"])
    assert "Parts of speech" in Path("metrics/tables/pos_probe_base-toy.tex").read_text()
    assert "pos_probe.py" in wordprobe.trace_cell(cell)["stages"][job]["sources"]
    (tracked,) = [run for run in runs(project)[1] if run.info.run_name == job]
    assert tracked.data.metrics["pos_probe/accuracy/layer_02"] == float(row["value"])
    assert wordprobe.verify()

    ran = tmp_path / "ran"
    toy.replace("pos_probe.py", "c=0.01):", f"c=0.001):\n    open({str(ran)!r}, 'w').close()")
    assert wordprobe.verify().stale == [f"{job}: the input pos_probe.py has changed"]
    assert toy.computed(toy.shell(project, "dvc", "repro")) == {stage}
    assert toy.cells(project)[cell]["value"] != row["value"]
    ran.unlink()
    record = wordprobe.publish(tmp_path / "record")
    assert wordprobe.verify(study=record) and cell in wordprobe.read_cells(record).index
    cli("compare", ".", record), cli("lineage", cell, "--study", record)
    assert (record / "pos_probe.py").exists() and not ran.exists()


@pytest.fixture
def measure(models, tmp_path, monkeypatch):
    """Run a measure in a project, and give its cell."""
    root = toy.make_project(
        tmp_path / "study", "tiny", tasks=[], skip=["gaps", "knockout", "floors", "attention"]
    )
    (root / "tiny").symlink_to(models["bert"])
    monkeypatch.chdir(root)
    Path("mine").mkdir()

    def run(line, **settings):
        Path("mine/known.py").write_text(COUNTING.format(line=line))
        toy.edit_params(root, {"measures": {"known": {"code": "mine/known.py"} | settings}})
        toy.run_here(root)
        return toy.cells(root)["known/base/toy/words/known"]

    return run


@pytest.mark.slow
def test_its_modules_and_files_are_its_inputs_and_a_record_runs_none_unasked(
    measure, tmp_path, cli
):
    Path("words.txt").write_text("猫")
    ran = tmp_path / "ran"
    Path("mine/helper.py").write_text(f"open({str(ran)!r}, 'w').close()\nMORE = ['书']")
    row = measure(
        "import helper; known = open(lexicon).read().split() + helper.MORE", lexicon="words.txt"
    )
    words = [word for sentence in Corpus.load(Path(), "toy").test for word in sentence.words]
    assert float(row["value"]) == pytest.approx(
        100 * (words.count("猫") + words.count("书")) / len(words), abs=1e-4
    )
    ran.unlink()
    record = wordprobe.publish(tmp_path / "record")
    assert (record / "mine/helper.py").exists() and not (record / "words.txt").exists()
    for name in ("toy.txt", "words.txt", "tiny"):
        (record / name).symlink_to(Path(name).resolve())
    remake = ("verify", row["cell"], "--recompute", "--study", record)
    assert "would run mine/known.py" in cli(*remake, status=2)
    cli("verify", "--study", record), cli("compare", ".", record), wordprobe.read_cells(record)
    assert not ran.exists()
    assert "Recomputed as" in cli(*remake, "--trust-remote-code") and ran.exists()
    for name in ("words.txt", "mine/helper.py"):
        Path(name).write_text(Path(name).read_text() + "\n")
        assert any(f"the input {name} has changed" in cause for cause in wordprobe.verify().stale)


@pytest.mark.slow
def test_a_folder_that_it_is_given_is_watched_and_any_other_is_refused(measure, tmp_path):
    Path("lexicon").mkdir(), Path("lexicon/猫").touch(), (tmp_path / "outside").write_text("家")
    Path("link").symlink_to(tmp_path / "outside")
    assert float(measure("import os; known = os.listdir(lexicon)", lexicon="lexicon")["value"]) > 0
    Path("lexicon/书").touch()
    assert any("the input lexicon/书 has changed" in cause for cause in wordprobe.verify().stale)
    for name, line in {
        "toy.txt": "open('toy.txt').read()",
        "link": "open('link').read()",
        "gone": "glob.glob('gone/*')",
    }.items():
        with pytest.raises(wordprobe.WordprobeError, match=f"read {name}, and a change"):
            measure(f"import glob; known = {line}")
    (cached := tmp_path / "__pycache__/library.cpython-311-pytest-9.2.0.pyc").parent.mkdir()
    cached.write_text("猫")
    assert float(measure(f"known = open({str(cached)!r}).read()")["value"]) > 0


def test_a_notebooks_module_of_the_same_name_is_not_taken(models, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "helper", theirs := SimpleNamespace(KNOWN=[]))
    (tmp_path / "text").write_text(toy.as_words(toy.sentences(60)))
    (tmp_path / "known.py").write_text(COUNTING.format(line="from helper import KNOWN as known"))
    shares = []
    for words in (["。"], ["。", "我", "你"]):
        (tmp_path / "helper.py").write_text(f"KNOWN = {words}")
        cells = wordprobe.run_measure(
            tmp_path / "known.py", tmp_path / "text", tmp_path / "out", model=models["bert"]
        )
        shares.append(cells["value"].item())
    assert 0 < shares[0] < shares[1] and sys.modules["helper"] is theirs


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((1, "a", [1, 1], [1, 1]), "for each of the 3 sentences"),
        ((1, "a", [2, 1, 1], [1, 1, 1]), "between 0 and its count"),
        ((1, "a", [1, float("nan"), 1], [1, 1, 1], "ratio"), "finite"),
        ((1, "a", [1, 1, 1], [0, 1, 1], "ratio"), "a sum of nothing"),
        ((1, "a", [1, 1, 1], [1, 1, 1], "nats"), "has the unit 'nats'"),
        ((1, "=a/b", [1, 1, 1], [1, 1, 1]), "cannot name a score"),
        ((0, "a", [1, 1, 1], [1, 1, 1]), "added twice"),
    ],
)
def test_a_score_that_would_be_wrong_is_refused(arguments, message):
    scores = wordprobe.Scores.on(SENTENCES, "Title")
    scores.add(np.int64(0), "a", [True, False, True], [1, 1, 1])
    with pytest.raises(wordprobe.WordprobeError, match=message):
        scores.add(*arguments)


def test_values_and_intervals_are_those_of_a_plain_bootstrap():
    random, scores = np.random.default_rng(0), wordprobe.Scores.on(toy.sentences(200), "Title")
    counts = random.integers(1, 20, 200)
    first = random.binomial(counts, 0.6)
    second = (first - random.binomial(1, 0.3, 200)).clip(0)
    scores.add(1, "first", first, counts), scores.add(1, "second", second, counts)
    scores.contrast(1, "gain", (1, "first"), (1, "second"))
    draws = random.integers(200, size=(4000, 200))
    for column, sums in {"first": first, "gain": first - second}.items():
        low, high = np.percentile(100 * sums[draws].sum(1) / counts[draws].sum(1), [2.5, 97.5])
        found = scores.estimate(1, column)
        assert found.value == pytest.approx(100 * sums.sum() / counts.sum())
        assert [found.low, found.high] == pytest.approx([low, high], abs=(high - low) / 10)


@pytest.mark.parametrize("how", ["search path", "inserted", "file"])
def test_what_it_takes_from_outside_the_project_is_watched(
    measure, tmp_path, monkeypatch, how, undrawn
):
    (library := tmp_path / "library").mkdir()
    file, stamp = library / "outer.py", Path("data/stamps/stages/base/toy.json")
    folder = repr(str(library))
    line = {
        "search path": "import sklearn; from outer import KNOWN as known",
        "inserted": f"import sys; sys.path += [{folder}]; known = __import__('outer').KNOWN",
        "file": f"known = open({str(file)!r}).read()",
    }[how]
    if how == "search path":
        monkeypatch.syspath_prepend(library)
    file.write_text("KNOWN = ['猫']")
    first, watched = measure(line), stamp.read_text()
    toy.run_here(Path(), "check")
    assert wordprobe.verify() and stamp.read_text() == watched  # so DVC skips the stage
    assert str(tmp_path) not in Path("metrics/lineage.json").read_text()

    file.write_text("KNOWN = ['猫', '书']")
    (cause,) = wordprobe.verify().stale
    assert cause.endswith("outer.py has changed")
    toy.run_here(Path(), "check")
    assert stamp.read_text() != watched  # so DVC runs it
    with pytest.raises(wordprobe.WordprobeError, match="which its measure reads"):
        toy.run_here(Path(), "report")
    toy.run_here(Path(), "known", "report")
    watched = stamp.read_text()
    toy.run_here(Path(), "check")
    assert float(toy.cells(Path())[first["cell"]]["value"]) > float(first["value"])
    assert wordprobe.verify() and stamp.read_text() == watched
    if how == "search path":
        monkeypatch.setattr("wordprobe.own_reads.installed_version", lambda _: "0.1")
        assert wordprobe.verify().stale[0].endswith("library scikit-learn has changed")


def test_its_figure_never_replaces_one_of_ours(project):
    code = COUNTING.format(line="known = '猫'").replace(
        'scores.add("words"', "for layer in (1, 2): scores.add(layer"
    )
    Path("mine.py").write_text(code)
    ours = wordprobe.figures()["words_base-toy"]
    toy.edit_params(project, {"measures": {"words": {"code": "mine.py"}}})
    Path("dvc.lock").unlink()
    toy.run_here(project, "check", "words", "report")
    figures = wordprobe.figures()
    assert figures["words_base-toy"] == ours and "known" in figures["own-words_base-toy"]
