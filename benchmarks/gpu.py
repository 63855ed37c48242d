"""The default study on BERT-base, and `inspect`, LoRA and features on a 7B decoder in bfloat16.

The weights are random, in the real shapes, so it needs no network. It needs 30 GB of disk.
"""

import os

os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # as the command does

import argparse
import io
import json
import resource
import shutil
from collections import Counter
from contextlib import chdir, redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any

import tokenizers
import torch
import transformers
from setting import corpus, scratch
from speed import extraction, timed

import wordprobe
from wordprobe import layout
from wordprobe.corpora.records import Example, Sentence, within_budget
from wordprobe.keys import Lora, Training
from wordprobe.models.checkpoints import Checkpoint
from wordprobe.models.devices import choose_device, describe_device
from wordprobe.models.model import Model
from wordprobe.models.settings import Compute, Loading
from wordprobe.project.pipeline import Project
from wordprobe.project.runner import run_stage
from wordprobe.report.files import read_rows
from wordprobe.runs.params import read_yaml
from wordprobe.storage import Row
from wordprobe.tuning.finetune import FineTuner

BERT_BASE = {"vocab_size": 21128}  # the rest are BertConfig's defaults
QWEN_7B = {
    **{"vocab_size": 152064, "hidden_size": 3584, "intermediate_size": 18944},
    **{"num_hidden_layers": 28, "num_attention_heads": 28, "num_key_value_heads": 4},
}
TOY = {
    **{"vocab_size": 5000, "hidden_size": 32, "intermediate_size": 64},
    **{"num_hidden_layers": 2, "num_attention_heads": 4},
}


def save_bert(texts: list[str], shape: dict[str, int], folder: Path) -> Path:
    characters = (character for character, _ in Counter("".join(texts)).most_common())
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *characters][: shape["vocab_size"]]
    vocabulary = {piece: number for number, piece in enumerate(pieces)}
    transformers.BertTokenizer(vocabulary, do_lower_case=False).save_pretrained(folder)
    transformers.BertForPreTraining(transformers.BertConfig(**shape)).save_pretrained(folder)
    return folder


def save_decoder(
    texts: list[str], shape: dict[str, int], device: torch.device, folder: Path
) -> Path:
    bpe = tokenizers.ByteLevelBPETokenizer()
    size = min(shape["vocab_size"], 25_000)  # about as many as Qwen has for Chinese
    bpe.train_from_iterator(texts, size, show_progress=False, special_tokens=["<|endoftext|>"])
    learned = json.loads(bpe.to_str())["model"]
    merges = list(map(tuple, learned["merges"]))
    transformers.Qwen2Tokenizer(learned["vocab"], merges).save_pretrained(folder)
    config = transformers.Qwen2Config(**shape, bos_token_id=0, eos_token_id=0)
    with device:  # the host would take minutes to draw them
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    model.save_pretrained(folder, max_shard_size="4GB")
    return folder


def study(root: Path, model: Path, device: str, toy: bool, **changes: Any) -> dict[str, Row]:
    """Run the preset `quick` in this process, print each stage's time, and give the cells."""
    params = read_yaml(layout.TEMPLATES / "presets/quick.yaml") | changes
    params["model"]["name"], params["compute"]["device"] = str(model), device
    if toy:
        params["corpus"]["pku"]["characters"] = {"train": 1500, "dev": 500, "test": 500}
        params["attention"]["characters"] = 500
        params["gaps"]["curve"] |= {"sizes": [], "ngram_sizes": []}
        for task in params["task"].values():
            task["training"]["steps"], task["data"]["dev_examples"] = 2, 10
    root.mkdir()
    with chdir(root):
        layout.PARAMS.write_text(json.dumps(params))
        shutil.copyfile(layout.TEMPLATES / "pipeline.yaml", layout.PIPELINE)
        for name, stage in Project.load().pipeline.items():
            if stage.kind != "track":
                with redirect_stdout(io.StringIO()):  # the report's tables
                    taken = timed(partial(run_stage, Project.load(), stage))
                print(f"  {name:<32}{taken:>7.1f} s", flush=True)
        return read_rows(layout.CELLS)


def print_differences(cells: dict[str, Row], on_cpu: dict[str, Row]) -> None:
    largest: dict[str, tuple[float, str]] = {}
    for name, row in on_cpu.items():
        if row["value"] and cells.get(name, {}).get("value"):
            difference = abs(float(row["value"]) - float(cells[name]["value"]))
            largest[row["unit"]] = max(largest.get(row["unit"], (0, "")), (difference, name))
    print("\nThe largest difference from the CPU's cells")
    for unit, (difference, name) in sorted(largest.items()):
        print(f"  {unit:<32}{difference:>10.4f}  {name}")


def print_peak(device: torch.device) -> None:
    host = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    line = f"  peak memory: {host:.1f} GB on the host so far"
    if device.type == "cuda":
        line += f", {torch.cuda.max_memory_reserved(device) / 1e9:.1f} GB on the GPU"
    print(line, flush=True)


def forget_peak(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats(device)


def inspect_decoder(folder: Path, device: str, max_chars: int | None) -> None:
    """Print the time of `inspect`, and of each of its measures."""
    with scratch() as out, redirect_stdout(io.StringIO()):
        given = {"device": device, "precision": "bfloat16", "max_chars": max_chars}
        taken = timed(partial(wordprobe.inspect_model, folder, out=out, **given))
        jobs = wordprobe.Run.open(out).traced.stages
    wordprobe.release_model()
    for name, seconds in {**{n: job.seconds for n, job in jobs.items()}, "inspect": taken}.items():
        print(f"  {name:<32}{seconds:>7.1f} s", flush=True)


def tune_with_lora(
    checkpoint: Checkpoint, sentences: list[Sentence], compute: Compute, steps: int
) -> None:
    examples = [Example(s.text, spans=tuple(s.word_spans())) for s in sentences if len(s) <= 64]
    training = Training(steps=steps, batch_size=8, lora=Lora(rank=8))
    tuner = FineTuner("tagging", checkpoint, examples[20:], examples[:20], training)
    with scratch() as work:
        taken = timed(partial(tuner.fit, 0, work / "tuned", work, compute))
    print(f"  {f'LoRA, {steps} steps of 8 sentences':<32}{taken:>7.1f} s", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--toy", action="store_true", help="tiny models and little text")
    options = parser.parse_args()
    toy, device = options.toy, choose_device(options.device)
    compute, prepared = Compute(device=options.device), corpus(None)
    sentences = [sentence for sentence in prepared.raw if len(sentence) <= 200]
    texts = [sentence.text for sentence in sentences[: 300 if toy else None]]
    torch.manual_seed(0)
    print(f"{describe_device(device)}, {torch.get_num_threads()} threads; random weights")

    with scratch() as root:
        bert = save_bert(texts, TOY if toy else BERT_BASE, root / "bert")
        print("\nThe default study, in float32")
        cells = study(root / "there", bert, options.device, toy)
        print_peak(device)
        shutil.rmtree(root / "there")
        print("\nThe same on the CPU, without fine-tuning, whose dropout is drawn otherwise")
        print_differences(cells, study(root / "here", bert, "cpu", toy, tasks=[]))
        sample = within_budget(sentences, 1000 if toy else 100_000)
        extraction(Model(Checkpoint(bert), compute), sample, rounds=3, rivals=False)

    with scratch() as root:
        shape = TOY | {"num_key_value_heads": 2} if toy else QWEN_7B
        folder = save_decoder(texts, shape, device, root / "decoder")
        forget_peak(device)
        print("\nThe decoder, in bfloat16")
        inspect_decoder(folder, options.device, 1000 if toy else None)
        print_peak(device)
        forget_peak(device)
        checkpoint = Checkpoint(folder, Loading(precision="bfloat16"))
        tune_with_lora(checkpoint, sentences, compute, 2 if toy else 50)
        print_peak(device)
        # Stock transformers gets a second copy of the model, which is no part of those peaks.
        sample = within_budget(sentences, 1000 if toy else 16_000)
        extraction(Model(checkpoint, compute), sample, rounds=3, rivals=False)


if __name__ == "__main__":
    main()
