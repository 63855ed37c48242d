"""The released code and the last commit's, taking turns at the same jobs. Run it when idle."""

import argparse
import compileall
import json
import os
import random
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

import yaml
from invented import SIGHAN, Language
from jobs import MODEL, Figures, peoples_daily
from setting import planned, scratch

COMMITS = {"released": "f573911", "today": "HEAD"}
HERE = Path(__file__).parent
LINES = ("floor", "features", "tuning", "score", "plan", "inspect", "study", "default")


def environment(checkout: Path) -> dict[str, str]:
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return os.environ | {"PYTHONPATH": str(checkout / "src"), "PATH": path}


def job(name: str, device: str, checkout: Path) -> Figures:
    command = [sys.executable, HERE / "jobs.py", name, device]
    return json.loads(subprocess.check_output(command, env=environment(checkout)))


def command(words: list[str | Path], checkout: Path, at: Path | None = None) -> Figures:
    start = time.perf_counter()
    process = subprocess.Popen(
        words, cwd=at or checkout, env=environment(checkout), stdout=sys.stderr
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{words} failed")
    return {
        "seconds": time.perf_counter() - start,
        "CPU seconds": usage.ru_utime + usage.ru_stime,
        "peak GB": usage.ru_maxrss / 1e6,
    }


def inspection(checkout: Path) -> Figures:
    words = ["wordprobe", "inspect", MODEL, "--out", "first"]
    unbuffered, start = environment(checkout) | {"PYTHONUNBUFFERED": "1"}, time.perf_counter()
    with subprocess.Popen(words, cwd=checkout, env=unbuffered, stdout=subprocess.PIPE) as process:
        printed = {line: time.perf_counter() - start for line in process.stdout or ()}
    answered = next(at for line, at in printed.items() if line.startswith(b"Does the model"))
    return {"seconds": time.perf_counter() - start, "seconds to the answer on words": answered}


def study(models: list[Path], corpora: list[Path], checkout: Path) -> Figures:
    """The preset `inspect` through DVC, with several models and corpora."""
    project, variables = checkout.with_name(f"{checkout.name}-study"), environment(checkout)
    others = (word for model in models[1:] for word in ("--also", model.resolve()))
    first = ["--model", models[0].resolve(), "--corpus", corpora[0].resolve()]
    init = ["wordprobe", "init", project, "--preset", "inspect", *first, *others]
    subprocess.run(init, env=variables, check=True, stdout=sys.stderr)
    params = yaml.safe_load((project / "params.yaml").read_text())
    keys = json.dumps(params["corpus"][params["corpora"][0]])
    for number, file in enumerate(corpora[1:], 2):
        params["corpus"][f"own{number}"] = json.loads(keys) | {"train": str(file.resolve())}
        params["corpora"].append(f"own{number}")
    (project / "params.yaml").write_text(yaml.safe_dump(params))
    figures = command(["dvc", "repro"], checkout, project)
    return figures | {"stages": len(yaml.safe_load((project / "dvc.lock").read_text())["stages"])}


def default_run(checkout: Path) -> Figures:
    figures = command(["dvc", "repro"], checkout)
    stages = json.loads((checkout / "metrics/lineage.json").read_text())["stages"]
    return figures | {name: stage["seconds"] for name, stage in stages.items()}


def race(title: str, contenders: dict[str, Callable[[], Figures]], rounds: int) -> None:
    """Each figure's median and range, and the same for today's over it, paired by round."""
    results = [{name: run() for name, run in contenders.items()} for _ in range(rounds)]

    def spread(values: list[float]) -> str:
        bounds = f" ({min(values):,.2f} to {max(values):,.2f})" if rounds > 1 else ""
        return f"{median(values):,.2f}{bounds}"

    print(f"\n{title}; rounds: {rounds}")
    for figure in results[0]["today"]:
        for name in (name for name in contenders if figure in results[0][name]):
            line = f"  {figure:<32}{name:<10}{spread([r[name][figure] for r in results])}"
            ratios = [r["today"][figure] / r[name][figure] for r in results]
            print(line if name == "today" else f"{line}; today is {spread(ratios)} x", flush=True)


def scored_files(sentences: list[list[str]], folder: Path) -> list[Path]:
    """The gold text, and an output that joins two words in every third line."""
    chance, paths = random.Random(0), [folder / "gold.txt", folder / "output.txt"]
    lines = [" ".join(words) + "\n" for words in sentences]
    paths[0].write_text("".join(lines), "utf-8")
    paths[1].write_text(
        "".join(t.replace(" ", "", chance.random() < 1 / 3) for t in lines), "utf-8"
    )
    return paths


def run(root: Path, options: argparse.Namespace) -> None:
    lines, device, rounds = options.only or LINES, options.device, options.rounds
    checkouts = {name: root / name for name in COMMITS}
    for name, checkout in checkouts.items():
        subprocess.run(["git", "clone", "--quiet", HERE.parent, checkout], check=True)
        subprocess.run(["git", "checkout", "--quiet", COMMITS[name]], cwd=checkout, check=True)
        compileall.compile_dir(checkout / "src", quiet=1)  # as an installation has it

    def both(work: Callable[[Path], Figures]) -> dict[str, Callable[[], Figures]]:
        return {name: partial(work, checkout) for name, checkout in checkouts.items()}

    def today(name: str) -> Callable[[], Figures]:
        return partial(job, name, device, checkouts["today"])

    if "floor" in lines:
        race("Floor, 100,000 characters", {"today": today("floor 100000")}, 1)
        race("Floor, 300,000 characters", both(partial(job, "floor 300000", device)), 1)
        race("Floor, 1,700,000 characters", {"today": today("floor 1700000")}, 1)
    if "features" in lines:
        race("Features, with writing", both(partial(job, "features", device)), rounds)
    if "tuning" in lines:
        race(
            "Fine-tuning",
            both(partial(job, "tuning", device)) | {"Trainer": today("Trainer")},
            rounds,
        )
    if "score" in lines:
        texts = {
            "People's Daily, repeated": ([s.words for s in peoples_daily()] * 5)[:85_000],
            "invented lines as short as those of AS": list(Language().sentences(*SIGHAN["as"][0])),
        }
        for name, sentences in texts.items():
            words = ["wordprobe", "score", *scored_files(sentences, root)]
            size = sum(len(word) for sentence in sentences for word in sentence)
            race(f"score, {size:,} characters of {name}", both(partial(command, words)), 1)
    if "plan" in lines:
        print(f"\nPlanned for today's default run: {planned(checkouts['today'])}", flush=True)
    if "inspect" in lines:
        race("inspect", both(inspection), 1)
    if "study" in lines and options.models and options.corpora:
        race("A study of many models", both(partial(study, options.models, options.corpora)), 1)
    if "default" in lines:
        race("The default run, and its stages' seconds", both(default_run), 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--rounds", type=int, default=3, help="of the short jobs")
    parser.add_argument("--only", choices=LINES, action="append")
    parser.add_argument("--folder", type=Path, help="keep the two checkouts here")
    parser.add_argument("--models", type=Path, nargs="+", help="folders of small ones, for `study`")
    parser.add_argument("--corpora", type=Path, nargs="+", help="segmented files, for `study`")
    options = parser.parse_args()
    with scratch() as temporary:
        root = (options.folder or temporary).resolve()
        run(root, options)


if __name__ == "__main__":
    main()
