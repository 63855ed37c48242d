"""What the benchmarks run on: the default preset's model and sentences, unless told otherwise."""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from wordprobe.corpora.settings import Budgets, Source
from wordprobe.corpora.sources import SourceFinder
from wordprobe.corpora.splits import PreparedCorpus, prepare_corpus
from wordprobe.layout import TEMPLATES
from wordprobe.models.settings import PAPER_MODEL
from wordprobe.runs.params import load_params

QUICK = load_params(TEMPLATES / "presets" / "quick.yaml")


def arguments(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--model", default=PAPER_MODEL)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--corpus", help="a segmented file, in place of People's Daily")
    return parser


def corpus(path: str | None, scale: int = 1) -> PreparedCorpus:
    default = QUICK.corpus["pku"]
    budgets = Budgets(**{split: scale * size for split, size in default.characters})
    train = (Source(path=path, shared=True),) if path else default.train
    settings = default.model_copy(update={"train": train, "characters": budgets})
    return prepare_corpus(settings, QUICK.seed, SourceFinder(Path()))


def planned(project: Path) -> dict[str, int]:
    """The seconds that `plan` gives each pending stage, from a process of its own."""
    code = "import gc, wordprobe; gc.set_threshold(100_000); "  # as the command has it
    code += "print(wordprobe.plan().set_index('stage').seconds.to_json())"
    return json.loads(subprocess.check_output([sys.executable, "-c", code], cwd=project))


@contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)
