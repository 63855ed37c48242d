"""Time and peak memory of attention, features and the probe, at 1 and 10 times the default size."""

import os
import subprocess
import sys
import time
from pathlib import Path

import yaml
from setting import arguments, scratch

import wordprobe
from wordprobe.runs.params import read_yaml

MEASURED = ("features base pku", "probe base pku", "measures base pku")


def run_stage(project: Path, words: str) -> tuple[float, float]:
    """Seconds, and peak resident gigabytes, of the stage's own process."""
    start = time.perf_counter()
    command = [sys.executable, "-m", "wordprobe", "stage", *words.split()]
    _, status, usage = os.wait4(subprocess.Popen(command, cwd=project).pid, 0)
    if status:
        sys.exit(f"{words} failed")
    return time.perf_counter() - start, usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)


def main() -> None:
    options = arguments(__doc__).parse_args()
    measured = {}
    for scale in (1, 10):
        with scratch() as project:
            wordprobe.init_project(project)
            params = read_yaml(project / "params.yaml")
            pku = params["corpus"]["pku"]
            pku["characters"] = {split: scale * size for split, size in pku["characters"].items()}
            if options.corpus:
                pku["train"] = {"path": str(Path(options.corpus).resolve()), "shared": True}
            params["skip"] = [
                "tokens",
                "floors",
                "gaps",
                "steering",
                "knockout",
            ]  # all but attention
            params["attention"]["characters"] *= scale
            params["model"]["name"], params["compute"]["device"] = options.model, options.device
            (project / "params.yaml").write_text(yaml.safe_dump(params))
            for words in ("snapshot base", "corpus pku"):
                run_stage(project, words)
            for words in MEASURED:
                seconds, peak = measured[words, scale] = run_stage(project, words)
                first_seconds, first_peak = measured[words, 1]
                print(
                    f"{words:<20}{scale:>3}x {seconds:7.1f} s ({seconds / first_seconds:.1f}x)"
                    f"{peak:7.2f} GB ({peak / first_peak:.2f}x)",
                    flush=True,
                )


if __name__ == "__main__":
    main()
