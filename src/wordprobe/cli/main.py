"""Where the command `wordprobe` starts. Nothing slow is imported until Ctrl-C can be caught."""

import atexit
import gc
import io
import os
import sys

INTERRUPTED = 130  # the status that a shell gives after Ctrl-C


def main() -> None:
    # Huge pages for large tensors spare training most of its page faults. torch reads this once.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    # Every stage imports millions of objects that are no garbage, and searching them takes seconds.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):  # not every console can show Chinese
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        from wordprobe.cli.app import run

        run()
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
