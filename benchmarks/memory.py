"""The peak memory of loading a model, against the size of its weights in the type asked for.

Each row is a fresh process. The libraries' own memory is what that process holds after it has done
the same with a miniature of the model. Linux only.
"""

import argparse
import re
import subprocess
import sys
from pathlib import Path

import torch
import transformers
from setting import scratch

from wordprobe.models.checkpoints import Checkpoint, find_checkpoint
from wordprobe.models.model import Model
from wordprobe.models.settings import PAPER_MODEL, PAPER_REVISION, Loading
from wordprobe.tuning.heads import with_new_head

REVISIONS = {
    PAPER_MODEL: PAPER_REVISION,
    "HuggingFaceTB/SmolLM2-135M-Instruct": "12fd25f77366fa6b3b4b768ec3050bf629380bac",
}


def resident(field: str) -> int:
    """Bytes now (VmRSS) or at the peak (VmHWM)."""
    status = Path("/proc/self/status").read_text()
    return 1024 * int(re.search(rf"{field}:\s+(\d+)", status)[1])


def load(checkpoint: Checkpoint, use: str) -> None:
    if use == "tuning":
        head = transformers.AutoModelForSequenceClassification
        with_new_head(checkpoint, head, ["a", "b"], 0, checkpoint.loading.precision)
    else:
        Model(checkpoint, device=torch.device("cpu")).check()


def measure(name: str, precision: str, use: str) -> None:
    loading = Loading(precision=precision)
    checkpoint = find_checkpoint(name, REVISIONS.get(name), loading=loading)
    config = checkpoint.config()
    with torch.device("meta"):
        count = transformers.AutoModel.from_config(config).num_parameters()
    size = count * getattr(torch, precision).itemsize
    with scratch() as folder:
        heads = config.num_attention_heads
        config.update({"hidden_size": 2 * heads, "head_dim": 2, "intermediate_size": 8})
        checkpoint.save_variant(transformers.AutoModel.from_config(config), folder)
        load(Checkpoint(folder, loading), use)
    before = resident("VmRSS")
    load(checkpoint, use)
    peak = resident("VmHWM") - before
    print(
        f"{name:<38}{precision:<10}{use:<9}weights {size / 1e6:6,.0f} MB   peak {peak / 1e6:6,.0f} "
        f"MB ({peak / size:.2f}x)   libraries {before / 1e6:,.0f} MB",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", action="append", help="may be given several times")
    parser.add_argument("--row", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.row:
        measure(*options.row)
        return
    for name in options.model or REVISIONS:
        for precision in ("float32", "bfloat16"):
            for use in ("probing", "tuning"):
                row = [sys.executable, __file__, "--row", name, precision, use]
                subprocess.run(row, check=True)


if __name__ == "__main__":
    main()
