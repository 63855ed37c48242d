"""Rehearse the preset `paper` through DVC, with a tiny model, on invented text of the real sizes.

It prints each stage's time and peak memory beside what `plan` had said, and then the plan for the
whole preset with BERT-base. Linux only.
"""

import argparse
import os
import shlex
import subprocess
import sys
import time
from pathlib import Path

import torch
import transformers
import yaml
from invented import CHARACTERS, Settings, write_sources
from setting import planned, scratch

import wordprobe
from wordprobe.runs.params import read_yaml
from wordprobe.storage import file_hash

LOG = "stages.tsv"
PARTS = ("prepare", "study", "plan")
# The largest corpus and the largest task, and PKU to probe again.
STUDY = {"corpora": ["as", "pku"], "tasks": ["cmnli"], "reprobe": ["pku"]}
STEPS = 20


def save_tiny_model(folder: Path) -> None:
    torch.manual_seed(0)
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *"。_[],", *CHARACTERS]
    vocabulary = {token: number for number, token in enumerate(tokens)}
    transformers.BertTokenizer(vocabulary, do_lower_case=False).save_pretrained(folder)
    size = {"num_hidden_layers": 3, "num_attention_heads": 2, "hidden_size": 32}
    config = transformers.BertConfig(vocab_size=len(tokens), intermediate_size=64, **size)
    transformers.BertForPreTraining(config).save_pretrained(folder)


def set_up(root: Path) -> Settings:
    """Returns the preset, with the hashes of the invented archives."""
    project, mirror = root / "project", root / "mirror"
    if not (root / "paper.yaml").exists():
        wordprobe.init_project(project, preset="paper")
        mirror.mkdir()
        params = read_yaml(project / "params.yaml")
        write_sources(params, project, mirror)
        save_tiny_model(root / "tiny")
        for data in (*params["corpus"].values(), *(t["data"] for t in params["task"].values())):
            for source in (s for s in data.values() if isinstance(s, dict) and "url" in s):
                source["sha256"] = file_hash(mirror / source["url"].rpartition("/")[2])
        (root / "paper.yaml").write_text(yaml.safe_dump(params))
    os.environ["WORDPROBE_MIRROR"] = str(mirror)
    return read_yaml(root / "paper.yaml")


def measure_stages(root: Path) -> None:
    """DVC will find a script on PATH in place of the real command."""
    shim = root / "wordprobe"
    command = [sys.executable, str(Path(__file__).with_name("measured.py")), str(root / LOG)]
    shim.write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
    shim.chmod(0o755)
    os.environ["PATH"] = os.pathsep.join(
        [str(root), str(Path(sys.executable).parent), os.environ["PATH"]]
    )


def rehearse(root: Path, params: Settings, *targets: str) -> None:
    project = root / "project"
    (project / "params.yaml").write_text(yaml.safe_dump(params))
    (root / LOG).write_text("")
    plan, start = planned(project), time.perf_counter()
    subprocess.run(["dvc", "repro", *targets], cwd=project, check=True, stdout=sys.stderr)
    print(f"\n{'stage':<28}{'seconds':>8}{'planned':>9}{'peak GB':>9}")
    for line in (root / LOG).read_text().splitlines():
        name, seconds, peak = line.split("\t")
        print(f"{name:<28}{float(seconds):>8.0f}{plan.get(name, ''):>9}{float(peak):>9.1f}")
    print(f"{'all, with DVC':<28}{time.perf_counter() - start:>8.0f}", flush=True)


def run(root: Path, parts: list[str]) -> None:
    paper = set_up(root)
    measure_stages(root)
    tiny = read_yaml(root / "paper.yaml")
    tiny["model"]["name"] = str(root / "tiny")
    tiny["task"]["cmnli"]["training"] |= {"steps": STEPS, "epochs": None}
    if "prepare" in parts:
        rehearse(root, tiny, "prepare_corpus", "prepare_task")
    if "study" in parts:
        rehearse(root, tiny | STUDY)
    if "plan" in parts:
        (root / "project/params.yaml").write_text(yaml.safe_dump(paper))
        subprocess.run(["wordprobe", "plan"], cwd=root / "project", check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, help="keep the project here, and go on with it")
    parser.add_argument("--only", choices=PARTS, action="append")
    options = parser.parse_args()
    with scratch() as temporary:
        run((options.folder or temporary).resolve(), options.only or list(PARTS))


if __name__ == "__main__":
    main()
