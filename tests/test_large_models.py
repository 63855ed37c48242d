"""What a large model on a GPU needs, tried with tiny models on pretend ones."""

import shutil
from contextlib import contextmanager, nullcontext
from types import MethodType
from unittest import mock

import accelerate
import families
import frozen
import numpy as np
import pandas
import pytest
import torch
import toy
import transformers
from pretend_gpu import pretend_gpu
from safetensors.torch import load_file, save_file
from torch.utils._python_dispatch import TorchDispatchMode

import wordprobe
from wordprobe import WordprobeError
from wordprobe.models import checkpoints

pytestmark = pytest.mark.xdist_group("large_models")
SENTENCES = [list(sentence.words) for sentence in frozen.noisy(120)]
TEXTS = ["".join(words) for words in SENTENCES]
CAUSAL, MASKED = transformers.AutoModelForCausalLM, transformers.AutoModelForMaskedLM


@pytest.fixture(autouse=True)
def no_model_is_kept():
    """One that lies on a pretend device must not outlive it."""
    wordprobe.release_model()
    yield
    wordprobe.release_model()


@pytest.fixture(scope="module")
def qwen(models, tmp_path_factory):
    folder = tmp_path_factory.mktemp("qwen")
    return families.save_family("qwen3", models, folder, CAUSAL, num_hidden_layers=4)


def in_memory(folder, auto_class=CAUSAL, **options):
    network = auto_class.from_pretrained(folder, use_kernels=False, **options)
    return network, transformers.AutoTokenizer.from_pretrained(folder)


def vectors(model, **options):
    return np.concatenate(wordprobe.encode(TEXTS[:8], model=model, **options), axis=1)


def weight_bytes(folder):
    return sum(weight.nbytes for weight in load_file(folder / "model.safetensors").values())


@contextmanager
def calls_of(module_class):
    """Yield a list that gets each such module as it runs, with its first input."""
    calls = []

    def note(module, inputs):
        if isinstance(module, module_class):
            calls.append((module, inputs[0]))

    with torch.nn.modules.module.register_module_forward_pre_hook(note):
        yield calls


@pytest.mark.parametrize("kind", ["cuda", "mps"])
def test_a_model_is_loaded_without_kernels_from_the_hub(qwen, kind):
    expected = vectors(qwen, device="cpu")
    with pretend_gpu(kind), mock.patch("transformers.modeling_utils.kernelize") as kernelize:
        np.testing.assert_allclose(vectors(qwen), expected, atol=1e-5)
    kernelize.assert_not_called()


def test_a_callers_kernels_are_not_measured_and_stay(qwen):
    network, tokenizer = in_memory(qwen)
    layer, ids = network.model.layers[1], torch.tensor([[5, 6, 7]])
    layer.post_attention_layernorm.forward = lambda states: states  # the caller's own change
    expected = vectors((network, tokenizer))
    rotary = layer.self_attn._kernel_funcs.values()
    for part, kernel in [
        (layer.input_layernorm, lambda _, states: 3 * states),
        *(
            (function, lambda _, query, key, *__: (key.repeat(1, 2, 1, 1), key))
            for function in rotary
        ),
    ]:
        part.forward, part._kernel_repo = MethodType(kernel, part), "kernels/some"
    network._use_kernels = True
    before = network(ids).logits
    np.testing.assert_array_equal(vectors((network, tokenizer)), expected)
    assert torch.equal(network(ids).logits, before) and network.use_kernels
    assert abs(expected - vectors(qwen)).max() > 0.01


def as_fp8(weights):
    for name in [name for name in weights if name.endswith("_proj.weight")]:
        small = (weights[name] / 0.37).to(torch.float8_e4m3fn)
        scales = torch.full([size // 8 for size in small.shape], 0.37)
        yield name, small.float() * 0.37, {name: small, f"{name}_scale_inv": scales}


def as_mxfp4(weights):
    """Two numbers to a byte, and a power of two for each 32."""
    sizes = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6])
    for name in [name for name in weights if name.endswith(("gate_up_proj", "down_proj"))]:
        codes = torch.randint(16, weights[name].mT.shape).unflatten(-1, (-1, 32))
        blocks = (codes[..., ::2] + 16 * codes[..., 1::2]).to(torch.uint8)
        scales = torch.full(blocks.shape[:-1], 127 - 5, dtype=torch.uint8)
        whole = torch.cat([sizes, -sizes])[codes].flatten(-2).mT.contiguous() / 2**5
        yield name, whole, {f"{name}_blocks": blocks, f"{name}_scales": scales}


@pytest.mark.parametrize(
    ("family", "quantise", "stated"),
    [
        ("qwen3", as_fp8, {"quant_method": "fp8", "weight_block_size": [8, 8]}),
        ("gpt_oss", as_mxfp4, {"quant_method": "mxfp4"}),
    ],
)
def test_quantised_weights_are_expanded_on_any_machine(models, tmp_path, family, quantise, stated):
    plain = families.save_family(family, models, tmp_path / "plain", CAUSAL, intermediate_size=64)
    small = shutil.copytree(plain, tmp_path / "small")
    expanded, stored = (load_file(folder / "model.safetensors") for folder in (plain, small))
    for name, whole, parts in list(quantise(expanded)):
        expanded[name] = whole
        stored = {key: weight for key, weight in stored.items() if key != name} | parts
    for folder, weights in ((plain, expanded), (small, stored)):
        save_file(weights, folder / "model.safetensors", {"format": "pt"})
    families.edit_json(small / "config.json", quantization_config=stated)
    expected = vectors(plain)
    np.testing.assert_allclose(vectors(small), expected, atol=1e-4)
    with pretend_gpu(), mock.patch("transformers.utils.is_triton_available", return_value=True):
        for device in ("cuda", "cpu"):
            np.testing.assert_allclose(vectors(small, device=device), expected, atol=1e-4)


def test_fp8_with_a_short_last_block_is_refused(qwen, tmp_path):
    folder = shutil.copytree(qwen, tmp_path / "small")
    weights, name = load_file(folder / "model.safetensors"), "model.layers.0.mlp.up_proj.weight"
    weights |= {name: weights[name].to(torch.float8_e4m3fn), f"{name}_scale_inv": torch.ones(2, 1)}
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    stated = {"quant_method": "fp8", "weight_block_size": [32, 32]}
    families.edit_json(folder / "config.json", quantization_config=stated)
    with pytest.raises(WordprobeError, match="no whole number of blocks"):
        vectors(folder)


def test_a_hook_on_the_head_changes_the_fingerprint_and_a_failing_one_is_named(qwen):
    def fingerprint():
        return wordprobe.run_measure("steering", SENTENCES, model=model, max_chars=400)[
            "fingerprint"
        ].iloc[0]

    model = in_memory(qwen)
    plain = {fingerprint(), fingerprint()}
    model[0].lm_head.register_forward_hook(lambda _, __, logits: 3 * logits)
    assert len(plain) == 1 and fingerprint() not in plain
    model[0].model.layers[0].register_forward_hook(lambda _, __, states: states + torch.ones(32))
    with pytest.raises(WordprobeError, match="Check your hooks"):
        vectors(model, precision="bfloat16")


def test_a_command_runs_in_its_precision_and_its_probes_keep_it(qwen, tmp_path, cli):
    (corpus := tmp_path / "corpus").write_text(toy.as_words(toy.sentences(120)))
    out, flags = tmp_path / "out", ("--model", qwen, "--max-chars", 400, "--layers", 2)
    with pretend_gpu(), calls_of(torch.nn.Linear) as calls:
        cli("probe", corpus, "--out", out, *flags, "--precision", "bfloat16")
        for use in (wordprobe.segment, wordprobe.view_layers, wordprobe.tag_characters):
            wordprobe.release_model()
            list(use("猫看书", out))
        assert {(m.weight.dtype, m.weight.device.type) for m, _ in calls} == {
            (torch.bfloat16, "cuda")
        }
    assert "precision: bfloat16" in (out / "wordprobe-run/params.yaml").read_text()
    wordprobe.init_project(tmp_path / "study", model=qwen, precision="bfloat16")
    assert "precision: bfloat16" in (tmp_path / "study/params.yaml").read_text()
    with mock.patch.object(torch.cpu, "get_capabilities", dict):  # a CPU without bfloat16
        assert next(wordprobe.segment("猫看书", out)).replace(" ", "") == "猫看书"


def test_a_network_in_float16_is_not_copied_on_its_card(qwen, tmp_path):
    expected = vectors(qwen)
    with pretend_gpu(), calls_of(torch.nn.Linear) as calls:
        model = in_memory(qwen, dtype=torch.float16, device_map="cuda")
        np.testing.assert_allclose(vectors(model), expected, atol=0.03)
        wordprobe.steer(SENTENCES, out=tmp_path, model=model, max_chars=400)
        own = {weight.data_ptr() for weight in model[0].parameters()}
        assert {module.weight.data_ptr() for module, _ in calls} <= own
    assert "precision: float16" in (tmp_path / "wordprobe-run/params.yaml").read_text()


def untrained_measures(model, is_masked):
    measures = ["attention", "probe", "gaps", "steering", "induce"]
    settings = {"gaps": {"c_choices": [], "curve": {"sizes": [], "ngram_sizes": []}}}
    settings["induce"] = {"characters": 100}
    if is_masked:
        measures += ["knockout"]
    settings["erasure"] = {"layers": [2]}
    run = wordprobe.run([*measures, "erasure"], model, SENTENCES, settings=settings, max_chars=400)
    return run.cells["value"]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["qwen", "bert"])
def test_a_model_on_two_cards_gives_the_cells_of_one(qwen, models, kind):
    folder, auto_class = (qwen, CAUSAL) if kind == "qwen" else (models["bert"], MASKED)
    expected = untrained_measures(folder, kind == "bert")
    assert {"steering", "erasure", "attention"} <= {cell.split("/")[0] for cell in expected.index}
    wordprobe.release_model()
    with pretend_gpu(cards=2, free_bytes=weight_bytes(folder)):
        room = dict.fromkeys((0, 1), int(0.8 * weight_bytes(folder)))
        spread = in_memory(folder, auto_class, device_map="auto", max_memory=room)
        for model in (folder, spread):
            with calls_of(torch.nn.Linear) as calls:
                found = untrained_measures(model, kind == "bert")
            assert {module.weight.device.index for module, _ in calls} == {0, 1}
            pandas.testing.assert_series_equal(found, expected, atol=2e-3, rtol=0)


def test_a_model_is_spread_only_if_it_must_be_and_can_be(qwen):
    expected, size = vectors(qwen), weight_bytes(qwen)
    for free, device, cards in (
        (size, "auto", {0, 1}),
        (2 * size, "auto", {0}),
        (size, "cuda:1", {1}),
    ):
        wordprobe.release_model()
        with pretend_gpu(cards=2, free_bytes=free), calls_of(torch.nn.Linear) as calls:
            np.testing.assert_allclose(vectors(qwen, device=device), expected, atol=1e-5)
            assert {module.weight.device.index for module, _ in calls} == cards
    with pretend_gpu(cards=2, free_bytes=size // 2):
        with pytest.raises(WordprobeError, match=r"these 2 GPUs\. Give --precision bfloat16"):
            vectors(qwen)
        by_hand = in_memory(qwen)
        by_hand[0].model.layers[0].cuda()
        with pytest.raises(WordprobeError, match="device_map"):
            vectors(by_hand)
    offloaded = in_memory(qwen)
    accelerate.cpu_offload(offloaded[0], torch.device("cpu"))
    with pytest.raises(WordprobeError, match="offloaded"):
        vectors(offloaded)


@pytest.mark.parametrize("on_gpu", [False, True])
def test_few_tokens_are_padding_and_the_head_runs_alone(qwen, on_gpu, monkeypatch):
    monkeypatch.setattr("wordprobe.models.language_head.LOGITS_AT_ONCE", 1000)  # a few rows
    random = np.random.default_rng(0)
    lengths = np.minimum(random.lognormal(2, 0.8, 200).astype(int) + 1, 30)
    words = [word for sentence in SENTENCES for word in sentence]
    sentences = [list(random.choice(words, length)) for length in lengths]
    model = in_memory(qwen)
    with pretend_gpu() if on_gpu else nullcontext():
        model[0].to("cuda" if on_gpu else "cpu")
        masks = []
        model[0].model.register_forward_pre_hook(
            lambda _, __, named: masks.append(named.get("attention_mask")), with_kwargs=True
        )
        with calls_of(torch.nn.Embedding) as passes:
            wordprobe.word_surprisal(sentences, model=model, method="tokens")
        real = sum(int(mask.sum()) for mask in masks if mask is not None)
    assert sum(ids.numel() for _, ids in passes) <= 1.15 * real


@pytest.fixture
def large(qwen, tmp_path, monkeypatch):
    """A Qwen3 in bfloat16, which counts as large."""
    monkeypatch.setattr(checkpoints, "LARGE_BYTES", 0)
    for part in in_memory(qwen, dtype=torch.bfloat16):
        part.save_pretrained(tmp_path / "qwen")
    return tmp_path / "qwen"


def large_project(root, model, **changes):
    settings = {"precision": "bfloat16", "compute.device": "auto", "tasks": ["mood"]}
    settings |= {"skip": ["gaps", "floors", "knockout"], "attention.characters": 300}
    settings["corpus.toy.characters"] = {"train": 600, "dev": 200, "test": 600}
    toy.make_project(root, model, **settings | changes)
    (root / "toy.txt").write_text(toy.as_tagged(frozen.noisy(500)))
    return root


@pytest.mark.slow
def test_a_study_in_bfloat16_with_steering_lora_and_controls(large, tmp_path):
    changes = {"controls": ["random", "ablate_best"], "task.mood.training.lora": {"rank": 2}}
    root = large_project(tmp_path / "study", large, **changes)
    with pretend_gpu():
        toy.run_here(root)
    for control in changes["controls"]:
        weights = load_file(root / f"models/_wordprobe/{control}/model.safetensors")
        assert {weight.dtype for weight in weights.values()} == {torch.bfloat16}
    cells, params = toy.cells(root), {"precision": "float32", "tasks": [], "compute.device": "cpu"}
    base, tuned = (vectors(root / "models/_wordprobe" / name) for name in ("base", "mood"))
    assert abs(tuned - base).max() > 0.01 and cells["shift/mood/all"]["value"]
    toy.run_here(exact := large_project(tmp_path / "exact", large, **params))
    found, expected = (
        float(c["steering/base/toy/all"]["value"]) for c in (cells, toy.cells(exact))
    )
    assert found == pytest.approx(expected, rel=0.1)


def test_a_large_model_stays_off_the_host(large, tmp_path):
    class NotingDraws(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            if function.__name__.startswith(("normal_", "uniform_")) and not args[0].is_meta:
                drawn.append(tuple(args[0].shape))
            return function(*args, **(kwargs or {}))

    drawn = []
    root = large_project(tmp_path / "study", large, **{"task.mood.training.lora": {"rank": 2}})
    with pretend_gpu() as fetched:
        with calls_of(torch.nn.Linear) as calls:
            toy.run_here(root, "check", "snapshot", "task", "starts")
        assert not calls
        with NotingDraws():
            toy.run_here(root, "finetune")
    adapter = load_file(root / "models/_wordprobe/mood/adapter_model.safetensors")
    (head,) = (weight for name, weight in adapter.items() if "score" in name)
    assert 0.05 < head.std() < 0.2  # the config's `initializer_range` is 0.1
    base = {tuple(weight.shape) for weight in load_file(large / "model.safetensors").values()}
    assert tuple(head.shape) in drawn and not base & set(map(tuple, fetched))
    assert not {shape for shape in base if len(shape) == 2} & set(drawn)


def test_the_disk_must_hold_a_tuned_model_in_float32(large, tmp_path):
    root = large_project(tmp_path / "study", large)
    toy.run_here(root, "check", "snapshot", "task", "starts")
    # It is saved once, and its state has the weights and two moments. The files are half as wide.
    too_little = shutil.disk_usage(root)._replace(free=4 * 2 * weight_bytes(large) - 1)
    with pretend_gpu(), mock.patch("shutil.disk_usage", return_value=too_little):  # noqa: SIM117
        with pytest.raises(WordprobeError, match="of disk"):
            toy.run_here(root, "finetune")
    toy.edit_params(root, {"precision": "float16"})
    with pytest.raises(WordprobeError, match="float16 cannot be tuned"):
        toy.run_here(root, "check")
