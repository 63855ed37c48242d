"""The recipes of the docs, followed as they are written."""

import re
import shutil
import sys
import sysconfig

import pytest
import toy

pytestmark = pytest.mark.slow


def stand_in(folder, name, model):
    """A folder of a hub's name is taken for that model, so the docs' commands run unchanged."""
    shutil.copytree(model, folder / name)


def test_the_readme(tmp_path, models):
    make, inspect = toy.blocks("../README.md", "sh")
    root = tmp_path / "download"  # as from a zip, without git's history
    for name in toy.shell(
        toy.ROOT, "git", "ls-files", "--", ":!metrics", ":!dvc.lock"
    ).splitlines():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(toy.ROOT / name, root / name)
    # An environment that is installed already, and borrows this one's libraries and commands.
    toy.shell(root, sys.executable, "-m", "venv", "--without-pip", ".venv")
    (site,) = root.glob(".venv/lib/*/site-packages")
    (site / "libraries.pth").write_text(f"{root}/src\n{sysconfig.get_path('purelib')}")
    for name in ("wordprobe", "dvc", "ruff", "mypy", "lint-imports", "pytest"):
        (root / ".venv/bin" / name).symlink_to(shutil.which(name))
    (root / ".venv/installed").touch()
    toy.configure(root, models["bert"], tasks=[], skip=["attention", "knockout"])
    # `make test` would run this very suite, so it only collects.
    env = {"PYTEST_ADDOPTS": "--collect-only -q", "MYPY_CACHE_DIR": f"{toy.ROOT}/.mypy_cache"}
    output = toy.shell(root, "sh", "-ec", make, env=env | {"MAKEFLAGS": ""})
    assert "affect its predictions?" in output and "test_manual.py" in output

    stand_in(root, "google-bert/bert-base-chinese", models["bert"])
    assert "first/report.html" in toy.shell(root, "bash", "-ec", inspect)
    (code,) = toy.blocks("../README.md", "python")
    assert "know where words end?" in toy.shell(root, sys.executable, "-c", code)
    assert "layer 3" in (root / "layers.svg").read_text()


def test_the_tutorial(tmp_path, models):
    (tmp_path / "corpus.txt").write_text(toy.as_words(toy.sentences(300)))
    (tmp_path / "reviews.csv").write_text(toy.as_table(toy.reviews(200, 2)))
    stand_in(tmp_path, "FacebookAI/xlm-roberta-base", models["xlmr"])
    inspect, segment, init, run, vary, publish = toy.blocks("tutorial.md", "sh")
    assert "layer 3" in toy.shell(tmp_path, "sh", "-ec", inspect + segment + init)
    root, (keys,) = tmp_path / "study", toy.blocks("tutorial.md", "yaml")
    params = re.sub("(?m)^(tasks|reprobe|task):.*\n", "", (root / "params.yaml").read_text())
    (root / "params.yaml").write_text(params + keys)
    toy.shell(root, "sh", "-ec", run)
    assert "base/own" in toy.shell(root, "sh", "-ec", vary)
    (root / "paper.tex").write_text(toy.blocks("tutorial.md", "latex")[0])
    toy.shell(root, "pdflatex", "-interaction=batchmode", "-halt-on-error", "paper.tex")
    assert "Cells verified" in toy.shell(root, "sh", "-ec", publish)


def test_models_are_compared_on_a_treebank(tmp_path, models):
    lines = (
        "".join(f"{n}\t{word}\t_\tX\t_\t_\t0\tdep\t_\t_\n" for n, word in enumerate(s.words, 1))
        for s in toy.sentences(300)
    )
    (tmp_path / "treebank.conllu").write_text("\n".join(lines) + "\n")
    start, run, *_ = toy.blocks("many-models.md", "sh")
    toy.shell(tmp_path, "sh", "-ec", start)
    root, edit = tmp_path / "study", toy.blocks("many-models.md", "yaml")[0]
    tiny = (str(models[kind]) for kind in ("bert", "wordpiece", "xlmr"))
    edit = re.sub(r"(?<=name: )[\w-]+/[\w-]+", lambda _: next(tiny), edit)
    params = (root / "params.yaml").read_text()
    (root / "params.yaml").write_text(edit + params[params.index("# The method.") :])
    assert run == "dvc repro\n"
    toy.run_here(root)  # the same stages, without their seconds of imports
    table = (root / "metrics/tables/leaderboard_mine.tex").read_text()
    assert all(f"\n{{{name}}} & " in table for name in ("Chinese BERT", "DistilmBERT", "MiniLM"))
    assert b"/FontFile2" in (root / "metrics/figures/leaderboard_mine.pdf").read_bytes()
