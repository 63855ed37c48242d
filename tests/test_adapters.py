"""Adapters against stock peft, LoRA, and gradients that add up over parts of a batch."""

import shutil

import peft
import pytest
import torch
import toy
import transformers
from families import edit_json, save_family
from safetensors.torch import load_file
from test_tuning import TASKS

from wordprobe import WordprobeError
from wordprobe.keys import Lora, Training
from wordprobe.models.checkpoints import Checkpoint
from wordprobe.models.model import Model
from wordprobe.models.settings import Compute, Loading
from wordprobe.tuning.finetune import FineTuner
from wordprobe.tuning.loop import Trainer

CPU = Compute(device="cpu")
TEXT = toy.sentences(1)[0].text
HEADS = {
    "CAUSAL_LM": transformers.AutoModelForCausalLM,
    "FEATURE_EXTRACTION": transformers.AutoModel,
    "SEQ_2_SEQ_LM": transformers.AutoModelForSeq2SeqLM,
    "SEQ_CLS": transformers.AutoModelForSequenceClassification,
}


def top_layer(folder):
    return Model(Checkpoint(folder), CPU).vectors([TEXT], [2], torch.float32)[0, :, :32]


def stock_layer(model, base):
    aligner = Model(Checkpoint(base)).aligner
    (piece,) = aligner.pieces(aligner.tokens(TEXT))
    model = model.get_encoder() if model.config.is_encoder_decoder else model
    output = model.eval()(torch.tensor([piece.ids]), output_hidden_states=True)
    return output.hidden_states[2][0, piece.of_character]


def save_adapter(base, folder, task="FEATURE_EXTRACTION", **options):
    options = {"target_modules": "all-linear", "init_lora_weights": False} | options
    config = peft.LoraConfig(task_type=task, **options)
    model = peft.get_peft_model(HEADS[task].from_pretrained(base), config)
    model.save_pretrained(folder, save_embedding_layers=False)
    return model


def tuner(checkpoint, kind, **settings):
    training = Training(**{"steps": 3, "batch_size": 8, "learning_rate": 1e-2} | settings)
    return FineTuner(kind, checkpoint, TASKS[kind][40:], TASKS[kind][:40], training)


@pytest.mark.parametrize(
    ("family", "task", "options"),
    [
        ("bert", "SEQ_CLS", {}),
        ("bert", "CAUSAL_LM", {"bias": "all", "target_modules": ["query"]}),
        ("bert", "FEATURE_EXTRACTION", {"use_dora": True, "target_modules": ["query"]}),
        ("llama", "CAUSAL_LM", {"target_modules": ["model.layers.1.mlp.up_proj", "lm_head"]}),
        ("llama", "CAUSAL_LM", {"modules_to_save": ["embed_tokens"]}),
        ("mixtral", "CAUSAL_LM", {}),
        ("t5", "SEQ_2_SEQ_LM", {}),
    ],
)
def test_an_adapter_equals_stock_peft(models, tmp_path, family, task, options):
    base = save_family(family, models, tmp_path / "whole", HEADS[task])
    expected = stock_layer(save_adapter(base, tmp_path / "adapter", task, **options), base)
    assert (expected - top_layer(base)).abs().max() > 1e-2
    torch.testing.assert_close(top_layer(tmp_path / "adapter"), expected, atol=1e-4, rtol=0)


def test_an_adapters_copy_and_hash_cover_its_base(models, tmp_path):
    base, adapter, copy = (
        save_family("bert", models, tmp_path / "a"),
        tmp_path / "b",
        tmp_path / "c",
    )
    save_adapter(base, adapter)
    expected, checkpoint = top_layer(adapter), Checkpoint(adapter)
    checkpoint.copy_to(copy)
    assert all((copy / name).exists() for name in checkpoint.named_files())
    assert Checkpoint(copy).weights_hash() == checkpoint.weights_hash()
    save_family("bert", models, base, initializer_range=0.2)
    assert Checkpoint(copy).weights_hash() != checkpoint.weights_hash()
    shutil.rmtree(base)
    assert torch.equal(top_layer(copy), expected)
    with pytest.raises(WordprobeError, match="Correct `base_model_name_or_path`"):
        top_layer(adapter)


@pytest.mark.parametrize("layers", [1, 3])
def test_an_adapter_of_another_base_is_refused(models, tmp_path, layers):
    other = save_family("llama", models, tmp_path / "other", num_hidden_layers=layers)
    save_adapter(other, tmp_path / "adapter", "CAUSAL_LM", target_modules=["q_proj"])
    save_family("llama", models, tmp_path / "whole")
    edit_json(tmp_path / "adapter/adapter_config.json", base_model_name_or_path="../whole")
    with pytest.raises(WordprobeError, match="does not fit its base model"):
        top_layer(tmp_path / "adapter")


def test_bfloat16_runs_an_adapter_beside_the_weights(models, tmp_path):
    save_adapter(models["bert"], tmp_path)
    encoder = Model(Checkpoint(tmp_path, Loading(precision="bfloat16")), device=torch.device("cpu"))
    found = encoder.vectors([TEXT], [2], torch.float32)[0]
    assert any("lora_A" in name for name in encoder._backend._model.state_dict())
    torch.testing.assert_close(found, top_layer(tmp_path), atol=0.2, rtol=0)


def test_lora_learns_resumes_and_is_read_by_stock_peft(models, tmp_path):
    base, folder = models["bert"], tmp_path / "tuned"
    lora = tuner(Checkpoint(base), "tagging", lora=Lora(), steps=120, batch_size=16)
    lora.fit(0, folder, tmp_path / "work", CPU)
    assert lora.result().scores["f1"].value > 75 and lora.result().lora_rank == 8
    head = transformers.AutoModelForTokenClassification
    stock = head.from_pretrained(base, num_labels=len(lora.objective.labels))
    expected = stock_layer(peft.PeftModel.from_pretrained(stock, folder), base)
    torch.testing.assert_close(top_layer(folder), expected, atol=1e-4, rtol=0)

    for name in ("first", "restored"):  # the second finds every step done
        short = tuner(Checkpoint(folder), "tagging", lora=Lora(targets=("query",)))
        short.fit(0, tmp_path / name, tmp_path, Compute(device="cpu", checkpoint_seconds=0))
    assert torch.equal(top_layer(tmp_path / "first"), top_layer(tmp_path / "restored"))
    trained = {name.split("/")[0] for name in load_file(tmp_path / "0.safetensors")}
    assert all("query.lora_" in name or name.startswith("classifier") for name in trained)


def test_lora_keeps_the_base_in_bfloat16_and_trains_in_float32(models, tmp_path):
    checkpoint = Checkpoint(save_family("llama", models, tmp_path), Loading(precision="bfloat16"))
    lora = tuner(checkpoint, "classification", lora=Lora())
    model, _ = lora.load()
    types = {(parameter.requires_grad, parameter.dtype) for parameter in model.parameters()}
    assert types == {(False, torch.bfloat16), (True, torch.float32)}
    with torch.autocast("cpu", torch.bfloat16):
        model(**lora.objective.collate(lora.items[:2])).loss.backward()
    assert all(p.grad is not None for p in model.parameters() if p.requires_grad)


def test_lora_under_the_pretraining_heads(models, tmp_path):
    base = models["bert"]
    for name in ("once", "twice"):
        tuner(Checkpoint(base), "pretraining", lora=Lora()).fit(0, tmp_path / name, tmp_path, CPU)
        assert (top_layer(tmp_path / name) - top_layer(base)).abs().max() > 1e-2
        base = tmp_path / name


def test_an_unknown_target_is_named(models, tmp_path):
    with pytest.raises(WordprobeError, match=r"no linear map 'q_proj'\. Choose from dense, key"):
        tuner(Checkpoint(models["bert"]), "qa", lora=Lora(targets=("q_proj",))).load()


@pytest.mark.parametrize("kind", ["tagging", "classification", "qa", "pretraining"])
def test_a_batch_in_parts_is_the_same_batch(models, tmp_path, kind):
    folder = shutil.copytree(models["bert"], tmp_path / "model")
    edit_json(folder / "config.json", hidden_dropout_prob=0.0, attention_probs_dropout_prob=0.0)
    losses, sizes = [], []
    for size in (None, 3):
        torch.manual_seed(0)
        parts = tuner(Checkpoint(folder), kind, micro_batch_size=size)
        model = parts.objective.load_model(Checkpoint(folder))
        model.bert.embeddings.register_forward_hook(lambda *seen: sizes.append(len(seen[-1])))
        trainer = Trainer(model, parts.objective, CPU, "float32")
        losses.append(trainer.train(parts.items, 0, tmp_path / f"state{size}"))
    assert sizes == [8] * 3 + [3, 3, 2] * 3
    assert losses[1] == pytest.approx(losses[0], abs=1e-4)
