import gc
import os
import shutil
import sys
from itertools import islice
from pathlib import Path

gc.set_threshold(100_000)  # as the command does: the libraries' objects are slow to search
for name in ("DVC_ROOT", "DVC_EXP_NAME", "MLFLOW_TRACKING_URI", "WORDPROBE_MIRROR", "PYTHONPATH"):
    os.environ.pop(name, None)
os.environ |= {
    "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
    "DVC_NO_ANALYTICS": "1",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
    "OMP_NUM_THREADS": "1",  # two workers share the cores
    "COLUMNS": "200",
    **dict.fromkeys(("GIT_AUTHOR_NAME", "GIT_COMMITTER_NAME"), "test"),
    **dict.fromkeys(("GIT_AUTHOR_EMAIL", "GIT_COMMITTER_EMAIL"), "test@localhost"),
}

import frozen  # noqa: E402
import pytest  # noqa: E402
import toy  # noqa: E402
from hypothesis import settings  # noqa: E402

from wordprobe.models.settings import Compute  # noqa: E402

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")
SHARED_RUNS = ("reproduced", "whole_study", "known", "trainings", "scored")
LONGEST_FILES = ("test_staleness.py", "test_upgrade.py")  # of the slow tests


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:  # so that one worker makes each shared run, once
        shared = [name for name in SHARED_RUNS if name in item.fixturenames]
        if shared and not item.get_closest_marker("slow"):
            item.add_marker(pytest.mark.xdist_group(shared[0]))
    # They go first, so that no worker waits for them at the end.
    items.sort(key=lambda i: not (i.get_closest_marker("slow") and i.path.name in LONGEST_FILES))


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    root = tmp_path_factory.mktemp("models")
    return {k: toy.save_model(k, root / k) for k in ("bert", "wordpiece", "xlmr", "gpt2")}


@pytest.fixture(scope="session")
def encoders(models):
    from wordprobe.models.checkpoints import Checkpoint
    from wordprobe.models.model import Model

    compute = Compute(device="cpu", batch_tokens=200)
    return {kind: Model(Checkpoint(folder, toy.BARE), compute) for kind, folder in models.items()}


@pytest.fixture(scope="session")
def reproduced(tmp_path_factory, models):
    """The tiny study, made by real DVC and tracked by real MLflow. Copy it to change it."""
    root = toy.make_project(tmp_path_factory.mktemp("dvc") / "我的 study", models["bert"])
    output = toy.shell(root, "dvc", "repro")
    toy.commit(root)
    return root, output


@pytest.fixture(scope="session")
def crowded(tmp_path_factory, models):
    """A study with several corpora and models, and every kind of table and figure."""
    small = {"train": 500, "dev": 300, "test": 900}
    series = {"series": "drift", "name": str(models["bert"]), "tuned_from_base": True}
    changes = {
        **{"corpora": ["toy", "other"], "reprobe": ["toy", "other"], "attention.characters": 500},
        **{"corpus.toy.characters": small, "corpus.other.characters": small},
        **{"corpus.toy.stand_in": toy.HOSTILE, "task.pos.training.probe_steps": [3]},
        **{"probe.selectivity": True, "probe.description_length": True, "repeats": 2},
        "gaps.curve": {"sizes": [200], "samples": 2, "ngram_sizes": []},
        "controls": ["random", "ablate_best", "ablate_random"],
        "erasure": {"toy": {"layers": [2]}},
        "induce": {"toy": {"characters": 100}},
        "further_models": {
            "xlmr": {"name": str(models["xlmr"]), "display_name": "[猫] & <i>100%_"},
            "late": series | {"step": 10, "display_name": "=1+1"},
        },
    }
    root = toy.make_project(tmp_path_factory.mktemp("crowded"), models["bert"], **changes)
    toy.run_here(root)
    return root


@pytest.fixture(scope="session")
def whole_study(tmp_path_factory, models):
    """The study whose numbers are frozen. Copy it to change it."""
    return frozen.run_study(tmp_path_factory.mktemp("whole") / "study", models)


@pytest.fixture
def project(reproduced, tmp_path, monkeypatch):
    """A copy of that study, which is also a project that has been moved."""
    root = Path(shutil.copytree(reproduced[0], tmp_path / "copy", copy_function=shutil.copyfile))
    monkeypatch.chdir(root)
    return root


@pytest.fixture
def package(tmp_path, monkeypatch):
    """A copy of the package, committed in a repository of its own, as the code that is hashed."""
    from wordprobe.runs import code

    folder, caches = tmp_path / "checkout/src/wordprobe", shutil.ignore_patterns("__pycache__")
    monkeypatch.setattr(code, "PACKAGE", shutil.copytree(code.PACKAGE, folder, ignore=caches))
    toy.shell(tmp_path / "checkout", "git", "init")
    toy.commit(tmp_path / "checkout")
    return folder


@pytest.fixture
def cli(monkeypatch, capsys):
    """Run the command in this process, and return all that it printed."""
    from wordprobe.cli.main import main

    def run(*arguments, status=0):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["wordprobe", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        output = capsys.readouterr()
        assert stop.value.code == status, output
        return output.out if "--json" in arguments else output.out + output.err

    return run


@pytest.fixture
def undrawn(monkeypatch):
    """Reports have only their first figure, since drawing takes most of a tiny study's time."""
    from wordprobe.views import listing

    def first(study, cells):
        return list(islice((p for view in listing.VIEWS for p in view.pictures(study, cells)), 1))

    monkeypatch.setattr(listing, "make_pictures", first)
