"""The recipes of the docs, followed as they are written."""

import re
import shlex

import pytest
import toy

pytestmark = pytest.mark.slow


def test_a_study_of_ones_own_takes_the_documented_experiments(tmp_path, models):
    (tmp_path / "corpus.txt").write_text(toy.as_words(toy.sentences(300)))
    (tmp_path / "reviews.csv").write_text(toy.as_table(toy.reviews(200, 2)))
    start, study, commit = toy.blocks("own-study.md", "sh")
    root = tmp_path / "study"
    toy.shell(tmp_path, "sh", "-ec", start.replace("pip install ./wordprobe\n", ""))
    lists, ablation, corpus, task = toy.blocks("own-study.md", "yaml")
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
        toy.blocks("experiments.md", "sh")[0]
        .replace("wordprobe ui", "")
        .replace("dvc plots show", "")
    )
    assert "base/mine" in toy.shell(root, "sh", "-ec", vary)
    table = (toy.ROOT / "docs/parameters.md").read_text()
    ablate = re.search(r"\| the ablation \| `(.*)` \|", table)[1]
    # The tiny model has too few heads to remove eight.
    toy.shell(root, "dvc", "exp", "run", *shlex.split(ablate), "-S", "ablation.heads=2")
    assert toy.cells(root)["ablation/best_vs_random/delta"]["value"]
    toy.shell(root, "sh", "-ec", toy.blocks("experiments.md", "sh")[2])


def test_models_are_compared_on_a_treebank(tmp_path, models):
    lines = (
        "".join(f"{n}\t{word}\t_\tX\t_\t_\t0\tdep\t_\t_\n" for n, word in enumerate(s.words, 1))
        for s in toy.sentences(300)
    )
    (tmp_path / "treebank.conllu").write_text("\n".join(lines) + "\n")
    start, run, _ = toy.blocks("many-models.md", "sh")
    toy.shell(tmp_path, "sh", "-ec", start)
    root, edit = tmp_path / "study", toy.blocks("many-models.md", "yaml")[0]
    tiny = (str(models[kind]) for kind in ("bert", "wordpiece", "xlmr"))
    edit = re.sub(r"(?<=name: )[\w-]+/[\w-]+", lambda _: next(tiny), edit)
    params = (root / "params.yaml").read_text()
    (root / "params.yaml").write_text(edit + params[params.index("# The method.") :])
    toy.shell(root, "sh", "-ec", run)
    table = (root / "metrics/tables/leaderboard_mine.tex").read_text()
    assert all(f"\n{{{name}}} & " in table for name in ("Chinese BERT", "DistilmBERT", "MiniLM"))
    assert b"/FontFile2" in (root / "metrics/figures/leaderboard_mine.pdf").read_bytes()
