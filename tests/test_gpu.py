"""The GPU path. Skipped where there is no CUDA."""

import pytest
import torch
import toy
from safetensors.torch import load_file

from wordprobe import WordprobeError
from wordprobe.corpora.records import Example
from wordprobe.keys import Attention, Curve, Features, Probe, Training
from wordprobe.measures.attention.compute import attention_statistics
from wordprobe.measures.gaps.compute import GapProber
from wordprobe.measures.tags.compute import Prober
from wordprobe.models.checkpoints import Checkpoint
from wordprobe.models.model import Model
from wordprobe.models.settings import Compute, Loading
from wordprobe.scores.linear import FitContext, fitting_device
from wordprobe.scores.vectors import Dump, write_dump
from wordprobe.tuning.finetune import FineTuner

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
CORPUS = toy.sentences(900)
TEXTS = [sentence.text for sentence in CORPUS]


def tuner(folder, precision="float32", **settings):
    examples = [Example(s.text, spans=tuple(s.word_spans())) for s in CORPUS]
    training = Training(**{"steps": 250, "batch_size": 16, "learning_rate": 3e-3} | settings)
    return FineTuner(
        "tagging",
        Checkpoint(folder, Loading(precision=precision)),
        examples[100:],
        examples[:100],
        training,
    )


@pytest.mark.parametrize("kind", ["bert", "xlmr", "gpt2"])
@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-4), ("bfloat16", 0.2)])
def test_the_gpu_agrees_with_the_cpu(encoders, tmp_path, kind, precision, tolerance):
    pair = (
        encoders[kind],
        Model(Checkpoint(encoders[kind].checkpoint.folder, Loading(precision=precision))),
    )
    assert (pair[1].device.type, pair[1].causal) == ("cuda", kind == "gpt2")
    vectors = (encoder.vectors(TEXTS[:50], [0, 3], torch.float32) for encoder in pair)
    torch.testing.assert_close(*vectors, atol=tolerance, rtol=0)
    on_cpu, on_gpu = (
        attention_statistics(encoder, CORPUS[:50], Attention(), 0, tmp_path / encoder.device.type)
        for encoder in pair
    )
    assert on_gpu.at("prev", (3, 2)).value == pytest.approx(
        on_cpu.at("prev", (3, 2)).value, abs=tolerance
    )


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_fine_tuning_learns_and_its_state_restores(models, tmp_path, precision):
    for name in ("first", "restored"):
        tuning = tuner(models["bert"], precision)
        tuning.fit(0, tmp_path / name, tmp_path, Compute(checkpoint_seconds=0))
        assert tuning.result().scores["f1"].value > 90
    weights = (load_file(tmp_path / name / "model.safetensors") for name in ("first", "restored"))
    torch.testing.assert_close(*weights, atol=0, rtol=0)


def test_fine_tuning_repeats_itself_whatever_tf32_is_set_to(models, tmp_path):
    for precision in ("high", "highest"):
        torch.set_float32_matmul_precision(precision)
        (work := tmp_path / precision).mkdir()
        tuner(models["bert"], steps=20).fit(0, work / "tuned", work)
    weights = [load_file(path) for path in tmp_path.glob("*/tuned/model.safetensors")]
    torch.testing.assert_close(*weights, atol=0, rtol=0)


@pytest.mark.parametrize("kind", ["bert", "gpt2"])
def test_a_model_and_its_vectors_need_not_touch_the_host(encoders, kind):
    encoder = Model(encoders[kind].checkpoint)
    network = encoder.checkpoint.model(device=encoder.device)
    assert all(parameter.is_cuda for parameter in network.parameters())
    vectors = encoder.vectors(TEXTS[:9], [3], torch.float32, may_stay=True)
    assert vectors.is_cuda
    torch.testing.assert_close(vectors.cpu(), encoder.vectors(TEXTS[:9], [3], torch.float32))


def test_really_running_out_of_memory(encoders, models, tmp_path):
    encoder = Model(encoders["bert"].checkpoint, Compute(batch_tokens=10**6))
    encoder.vectors(TEXTS[:9], [3], torch.float32)
    expected, large = (
        encoders["bert"].vectors(TEXTS, [3], torch.float32),
        tuner(models["bert"], batch_size=800),
    )
    torch.cuda.empty_cache()
    allowed = torch.cuda.memory_reserved() + 45e6
    torch.cuda.set_per_process_memory_fraction(allowed / torch.cuda.mem_get_info()[1])
    try:
        before = torch.cuda.memory_stats()["num_ooms"]
        found = encoder.vectors(TEXTS * 20, [3], torch.float32)
        assert torch.cuda.memory_stats()["num_ooms"] > before
        with pytest.raises(WordprobeError, match="batch_size"):
            large.fit(0, tmp_path, tmp_path)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    torch.testing.assert_close(found, expected.repeat(1, 20, 1), atol=1e-4, rtol=0)


@pytest.mark.parametrize("recipe", ["converged", "paper"])
def test_probes_on_the_gpu_agree_with_the_cpu(encoders, tmp_path, recipe):
    splits = {"train": CORPUS[:300], "dev": CORPUS[300:400], "test": CORPUS[400:]}
    write_dump(encoders["bert"], splits, Features(), tmp_path)
    on_gpu, dump = FitContext(fitting_device(Compute())), Dump(tmp_path)
    assert on_gpu.device.type == "cuda"
    tags, gaps = [], []
    for place in (FitContext(), on_gpu):
        tags.append(Prober(splits, Probe(recipe=recipe), 0).fit(dump, place)[0][2].pack())
        result = GapProber(splits, dump, toy.each_a_unit(splits), [0.01], place).measure(
            Curve(sizes=(), ngram_sizes=())
        )
        gaps.append(result.full.layers[2].alone.dev_bits)
    torch.testing.assert_close(*tags, atol=1e-2, rtol=0)
    assert gaps[1] == pytest.approx(gaps[0], abs=1e-3)
