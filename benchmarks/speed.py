"""wordprobe beside its rivals and the machine's limit, in alternating rounds. Run it when idle."""

import os

os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # as the command does; here for the rivals too

import time
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from statistics import median

import numpy as np
import torch
from peers import Forward, runtimes, stock_transformers
from setting import arguments, corpus, scratch

from wordprobe.api.models import open_model
from wordprobe.corpora.records import Sentence, Splits, within_budget
from wordprobe.keys import Attention, Features, Probe
from wordprobe.measures.attention.compute import attention_statistics
from wordprobe.measures.tags.compute import Prober
from wordprobe.models.checkpoints import Checkpoint
from wordprobe.models.devices import describe_device
from wordprobe.models.model import Model
from wordprobe.models.products import FixedLinear, library
from wordprobe.models.settings import Loading
from wordprobe.models.stock import pad
from wordprobe.scores.vectors import Dump, layer_blocks, write_dump
from wordprobe.scores.words import Gold

Contender = Callable[[], object]


def timed(run: Contender) -> float:
    start = time.perf_counter()
    run()
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter() - start


def race(title: str, amount: int, contenders: dict[str, Contender], rounds: int) -> None:
    """Print each one's rate, and the first one's speed over it, paired by round."""
    times = np.array([[timed(run) for run in contenders.values()] for _ in range(rounds)])
    print(f"\n{title}: median (least to most) of {rounds} rounds")
    for name, seconds in zip(contenders, times.T, strict=True):
        rates, ratios = amount / seconds, seconds / times[:, 0]
        print(
            f"  {name:<26}{median(rates):>10,.0f} ({min(rates):,.0f} to {max(rates):,.0f})"
            f"   wordprobe at {median(ratios):.2f}x ({min(ratios):.2f} to {max(ratios):.2f})",
            flush=True,
        )


def extraction(encoder: Model, sentences: list[Sentence], rounds: int, rivals: bool = True) -> None:
    """Without `rivals`, only beside stock transformers and the limit."""
    texts, device = sorted((s.text for s in sentences), key=len, reverse=True), encoder.device
    characters = sum(map(len, texts))
    model = encoder.checkpoint.model(precision=encoder.precision, device=device)
    model.config.use_cache = False

    def ours() -> None:
        with scratch() as folder:
            write_dump(encoder, {"test": sentences}, Features(), folder)

    def attention() -> None:
        with scratch() as folder:
            attention_statistics(encoder, sentences, Attention(protocol="equations"), 0, folder)

    @torch.inference_mode()
    def padded(forward: Forward, budget: int) -> None:
        rows = [encoder.aligner.pieces(encoder.aligner.tokens(text))[0].ids for text in texts]
        rows.sort(key=len, reverse=True)
        while rows:
            count = max(1, budget // len(rows[0]))
            ids, mask = pad(rows[:count], 0), pad([[1] * len(row) for row in rows[:count]], 0)
            forward(ids, mask)
            rows = rows[count:]

    maps = (m for name, m in model.named_modules() if "pooler" not in name)
    weights = [m.weight.detach() for m in maps if isinstance(m, torch.nn.Linear)]
    tokens = sum(len(encoder.aligner.tokens(text).ids) for text in texts)
    products = [FixedLinear(weight, weight.new_zeros(len(weight))) for weight in weights]
    rows = 1024 if device.type == "cpu" else 8192
    buffers = {w.shape[1]: torch.rand(rows, w.shape[1]).to(w) for w in weights}

    @torch.inference_mode()
    def limit() -> None:
        """The model's weight products and nothing else, by the faster library."""
        for start in range(0, tokens, rows):
            count = min(rows, tokens - start)
            for weight, product in zip(weights, products, strict=True):
                product(buffers[weight.shape[1]][:count])

    encoder.vectors(texts[-2:], [encoder.depth], torch.float16)  # loading is not the subject
    forwards = {"stock": stock_transformers(model)}
    if rivals and device.type == "cpu":
        with scratch() as folder:
            forwards |= runtimes(encoder.checkpoint.model(), encoder.precision, folder)
    budgets = (512, 1024, 2048) if device.type == "cpu" else (4096, 8192, 16384)
    contenders: dict[str, Contender] = {"wordprobe": ours}
    for name, forward in forwards.items():  # each with the size of batch that suits it
        best = min(budgets, key=lambda budget: timed(partial(padded, forward, budget)))
        contenders[f"{name}, {best} tokens"] = partial(padded, forward, best)
    contenders["limit"] = limit
    if rivals and find_spec("minicons"):
        contenders["minicons"] = minicons(encoder, texts)
    if rivals:
        contenders["wordprobe attention"] = attention
    race(f"All layers of {characters:,} characters, per second", characters, contenders, rounds)


def minicons(encoder: Model, texts: list[str]) -> Contender:
    from minicons.cwe import CWE

    model = CWE(str(encoder.checkpoint.folder), device=str(encoder.device))
    size = 8  # of sentences sorted by length, so that it pads little
    return lambda: [
        model.encode_text(texts[i : i + size], "all") for i in range(0, len(texts), size)
    ]


def probes(encoder: Model, splits: Splits) -> None:
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    train, test = Gold(splits["train"]), Gold(splits["test"])
    with scratch() as folder:
        dumping = timed(lambda: write_dump(encoder, splits, Features(), folder))
        dump, prober, theirs = Dump(folder), Prober(splits, Probe(), 0), []

        def scikit_learn() -> None:
            for layer in dump.info.layers:
                x, held_out = (
                    torch.cat([*layer_blocks(dump, s, layer)]).float() for s in ("train", "test")
                )
                fit = make_pipeline(
                    StandardScaler(), LogisticRegression(C=Probe().c, max_iter=1000)
                )
                theirs.append(
                    test.f1(fit.fit(x.numpy(), train.tags).predict(held_out.numpy()), "boundary")
                )

        ours, rival = timed(lambda: prober.fit(dump)), timed(scikit_learn)
    f1 = [scores["f1"].value or 0 for scores in prober.result().layers.values()]
    print(
        f"\n{len(f1)} probes, once: features {dumping:.1f} s, wordprobe {ours:.1f} s, scikit-learn "
        f"{rival:.1f} s; F1 differs by {np.abs(np.subtract(f1, theirs)).max():.2f} at most",
        flush=True,
    )


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--characters", type=int, default=8000)
    parser.add_argument("--rounds", type=int, default=5, help="of extraction")
    parser.add_argument("--precision", default="float32", help="or bfloat16")
    parser.add_argument("--only", choices=["extraction", "probes"])
    options = parser.parse_args()
    opened = open_model(options.model, options.device, False)
    encoder = Model(
        Checkpoint(opened.checkpoint.folder, Loading(precision=options.precision)), opened.compute
    )
    prepared = corpus(options.corpus)
    print(
        f"{describe_device(encoder.device)}, {torch.get_num_threads()} threads, "
        f"{options.precision}, products by {library(encoder.device)}"
    )
    if options.only in (None, "extraction"):
        sentences = (s for s in prepared.raw if len(s) <= 200)
        extraction(encoder, within_budget(sentences, options.characters), options.rounds)
    if options.only in (None, "probes"):
        probes(encoder, prepared.splits)


if __name__ == "__main__":
    main()
