"""The numbers of a tiny study that uses everything, and of each one-off command.

`python tests/frozen.py` stores them. Do that only for a change that is meant to move a number,
and say why in CHANGELOG.md.
"""

import inspect
import json
import random
import sys
import tempfile
import threading
from collections import defaultdict
from contextlib import chdir, contextmanager
from pathlib import Path
from unittest import mock

import toy

import wordprobe
from wordprobe.corpora.records import Sentence
from wordprobe.keys import Gaps
from wordprobe.runs.code import PACKAGE
from wordprobe.runs.kinds import function_of
from wordprobe.storage import as_csv, number_as_text

CALLED = "called.json"
STUDY, COMMANDS = (toy.ROOT / f"tests/stored/frozen_{name}.csv" for name in ("study", "commands"))


def noisy(count, seed=0):
    """Some neighbours are joined by chance. Else n-grams would be perfect, and all bits zero."""
    chance = random.Random(seed)
    for sentence in toy.sentences(count, seed):
        words, tags = list(sentence.words), list(sentence.tags)
        for place in reversed(range(1, len(words))):
            if tags[place] != "w" != tags[place - 1] and chance.random() < 0.15:
                words[place - 1] += words.pop(place)
                del tags[place]
        yield Sentence(tuple(words), tuple(tags))


def run_study(root, models, device="cpu"):
    """Every analysis, control and kind of task, and further models of each kind."""
    training = {"steps": 4, "batch_size": 8, "learning_rate": 0.003, "max_tokens": 48}
    shared = {"train": {"path": str(root / "toy.txt"), "shared": True}}
    tasks = {
        "pos": ("tagging", shared, {"probe_steps": [2]}),
        "mood": ("classification", {"train": "mood.csv"}, {"lora": {"rank": 2}}),
        "place": ("qa", {"train": "squad.json"}, {"micro_batch_size": 4}),
        "more": ("pretraining", shared, {}),
    }
    changes = {
        "corpus.toy": shared | {"characters": {"train": 900, "dev": 300, "test": 1500}},
        "compute.device": device,
        "attention.characters": 500,
        "gaps.c_choices": list(Gaps().c_choices),
        "steering.characters": {"train": 900, "test": 700},
        "probe.selectivity": True,
        "probe.description_length": True,
        "gaps.curve": {"sizes": [300], "samples": 2, "ngram_sizes": [2000]},
        "controls": ["random", "ablate_best", "ablate_random"],
        "erasure": {"toy": {"layers": [2], "characters": {"test": 700}}},
        "induce": {"toy": {"characters": 150}},
        "tasks": list(tasks),
        "task": {
            name: {"kind": kind, "data": data | {"dev_examples": 30}, "training": training | more}
            for name, (kind, data, more) in tasks.items()
        },
        "further_models": {
            "decoder": {"name": str(models["gpt2"])},
            "early": {"name": str(models["xlmr"]), "series": "drift", "step": 1},
            "late": {"name": str(models["wordpiece"]), "series": "drift", "step": 2},
        },
    }
    toy.make_project(root, models["bert"], **changes)
    (root / "toy.txt").write_text(toy.as_tagged(noisy(3500)))  # enough for the floor of bigrams
    (root / "squad.json").write_text(toy.squad(100))
    with noting_calls() as called:
        toy.run_here(root)
    (root.parent / CALLED).write_text(json.dumps(called, default=sorted))
    return root


@contextmanager
def noting_calls():
    """Yield the functions of ours that each kind of job then calls, by module."""
    called, package = defaultdict(lambda: defaultdict(set)), f"{PACKAGE}/"

    def watched(kind):
        function, seen = function_of(kind), set()

        def run(*arguments, **settings):
            note = lambda frame, *_: seen.add(frame.f_code)  # noqa: E731
            sys.settrace(note), threading.settrace(note)
            try:
                return function(*arguments, **settings)
            finally:
                sys.settrace(None), threading.settrace(None)
                for code in seen:
                    # The bodies of modules and classes run when they are first imported.
                    is_function = (
                        code.co_flags & inspect.CO_OPTIMIZED and code.co_qualname[0] != "<"
                    )
                    if code.co_filename.startswith(package) and is_function:
                        called[kind][code.co_filename.removeprefix(package)].add(code.co_qualname)

        return run

    with mock.patch("wordprobe.runs.kinds.function_of", watched):
        yield called


def study_numbers(root):
    return [
        {key: row[key] for key in ("cell", "value", "low", "high")}
        for row in toy.cells(root).values()
    ]


def command_numbers(folder, models):
    """Each number in the table of each command, on an encoder and on a decoder."""
    with chdir(folder):
        for seed, (name, count) in enumerate({"train": 3500, "dev": 15, "test": 90}.items()):
            Path(name).write_text(toy.as_words(noisy(count, seed)))
        tables, files = {}, {"train": "train", "test": "test", "dev": "dev", "max_chars": 900}
        for kind in ("bert", "gpt2"):
            calls = {
                "attention": (wordprobe.measure_attention, {"file": "dev"}),
                "tags": (wordprobe.train_probes, files),
                "paper": (wordprobe.train_probes, files | {"recipe": "paper"}),
                "gap": (wordprobe.train_probes, files | {"readout": "gap"}),
                "steer": (wordprobe.steer, {"train": "train", "test": "test", "max_chars": 900}),
                "induce": (
                    wordprobe.induce_words,
                    {"file": "dev", "dev": "test", "raw": "train", "max_chars": 200},
                ),
            }
            if kind == "bert":
                calls["knockout"] = (wordprobe.knock_out, {"file": "test"})
            for name, (function, arguments) in calls.items():
                out = f"{name}_{kind}"
                tables[out] = function(**arguments, out=out, model=models[kind], device="cpu")
        tables["attention_bert"] = tables["attention_bert"][::5]
        tables["attention_gpt2"] = tables["attention_gpt2"][::5]
        tables["compare"] = wordprobe.compare(["tags_bert", "tags_gpt2"])
        lines = [sentence.text + "\n" for sentence in noisy(90, 2)]
        Path("cut").write_text("".join(wordprobe.segment(lines, "tags_bert", device="cpu")))
        scores = wordprobe.score_segmentation("test", "cut") | wordprobe.corpus_stats("test")
    numbers = {
        f"{name}/{row}/{column}": value
        for name, table in tables.items()
        for column, values in table.select_dtypes("number").astype(float).items()
        for row, value in values.dropna().items()
    }
    numbers |= {f"text/0/{k}": v for k, v in scores.items() if isinstance(v, int | float)}
    return [{"cell": cell, "value": number_as_text(value)} for cell, value in numbers.items()]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        kinds = ("bert", "wordpiece", "xlmr", "gpt2")
        saved = {kind: toy.save_model(kind, Path(scratch, kind)) for kind in kinds}
        STUDY.write_text(as_csv(study_numbers(run_study(Path(scratch, "study"), saved))))
        COMMANDS.write_text(as_csv(command_numbers(scratch, saved)))
