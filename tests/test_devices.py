"""What runs on a GPU, tried on a stand-in for one. `test_gpu.py` needs the real thing."""

import pytest
import torch
import toy
from elsewhere import DEVICE, SecondDevice

from wordprobe.keys import Attention, Curve, Features, PaperRecipe
from wordprobe.measures.attention import compute as statistics
from wordprobe.measures.gaps import fitting
from wordprobe.measures.gaps.compute import GapProber
from wordprobe.measures.tags import adam
from wordprobe.models.settings import Compute
from wordprobe.scores import linear as solver
from wordprobe.scores.linear import CPU, FitContext, fitting_device
from wordprobe.scores.vectors import Dump, layer_blocks, write_dump
from wordprobe.scores.words import Gold

SPLITS = {"train": toy.sentences(60), "dev": toy.sentences(20, 1), "test": toy.sentences(20, 2)}
TRAIN = Gold(SPLITS["train"])


@pytest.fixture(scope="module")
def dump(encoders, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dump")
    write_dump(encoders["bert"], SPLITS, Features(layers=[2]), folder)
    return Dump(folder)


@pytest.fixture(autouse=True)
def one_library(monkeypatch):
    """The stand-in never gets oneDNN, whose rounding is another."""
    monkeypatch.setattr("wordprobe.models.products.prefers_onednn", lambda: False)


def there_and_here(work):
    before = SecondDevice.products
    with SecondDevice():
        there = work(DEVICE)
    assert SecondDevice.products > before
    return there, work(CPU)


@pytest.mark.parametrize("free", [0, 10**9])
def test_the_solver_holds_or_streams_its_vectors(dump, monkeypatch, free):
    monkeypatch.setattr(solver, "free_bytes", lambda _: free)
    tags, reads = torch.from_numpy(TRAIN.tags[:-5]), []

    def blocks(device):
        reads.append(device)
        return layer_blocks(dump, "train", 2)

    found = there_and_here(lambda d: solver.solve(lambda: blocks(d), tags, 0.01, d).pack())
    torch.testing.assert_close(*found, atol=1e-3, rtol=0)
    assert (reads.count(DEVICE) == 2) == bool(free)


def test_adam(dump, monkeypatch):
    real = torch.optim.Adam  # its fused form checks the device's name
    monkeypatch.setattr(torch.optim, "Adam", lambda weights, fused: real(weights))

    def train(device):
        *_, last = adam.train_epochs(dump, TRAIN, PaperRecipe(), 0, FitContext(device))
        return last[2].pack()

    torch.testing.assert_close(*there_and_here(train))


def test_the_gap_probe(dump, monkeypatch):
    monkeypatch.setattr(fitting, "free_bytes", lambda _: 10**9)
    curve = Curve(sizes=(), ngram_sizes=())
    there, here = there_and_here(
        lambda d: GapProber(SPLITS, dump, toy.each_a_unit(SPLITS), [0.01], FitContext(d)).measure(
            curve
        )
    )
    assert there == here


def test_the_solvers_factorise_on_the_device(dump, monkeypatch):
    def noting(function):
        return lambda matrix: (seen.append(matrix.device), function(matrix))[1]

    seen, tags = [], torch.from_numpy(TRAIN.tags)
    for module in (solver, fitting):
        monkeypatch.setattr(module, "free_bytes", lambda _: 10**9)
    prober = GapProber(SPLITS, dump, toy.each_a_unit(SPLITS), [0.01], FitContext(DEVICE))
    fitter = fitting.GapFitter(prober._gaps, prober._starts_unit, 2, FitContext(DEVICE), {})
    for name in ("eigh", "cholesky"):
        monkeypatch.setattr(torch.linalg, name, noting(getattr(torch.linalg, name)))
    with SecondDevice():
        probe = solver.solve(lambda: layer_blocks(dump, "train", 2), tags, 0.01, DEVICE)
        fitter.layer(prober._layer(2), [0.01])
        (vectors,) = dump.shard("test", 0, [2])
        torch.testing.assert_close(probe.logits(vectors.to(DEVICE)), probe.logits(vectors))
    assert seen == [DEVICE] * 3


@pytest.mark.parametrize("kind", ["bert", "gpt2"])
def test_attention_weights_stay_where_they_are(encoders, tmp_path, monkeypatch, kind):
    encoder, attend = encoders[kind], encoders[kind].attention

    def measure(device):
        monkeypatch.setattr(
            encoder, "attention", lambda p: ((i, w.to(device)) for i, w in attend(p))
        )
        work = tmp_path / device.type
        return statistics.attention_statistics(encoder, SPLITS["dev"], Attention(), 0, work).heads

    encoder.check_attention()
    there, here = there_and_here(measure)
    assert there == here


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without CUDA")
def test_probes_of_another_machines_dumps_need_no_gpu(capsys):
    assert fitting_device(Compute(device="cuda")) == CPU
    assert "fitted on the CPU" in capsys.readouterr().err
