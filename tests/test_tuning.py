"""Each kind of head learns a toy task, and its data is what BERT's recipe says."""

from collections import Counter

import numpy as np
import pytest
import torch
import toy
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from wordprobe import WordprobeError
from wordprobe.corpora.formats.squad import read_squad
from wordprobe.corpora.records import Example, Span
from wordprobe.corpora.text import parse_document
from wordprobe.keys import Training
from wordprobe.models.checkpoints import Checkpoint
from wordprobe.models.settings import Compute
from wordprobe.tuning import loop
from wordprobe.tuning.finetune import FineTuner
from wordprobe.tuning.objectives import (
    IGNORED,
    Classification,
    QuestionAnswering,
    Tagging,
    character_tags,
    marked_text,
    tagged_spans,
)
from wordprobe.tuning.pretraining import Pretraining

TAGGED = [Example(s.text, spans=tuple(s.word_spans())) for s in toy.sentences(900)]
TASKS = {
    "tagging": TAGGED,
    "classification": [Example(text, label=str(label)) for text, label in toy.reviews(900)],
    "pair": [Example("看书", text, str(label)) for text, label in toy.reviews(900)],
    "qa": read_squad(parse_document(toy.squad(900).encode(), "toy"), Counter()),
    "pretraining": TAGGED,
}


def tuner(folder, task, **settings):
    training = Training(**{"steps": 120, "batch_size": 16, "learning_rate": 3e-3} | settings)
    kind = "classification" if task == "pair" else task
    return FineTuner(kind, Checkpoint(folder), TASKS[task][100:], TASKS[task][:100], training)


@pytest.mark.parametrize(
    ("kind", "task", "least"),
    [
        *(("bert", task, 90) for task in ("tagging", "classification", "pair", "qa")),
        ("bert", "pretraining", 25),
        ("xlmr", "tagging", 90),
        ("gpt2", "classification", 90),
    ],
)
@pytest.mark.slow
def test_a_tiny_model_learns(models, tmp_path, kind, task, least):
    tuning = tuner(models[kind], task, steps={"pretraining": 400, "tagging": 200}.get(task, 100))
    tuning.fit(0, tmp_path / "tuned", tmp_path)
    result = tuning.result()
    assert result.learned and result.scores[result.metric].value > least
    before, after = (Checkpoint(folder).model() for folder in (models[kind], tmp_path / "tuned"))
    assert not torch.equal(
        before.get_input_embeddings().weight, after.get_input_embeddings().weight
    )


def test_tuning_starts_from_the_base_weights_and_can_fail_to_learn(models, tmp_path):
    tuning = tuner(
        models["bert"], "tagging", steps=None, epochs=1, batch_size=300, learning_rate=1e-12
    )
    tuning.fit(0, tmp_path / "tuned", tmp_path)
    assert not tuning.result().learned and tuning.result().steps == 3
    ids = torch.tensor([[7, 8, 9]])
    before, after = (Checkpoint(f).model()(ids)[0] for f in (models["bert"], tmp_path / "tuned"))
    torch.testing.assert_close(before, after)


@pytest.mark.parametrize("task", ["tagging", "pretraining"])
def test_a_broken_run_ends_as_an_unbroken_one(models, tmp_path, monkeypatch, task):
    compute, backward, begun = Compute(checkpoint_seconds=0), loop.Trainer.backward, []
    tuner(models["bert"], task, steps=8).fit(0, tmp_path / "whole", tmp_path / "a")

    def interrupted(trainer, batch):
        begun.append(batch)
        if len(begun) == 6:
            raise KeyboardInterrupt
        return backward(trainer, batch)

    monkeypatch.setattr(loop.Trainer, "backward", interrupted)
    with pytest.raises(KeyboardInterrupt):
        tuner(models["bert"], task, steps=8).fit(0, tmp_path / "resumed", tmp_path / "b", compute)
    tuner(models["bert"], task, steps=8).fit(0, tmp_path / "resumed", tmp_path / "b", compute)
    assert len(begun) == 9  # only the step that was broken off is taken again
    whole, resumed = (load_file(tmp_path / n / "model.safetensors") for n in ("whole", "resumed"))
    torch.testing.assert_close(whole, resumed, atol=0, rtol=0)


@pytest.mark.parametrize(
    ("schedule", "share"),
    [
        ({"warmup": 0.34}, lambda n: min((n + 1) / 2, 1, 1.5 - n / 4)),
        ({"warmup_steps": 3, "schedule": "constant"}, lambda n: min((n + 1) / 3, 1)),
    ],
)
def test_tuning_agrees_with_a_plain_loop_on_stock_transformers(models, tmp_path, schedule, share):
    """Without dropout, and with the whole set in each batch, nothing is left to chance."""
    dropouts = {"hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0}
    stock = AutoModelForSequenceClassification.from_pretrained(models["bert"], **dropouts)
    tokenizer = AutoTokenizer.from_pretrained(models["bert"])
    for part in (stock, tokenizer):
        part.save_pretrained(tmp_path)
    examples = TASKS["classification"][:16]
    rates = {"learning_rate": 3e-3, "head_learning_rate": 2e-2, "weight_decay": 0.5}
    training = Training(steps=6, batch_size=16, **schedule, **rates)
    tuning = FineTuner("classification", Checkpoint(tmp_path), examples, examples, training)
    model = tuning.objective.load_model(Checkpoint(tmp_path))
    model.classifier.load_state_dict(stock.classifier.state_dict())
    trainer = loop.Trainer(model, tuning.objective, Compute(device="cpu"), "float32")
    losses = trainer.train(tuning.items, 0, tmp_path / "state")

    batch = tokenizer([e.text for e in examples], padding=True, return_tensors="pt")
    labels = torch.tensor([int(e.label) for e in examples])
    optimiser = torch.optim.AdamW(
        {
            "params": parameter,
            "lr": 2e-2 if name.startswith("classifier") else 3e-3,
            "weight_decay": 0 if "bias" in name or "LayerNorm" in name else 0.5,
        }
        for name, parameter in stock.named_parameters()
    )
    shares = torch.optim.lr_scheduler.LambdaLR(optimiser, share)
    for loss in losses:
        expected = stock(**batch, labels=labels).loss
        assert loss == pytest.approx(expected.item(), abs=1e-5)
        optimiser.zero_grad()
        expected.backward()
        torch.nn.utils.clip_grad_norm_(stock.parameters(), 1)
        optimiser.step()
        shares.step()
    torch.testing.assert_close(model(**batch).logits, stock(**batch).logits, atol=1e-4, rtol=0)


def test_embeddings_that_a_head_shares_learn_at_the_encoders_rate(models, tmp_path):
    rates = {"learning_rate": 1e-12, "head_learning_rate": 0.1}
    tuner(models["bert"], "pretraining", steps=1, **rates).fit(0, tmp_path / "tuned", tmp_path)
    before, after = (
        load_file(f / "model.safetensors") for f in (models["bert"], tmp_path / "tuned")
    )
    moved = {name for name in before if not torch.allclose(before[name], after[name], atol=1e-6)}
    assert {name.split(".")[0] for name in moved} == {"cls"}


@pytest.mark.parametrize(
    ("keys", "shares"),
    [
        ({"warmup": 1 / 3}, [0.5, 1, 1, 0.75, 0.5, 0.25]),
        ({"warmup": 0.9, "warmup_steps": 2}, [0.5, 1, 1, 0.75, 0.5, 0.25]),
        ({"warmup_steps": 4, "schedule": "constant"}, [0.25, 0.5, 0.75, 1, 1, 1]),
        ({"warmup_steps": 0, "schedule": "constant"}, [1] * 6),
        ({"warmup_steps": 8}, [0.125, 0.25, 0.375, 0.5, 0.625, 0.75]),
    ],
)
def test_the_schedule_by_hand(keys, shares):
    assert Training(steps=6, **keys).rate_shares(6) == shares


def test_tags_and_spans():
    assert all(tagged_spans(character_tags(e)) == set(e.spans) for e in TAGGED[:50])
    assert tagged_spans(["B-a", "E-b", "B-a", "O", "E-a", "B-a", "S-b"]) == {(6, 7, "b")}


@pytest.mark.parametrize("kind", ["bert", "xlmr"])
def test_perfect_token_tags_score_perfectly(encoders, kind):
    example = Example(
        "图书馆猫看学生" * 6, spans=(Span(0, 3, "n"), Span(3, 4, "n"), Span(40, 42, "x"))
    )
    objective = Tagging(encoders[kind].aligner, [example], Training(steps=1, max_tokens=16))
    items = objective.items([example])
    scores, _ = objective.evaluate(lambda _: [item["labels"] for item in items], [example])
    assert len(items) > 1 and scores == {"f1": [(6, 6)]}


def test_long_pairs_are_cut_on_the_longer_side_and_counted(encoders):
    aligner, example = encoders["bert"].aligner, Example("猫" * 40, "看书", "x")
    objective = Classification(aligner, [example], Training(steps=1, max_tokens=16))
    (item,) = objective.items([example])
    stock = aligner.tokenizer(
        example.text, example.pair, truncation=True, max_length=16, return_token_type_ids=True
    )
    assert (item["input_ids"], item["token_type_ids"]) == (stock.input_ids, stock.token_type_ids)
    assert objective.notes == {"truncated": 1}


def test_both_winograd_spans_are_marked_and_survive_truncation(encoders):
    aligner = encoders["bert"].aligner
    example = Example("看" * 30 + "学生看他们。", label="x", spans=(Span(30, 32), Span(33, 35)))
    assert marked_text(example).endswith("_学生_看[他们]。")
    (item,) = Classification(aligner, [example], Training(steps=1, max_tokens=16)).items([example])
    assert "".join(aligner.tokenizer.convert_ids_to_tokens(item["input_ids"])).endswith(
        "_学生_看[他们][SEP]"
    )


@given(size=st.integers(1, 90), start=st.integers(0, 89), length=st.integers(1, 6))
def test_answer_offsets_round_trip(encoders, size, start, length):
    text = "".join(e.text for e in TAGGED[:12])[:size]
    start, end = start % size, min(start % size + length, size)
    example = Example(text, "看书", spans=(Span(start, end, text[start:end]),))
    objective = QuestionAnswering(
        encoders["bert"].aligner, [example], Training(steps=1, max_tokens=20)
    )
    items = objective.items([example])
    logits = [torch.eye(20)[[item["start_positions"], item["end_positions"]]] for item in items]
    assert objective.evaluate(lambda _: logits, [example])[0] == {"f1": [(1, 1)], "em": [(True, 1)]}
    for item in filter(lambda item: item["start_positions"], items):
        ids = item["input_ids"][item["start_positions"] : item["end_positions"] + 1]
        assert "".join(objective.aligner.tokenizer.convert_ids_to_tokens(ids)) == text[start:end]


def masked(aligner, masking, examples=TAGGED):
    objective = Pretraining(aligner, examples, Training(steps=1, masking=masking))
    items = objective.items(examples) * 10
    return items, objective.prepare(items, np.random.default_rng(0))


@pytest.mark.parametrize("masking", ["character", "word"])
def test_masking_rates(encoders, masking):
    tokenizer = encoders["bert"].aligner.tokenizer
    items, prepared = masked(encoders["bert"].aligner, masking)
    before, after, labels = (
        np.concatenate([item[key] for item in batch])
        for batch, key in ((items, "input_ids"), (prepared, "input_ids"), (prepared, "labels"))
    )
    chosen, special = labels != IGNORED, np.isin(before, tokenizer.all_special_ids)
    assert not chosen[special].any() and (after == before)[~chosen].all()
    assert (labels == before)[chosen].all()
    assert chosen[~special].mean() == pytest.approx(0.15, abs=0.005)
    assert (after[chosen] == tokenizer.mask_token_id).mean() == pytest.approx(0.8, abs=0.01)
    assert (after == before)[chosen].mean() == pytest.approx(0.1, abs=0.01)


def test_whole_word_masking_never_splits_a_word(encoders):
    spans = (Span(0, 3), Span(3, 5), Span(5, 6), Span(6, 9), Span(9, 11), Span(11, 12))
    examples = [Example("图书馆学生。计算机大家。", spans=spans)] * 30

    def splits(masking):
        chosen = (
            np.array([i["labels"] for i in masked(encoders["bert"].aligner, masking, examples)[1]])
            != IGNORED
        )
        assert chosen.any()
        return (chosen[:, [1, 2, 4, 8, 9, 11]] != chosen[:, [2, 3, 5, 9, 10, 12]]).any()

    assert splits("character") and not splits("word")


def test_half_of_the_second_sentences_are_random(encoders):
    aligner = encoders["bert"].aligner
    items, _ = masked(aligner, "word")
    paragraphs = "|".join(example.text for example in TAGGED)
    follows = {0: [], 1: []}
    for item in items[: len(items) // 10]:
        text = aligner.tokenizer.decode(item["input_ids"], skip_special_tokens=True).replace(
            " ", ""
        )
        follows[item["next_sentence_label"]].append(text in paragraphs)
    assert all(follows[0]) and not any(follows[1])
    assert len(follows[1]) / (len(items) // 10) == pytest.approx(0.5, abs=0.05)


def test_pretraining_refuses_a_model_without_berts_heads(models, tmp_path):
    with pytest.raises(WordprobeError, match="needs BERT's"):
        tuner(models["gpt2"], "pretraining").fit(0, tmp_path, tmp_path)
