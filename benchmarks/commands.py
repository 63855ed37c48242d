"""What a user waits for. Run it at a project's root; in a fresh clone it times the whole study."""

import argparse
import resource
import subprocess
import sys
import time
from statistics import median

ROUNDS = 5


def seconds(*command: str) -> float:
    start = time.perf_counter()
    subprocess.run(command, check=True, stdout=sys.stderr)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", help="a file for `wordprobe stats`, such as PKU's gold test set")
    corpus = parser.parse_args().corpus
    pending = seconds("dvc", "repro")
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    gigabytes = peak / (1e9 if sys.platform == "darwin" else 1e6)
    print(f"dvc repro, with all that was pending: {pending:.0f} s, {gigabytes:.1f} GB at most")
    for command in (("dvc", "repro"), ("wordprobe", "--help"), ("wordprobe", "stats", corpus)):
        times = [seconds(*command) for _ in range(ROUNDS)]
        print(f"{' '.join(command)}: {median(times):.1f} s ({min(times):.1f} to {max(times):.1f})")


if __name__ == "__main__":
    main()
