"""Both libraries give the same products on any machine, and float32 stays float32."""

import sys
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import pytest
import torch
import toy
from safetensors.torch import load_file

import wordprobe
from wordprobe.corpora.records import Example
from wordprobe.keys import Training
from wordprobe.measures.gaps.logistic import GapInputs, Regression
from wordprobe.models import products
from wordprobe.models.checkpoints import Checkpoint
from wordprobe.models.devices import choose_device, exact_float32, lacks_bfloat16
from wordprobe.models.model import Model
from wordprobe.models.settings import Compute
from wordprobe.scores.linear import solve
from wordprobe.tuning.finetune import FineTuner

CPU = Compute(device="cpu")
TEXTS = [sentence.text for sentence in toy.sentences(12)]


@pytest.fixture
def by_each_library(monkeypatch):
    """Runs some work with each. Under oneDNN, no linear map may be left to the other."""
    if not torch.backends.mkldnn.is_available():
        pytest.skip("this build of torch has no oneDNN")

    def run(work):
        found = []
        for onednn in (False, True):
            monkeypatch.setattr(products, "prefers_onednn", lambda onednn=onednn: onednn)
            with torch.profiler.profile() as profile:
                found.append(work())
            called = {event.name for event in profile.events()}
            assert ("mkldnn::_linear_pointwise" in called) == onednn
            assert bool(called & {"aten::addmm", "aten::mm"}) != onednn
        return found

    return run


@pytest.mark.parametrize(
    ("is_amd", "instructions", "expected"),
    [(True, "AVX512", True), (True, "AVX2", False), (False, "AVX512", False)],
)
def test_the_rule(monkeypatch, is_amd, instructions, expected):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"sse4a": is_amd})
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: instructions)
    monkeypatch.setattr(torch.backends.mkldnn, "is_available", lambda: True)
    assert products.prefers_onednn.__wrapped__() == expected


@pytest.mark.parametrize("shape", [(1, 24), (7, 24), (3, 5, 24), (2, 1, 3, 24)])
@pytest.mark.parametrize("layout", ["plain", "transposed", "sliced"])
def test_a_product_and_its_gradients_equal_those_in_float64(by_each_library, shape, layout):
    def laid_out(tensor):
        if layout == "transposed" and tensor.ndim > 1:
            return tensor.mT.contiguous().mT
        return torch.stack([tensor, tensor], -1)[..., 0] if layout == "sliced" else tensor

    def compute(function, dtype):
        leaves = [tensor.to(dtype, copy=True).requires_grad_() for tensor in given]
        result = function(*map(laid_out, leaves)).div_(2)  # in place, as DeBERTa does
        return [t.float() for t in (result, *torch.autograd.grad(result.sin().sum(), leaves))]

    torch.manual_seed(0)
    given = (torch.randn(shape), torch.randn(10, 24), torch.randn(10))
    expected = compute(torch.nn.functional.linear, torch.float64)
    for found in by_each_library(lambda: compute(products.linear, torch.float32)):
        torch.testing.assert_close(found, expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize(("dtype", "rounding"), [(torch.float32, 1e-5), (torch.bfloat16, 0.05)])
def test_a_fused_step_equals_the_two_apart_in_float64(monkeypatch, dtype, rounding):
    monkeypatch.setattr(products, "prefers_onednn", torch.backends.mkldnn.is_available)
    torch.manual_seed(0)
    shapes = ((7, 24), (10, 24), (10,), (7, 10))
    inputs, weight, bias, residual = (torch.randn(shape).div(2).to(dtype) for shape in shapes)
    plain = inputs.double() @ weight.double().T + bias
    fixed = products.FixedLinear(weight, bias)
    torch.testing.assert_close(
        torch.stack([fixed(inputs), fixed.then_gelu(inputs), fixed.then_add(inputs, residual)]),
        torch.stack([plain, torch.nn.functional.gelu(plain), plain + residual]),
        atol=rounding,
        rtol=0,
        check_dtype=False,
    )


@pytest.mark.parametrize("kind", ["bert", "gpt2"])
def test_vectors_and_losses(models, by_each_library, kind):
    @torch.inference_mode()
    def compute():
        encoder = Model(Checkpoint(models[kind]), CPU)
        last = encoder.vectors(TEXTS, [3], torch.float32)[0, :, :32]
        return last, encoder.head.bits(last, torch.full([len(last)], 9))

    torch.testing.assert_close(*by_each_library(compute), atol=1e-4, rtol=0)


@pytest.mark.parametrize("kind", ["bert", "gpt2"])
def test_fine_tuning(models, by_each_library, tmp_path, kind):
    def tune():
        (work := tmp_path / products.library(torch.device("cpu"))).mkdir()
        training = Training(steps=3, batch_size=4, learning_rate=1e-3)
        tuner = FineTuner("tagging", Checkpoint(models[kind]), examples, examples, training)
        tuner.fit(0, work / "tuned", work, CPU)
        weights = load_file(work / "tuned/model.safetensors")
        # Adam blows up the rounding of a key's bias, whose true gradient is zero.
        return tuner.result().losses, {name: w for name, w in weights.items() if w.ndim == 2}

    examples = [Example(s.text, spans=tuple(s.word_spans())) for s in toy.sentences(12)]
    torch.testing.assert_close(*by_each_library(tune), atol=2e-4, rtol=0)


def test_the_provenance_names_the_library(reproduced):
    stages = wordprobe.trace_cell("reprobe/pos/toy", study=reproduced[0])["stages"]
    expected = f"{products.library(torch.device('cpu'))}, without TF32"
    assert {name for name, stage in stages.items() if stage["products"] == expected} == {
        *("finetune@pos", "tuned_features@pos-toy", "reprobe@pos-toy")
    }


def test_a_callers_lower_precision_changes_nothing_and_is_put_back(encoders, monkeypatch):
    def noting(*arguments, **options):
        seen.add(
            (torch.backends.cuda.matmul.fp32_precision, torch.backends.cuda.cudnn_sdp_enabled())
        )
        return linear(*arguments, **options)

    expected, seen = encoders["bert"].vectors(TEXTS, [3], torch.float32), set()
    linear = products.FixedLinear.then_gelu
    monkeypatch.setattr(products.FixedLinear, "then_gelu", noting)
    torch.set_float32_matmul_precision("medium")
    try:
        assert torch.equal(encoders["bert"].vectors(TEXTS, [3], torch.float32), expected)
        assert torch.get_float32_matmul_precision() == "medium"
    finally:
        torch.set_float32_matmul_precision("highest")
    assert seen == {("ieee", False)} and torch.backends.cuda.cudnn_sdp_enabled()


@contextmanager
def doubles_by_default():
    torch.set_default_dtype(torch.float64)
    try:
        yield
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize(
    "state", [partial(torch.autocast, "cpu", torch.bfloat16), doubles_by_default]
)
def test_a_notebooks_torch_changes_no_number(models, tmp_path, state):
    def tables():
        wordprobe.release_model()
        given = {
            "model": models["gpt2"],
            "max_chars": 300,
            "out": tmp_path / "out",
            "overwrite": True,
        }
        return [
            wordprobe.measure_attention(file, **given).to_csv(),
            wordprobe.knock_out(file, **given | {"model": models["bert"]}).to_csv(),
            wordprobe.induce_words(file, threshold=8, **given).to_csv(),
            wordprobe.train_probes(file, layers=[2], **given).to_csv(),
            wordprobe.train_probes(file, layers=[2], readout="gap", **given).to_csv(),
        ]

    (file := tmp_path / "corpus").write_text(toy.as_words(toy.sentences(80)))
    expected = tables()
    with state():
        assert tables() == expected


def test_torchs_one_switch_for_tf32_still_works_afterwards(monkeypatch):
    for backend in (torch.backends.cuda, torch.backends.mkldnn):
        backend.matmul.fp32_precision = "none"
    with monkeypatch.context() as switch:
        switch.setattr(torch.backends, "fp32_precision", "tf32")
        with exact_float32():
            assert torch.backends.cuda.matmul.fp32_precision == "ieee"
        assert torch.backends.cuda.matmul.fp32_precision == "tf32"
    assert torch.backends.cuda.matmul.fp32_precision == "none"


def test_the_solvers_do_not_depend_on_the_scale_of_the_vectors():
    def logits(scale):
        inputs = GapInputs(scale * vectors, torch.arange(200).unfold(0, 2, 1), torch.ones(199, 1))
        gaps = Regression(inputs, tags[1:] > 1).fit([1.0] * inputs.columns).logits(inputs)
        return gaps, solve(lambda: [scale * vectors], tags, 1.0).logits(scale * vectors)

    torch.manual_seed(0)
    vectors, tags = torch.randn(200, 5).index_fill(1, torch.tensor(0), 0.3), torch.arange(200) % 4
    torch.testing.assert_close(logits(1e-8), logits(1), atol=1e-2, rtol=0)


def test_an_override_that_torch_cannot_undo_is_refused(monkeypatch):
    monkeypatch.setenv("ONEDNN_DEFAULT_FPMATH_MODE", "BF16")
    with pytest.raises(wordprobe.WordprobeError, match="ONEDNN_DEFAULT"), exact_float32():
        pass


def test_bfloat16_needs_the_instructions(monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx2": True})
    with pytest.raises(wordprobe.WordprobeError, match="lacks"):
        choose_device("cpu", "bfloat16")
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": True})
    assert choose_device("cpu", "bfloat16").type == "cpu"


@pytest.mark.slow
def test_a_study_in_bfloat16_is_near_that_in_float32(project, monkeypatch):
    before = toy.cells(project)
    capabilities = dict(torch.cpu.get_capabilities(), avx512_bf16=True)  # or torch emulates it
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: capabilities)
    toy.edit_params(project, {"precision": "bfloat16"})
    Path("dvc.lock").unlink()
    toy.run_here(project)
    pairs = [
        (before[c]["value"], toy.cells(project)[c]["value"])
        for c in before
        if c.startswith("layers/")
    ]
    assert 0 < max(abs(float(old) - float(new)) for old, new in pairs) < 2


def test_a_probe_on_a_dump_does_not_import_transformers():
    code = "import sys, wordprobe.measures.tags, wordprobe.measures.gaps\n"
    assert (
        toy.shell(".", sys.executable, "-c", code + "print('transformers' in sys.modules)")
        == "False\n"
    )


@pytest.mark.slow
@pytest.mark.skipif(lacks_bfloat16(torch.device("cpu")), reason="its decoder runs in bfloat16")
def test_the_gpu_benchmark_runs_at_toy_size(tmp_path):
    command = (sys.executable, toy.ROOT / "benchmarks/gpu.py", "--device", "cpu", "--toy")
    output = toy.shell(tmp_path, *command, env={"HF_HUB_OFFLINE": "1"})
    assert output.count("  limit ") == output.count("  stock, ") == 2
    assert all(name in output for name in ("finetune@sentiment", "steering@pku", "LoRA, 2 steps"))
    differences = output.split("from the CPU's cells\n")[1].split("\n\n")[0].splitlines()
    assert len(differences) > 3 and all(" 0.0000  " in line for line in differences)
