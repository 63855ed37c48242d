"""`measured.py LOG ARGUMENTS` runs wordprobe, and adds its stage, seconds and peak GB to LOG."""

import os
import resource
import subprocess
import sys
import time
from pathlib import Path

if __name__ == "__main__":
    start = time.perf_counter()
    status = subprocess.run([sys.executable, "-m", "wordprobe", *sys.argv[2:]]).returncode
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e6
    with Path(sys.argv[1]).open("a") as log:
        print(os.environ.get("DVC_STAGE"), time.perf_counter() - start, peak, sep="\t", file=log)
    sys.exit(status)
