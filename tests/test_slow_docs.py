"""The recipes of the docs, followed as they are written."""

import json
import re
import shlex
import shutil
from pathlib import Path

import pytest
import toy
from servers import runs

from wordprobe.corpora.prepared import load_splits
from wordprobe.lineage.code import PACKAGE

pytestmark = pytest.mark.slow


def blocks(page, language):
    text = (toy.ROOT / "docs" / page).read_text()
    found = re.findall(rf"(?ms)^( *)```{language}\n(.*?)^ *```", text)
    return [re.sub(rf"(?m)^{indent}", "", block) for indent, block in found]


def test_an_analysis_is_added_without_touching_the_report_or_the_tracker(project, tmp_path):
    package = shutil.copytree(PACKAGE, tmp_path / "src/wordprobe")
    (home := package / "analyses/lengths").mkdir()
    names = ("__init__", "results", "stage", "cells", "analysis")
    for name, source in zip(names, ["", *blocks("architecture.md", "python")], strict=True):
        (home / f"{name}.py").write_text(source)
    listed = "from wordprobe.analyses.lengths.analysis import LENGTHS\nANALYSES = [LENGTHS, "
    toy.replace(package / "analyses/listing.py", "ANALYSES = [", listed)
    (block,) = blocks("architecture.md", "yaml")
    toy.replace(package / "templates/pipeline.yaml", "  report:\n", f"{block}\n  report:\n")
    toy.replace(package / "templates/presets/quick.yaml", "seed: 0", "long_word: 3\nseed: 0")

    def run(*command, status=0):
        return toy.shell(project, *command, status=status, env={"PYTHONPATH": str(package.parent)})

    toy.edit_params(project, {"long_word": 4})
    assert "long_word: this project's dvc.yaml does not" in run("wordprobe", "check", status=2)
    run("wordprobe", "upgrade")
    assert re.findall(r"\S+@toy", run("wordprobe", "plan")) == ["lengths@toy"]
    assert toy.computed(run("dvc", "repro")) == {"lengths@toy"}
    test = load_splits(Path("data/prepared/probe/toy"))["test"]
    count = sum(sentence.words.count("公共汽车") for sentence in test)
    assert float(toy.cells(project)["lengths/toy/long"]["value"]) == count > 0
    assert "## Long words" in Path("metrics/tables.md").read_text()
    trace = json.loads(run("wordprobe", "lineage", "lengths/toy/long", "--json"))
    assert trace["stages"]["lengths@toy"]["params"] == {"long_word": 4}
    (tracked,) = [found for found in runs(project)[1] if found.info.run_name == "lengths@toy"]
    assert tracked.data.metrics["long_words"] == count
    run("wordprobe", "verify", "lengths/toy/long", "--recompute")


def test_a_study_of_ones_own_takes_the_documented_experiments(tmp_path, models):
    (tmp_path / "corpus.txt").write_text(toy.as_words(toy.sentences(300)))
    (tmp_path / "reviews.csv").write_text(toy.as_table(toy.reviews(200, 2)))
    start, study, commit = blocks("own-study.md", "sh")
    root = tmp_path / "study"
    toy.shell(tmp_path, "sh", "-ec", start.replace("pip install ./wordprobe\n", ""))
    lists, ablation, corpus, task = blocks("own-study.md", "yaml")
    params = (root / "params.yaml").read_text()
    for line in lists.splitlines():
        params = re.sub(rf"(?m)^{line.split()[0]} .*", line, params)
    params = params.replace("\n  corpus: pku", "\n" + ablation.splitlines()[1])
    params = params.replace("\ncorpus:\n", f"\ncorpus:\n{corpus}").replace(
        "\ntask:\n", f"\ntask:\n{task}"
    )
    params = params.replace("name: google-bert/bert-base-chinese", f"name: {models['bert']}")
    (root / "params.yaml").write_text(params)
    assert "No file hash" not in toy.shell(root, "sh", "-ec", study + commit)

    vary = (
        blocks("experiments.md", "sh")[0].replace("wordprobe ui", "").replace("dvc plots show", "")
    )
    assert "base/mine" in toy.shell(root, "sh", "-ec", vary)
    table = (toy.ROOT / "docs/parameters.md").read_text()
    ablate = re.search(r"\| the ablation \| `(.*)` \|", table)[1]
    # The tiny model has too few heads to remove eight.
    toy.shell(root, "dvc", "exp", "run", *shlex.split(ablate), "-S", "ablation.heads=2")
    assert toy.cells(root)["ablation/best_vs_random/delta"]["value"]
    toy.shell(root, "sh", "-ec", blocks("experiments.md", "sh")[2])


def test_models_are_compared_on_a_treebank(tmp_path, models):
    lines = (
        "".join(f"{n}\t{word}\t_\tX\t_\t_\t0\tdep\t_\t_\n" for n, word in enumerate(s.words, 1))
        for s in toy.sentences(300)
    )
    (tmp_path / "treebank.conllu").write_text("\n".join(lines) + "\n")
    start, run, _ = blocks("many-models.md", "sh")
    toy.shell(tmp_path, "sh", "-ec", start)
    root, edit = tmp_path / "study", blocks("many-models.md", "yaml")[0]
    tiny = (str(models[kind]) for kind in ("bert", "wordpiece", "xlmr"))
    edit = re.sub(r"(?<=name: )[\w-]+/[\w-]+", lambda _: next(tiny), edit)
    params = (root / "params.yaml").read_text()
    (root / "params.yaml").write_text(edit + params[params.index("# The method.") :])
    toy.shell(root, "sh", "-ec", run)
    table = (root / "metrics/tables/leaderboard_mine.tex").read_text()
    assert all(f"\n{{{name}}} & " in table for name in ("Chinese BERT", "DistilmBERT", "MiniLM"))
    assert b"/FontFile2" in (root / "metrics/figures/leaderboard_mine.pdf").read_bytes()
