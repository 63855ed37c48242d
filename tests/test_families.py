"""Every family equals stock transformers on single unpadded sentences, or is refused."""

import pytest
import torch
import toy
import transformers
from families import DECODERS, ENCODER_DECODERS, FAMILIES, OTHERS, save_family

from wordprobe import WordprobeError
from wordprobe.corpora.records import Example, Span
from wordprobe.keys import Lora, Training
from wordprobe.models.checkpoints import Checkpoint
from wordprobe.models.model import Model
from wordprobe.models.settings import Compute, Loading
from wordprobe.models.stock import StockModel
from wordprobe.tuning.controls import save_random, save_without_heads
from wordprobe.tuning.finetune import FineTuner

CPU = Compute(device="cpu")
SENTENCES = toy.sentences(5)
TEXTS = [sentence.text for sentence in SENTENCES]
EXAMPLES = {
    "classification": [Example(text, label=str(n % 2)) for n, text in enumerate(TEXTS)],
    "tagging": [Example(s.text, spans=tuple(s.word_spans())) for s in SENTENCES],
    "qa": [Example(text, "看", spans=(Span(0, 2, text[:2]),)) for text in TEXTS],
}
REFUSED = {
    "canine": "one vector for every four characters",
    "convbert": "other values in a padded batch than alone",
    "xlnet": "segment ids and padding on the left",
}
ATTENTION_REFUSED = {"gpt_oss": "weights do not sum to one"}  # some go to a sink, not a token
ATTENTION_REFUSED["qwen3_5_text"] = "not every layer attends"
WITHOUT_HEAD = {("bart", "tagging"), ("gemma2", "qa"), ("opt", "tagging")}
WITHOUT_HEAD |= {("gemma3_text", "qa"), ("gemma3_text", "tagging")}
QUICK = {"bart", "bert", "gpt2", "mixtral", "qwen2", "t5"}
WORKING = [
    pytest.param(family, marks=[] if family in QUICK else [pytest.mark.slow])
    for family in FAMILIES
    if family not in OTHERS
]


@pytest.fixture(scope="module")
def saved(models, tmp_path_factory):
    root = tmp_path_factory.mktemp("families")
    return lambda name: (
        root / name if (root / name).exists() else save_family(name, models, root / name)
    )


def stock_outputs(folder, family):
    """For each text, [layers, characters, width] and [layers, heads, tokens, tokens]."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    model = transformers.AutoModel.from_pretrained(folder, attn_implementation="eager")
    model = model.encoder if family in ENCODER_DECODERS else model
    for text in TEXTS:
        inputs = tokenizer(text, return_offsets_mapping=True)
        spans = list(enumerate(inputs.offset_mapping))
        covering = [max(t for t, (a, b) in spans if a <= c < b) for c in range(len(text))]
        with torch.no_grad():
            output = model(
                torch.tensor([inputs.input_ids]), output_hidden_states=True, output_attentions=True
            )
        yield torch.cat(output.hidden_states)[:, covering], torch.cat(output.attentions)


def tuned(folder, kind, target, **settings):
    training = Training(steps=1, batch_size=5, learning_rate=1e-2, **settings)
    tuner = FineTuner(kind, Checkpoint(folder), EXAMPLES[kind], EXAMPLES[kind], training)
    tuner.fit(0, target, target.parent / "work", CPU)
    return tuner


def vectors(folder):
    return Model(Checkpoint(folder, toy.BARE), CPU).vectors(TEXTS, [0, 1, 2], torch.float32)[
        ..., :32
    ]


@pytest.mark.parametrize("family", FAMILIES)
def test_features_attention_and_a_tuning_step(saved, tmp_path, family):
    folder = saved(family)
    if family in REFUSED:
        with pytest.raises(WordprobeError, match=REFUSED[family]):
            vectors(folder)
        return
    expected_vectors, expected_attention = zip(*stock_outputs(folder, family), strict=True)
    before = vectors(folder)
    torch.testing.assert_close(before, torch.cat(expected_vectors, 1), atol=1e-4, rtol=0)

    encoder = Model(Checkpoint(folder, toy.BARE), CPU)
    assert encoder.causal == (family in DECODERS or family in ATTENTION_REFUSED)
    pieces = [encoder.aligner.pieces(encoder.aligner.tokens(text))[0] for text in TEXTS]
    if family in ATTENTION_REFUSED:
        with pytest.raises(WordprobeError, match=ATTENTION_REFUSED[family]):
            dict(encoder.attention(pieces))
    else:
        expected = dict(enumerate(expected_attention))
        torch.testing.assert_close(dict(encoder.attention(pieces)), expected, atol=1e-5, rtol=0)

    # The tuned folder is a stock checkpoint, whose head gives the same in a batch as alone.
    tuner = tuned(folder, "classification", tmp_path / "tuned")
    after = torch.cat([states for states, _ in stock_outputs(tmp_path / "tuned", family)], 1)
    torch.testing.assert_close(vectors(tmp_path / "tuned"), after, atol=1e-4, rtol=0)
    assert (after - before).abs().max() > 1e-2
    model = tuner.objective.load_model(Checkpoint(folder)).eval()
    stock = transformers.AutoModelForSequenceClassification.from_pretrained(
        folder, attn_implementation="eager", num_labels=2
    )
    head = {n: p for n, p in model.named_parameters() if not n.startswith(model.base_model_prefix)}
    stock.load_state_dict(head, strict=False)
    alone = torch.cat([stock(torch.tensor([item["input_ids"]])).logits for item in tuner.items])
    together = model(**tuner.objective.collate(tuner.items)).logits
    torch.testing.assert_close(together, alone, atol=1e-4, rtol=0)


@pytest.mark.parametrize("family", WORKING)
@pytest.mark.parametrize(("kind", "lora"), [("qa", None), ("tagging", Lora())], ids=["qa", "lora"])
def test_a_tuned_model_can_be_probed_again(saved, tmp_path, family, kind, lora):
    if (family, kind) in WITHOUT_HEAD:
        with pytest.raises(WordprobeError, match="no head for this kind of task"):
            tuned(saved(family), kind, tmp_path / "tuned", lora=lora)
        return
    tuned(saved(family), kind, tmp_path / "tuned", lora=lora)
    assert (vectors(tmp_path / "tuned") - vectors(saved(family))).abs().max() > 1e-2


@pytest.mark.parametrize("family", ["bart", "llama", "modernbert", "t5"])
def test_control_models(saved, tmp_path, family):
    base = Checkpoint(saved(family))
    save_without_heads(base, [(2, 1)], tmp_path / "ablated")
    save_random(base, 1, tmp_path / "random")
    intact, ablated, random = map(vectors, (base.folder, tmp_path / "ablated", tmp_path / "random"))
    assert [torch.equal(*pair) for pair in zip(intact, ablated, strict=True)] == [True, True, False]
    assert not torch.equal(intact[0], random[0])


@pytest.mark.parametrize(("family", "causal"), [("mixtral", True), ("modernbert", False)])
def test_bfloat16_keeps_rotary_frequencies_and_causality(saved, family, causal):
    checkpoint = Checkpoint(saved(family), Loading(precision="bfloat16"))
    encoder = Model(checkpoint, device=torch.device("cpu"))
    encoder.check_attention()
    assert encoder.causal == causal
    model = encoder._backend._model
    assert {parameter.dtype for parameter in model.parameters()} == {torch.bfloat16}
    exact = dict(Checkpoint(saved(family)).model().named_buffers())
    assert any("inv_freq" in name for name in exact)
    torch.testing.assert_close(dict(model.named_buffers()), exact, atol=0, rtol=0)


def test_a_model_whose_vectors_have_another_width_is_refused(models, tmp_path):
    with pytest.raises(WordprobeError, match="hidden state of one width per layer"):
        vectors(save_family("opt", models, tmp_path, word_embed_proj_dim=16))


def test_loading_draws_no_random_numbers(models, tmp_path):
    """Though the pooler that this checkpoint lacks is drawn at random."""
    folder = save_family("albert", models, tmp_path, transformers.AutoModelForMaskedLM)
    state, encoder = torch.get_rng_state(), Model(Checkpoint(folder, toy.BARE), CPU)
    encoder.check_attention()
    assert isinstance(encoder._backend, StockModel) and torch.equal(state, torch.get_rng_state())


def test_a_decoders_head_finds_the_end_by_the_configs_padding(models, tmp_path):
    """The tokenizer would pad with another token, which the head would take for text."""
    folder = save_family("llama", models, tmp_path / "model", pad_token_id=5)
    tuner = tuned(folder, "classification", tmp_path / "tuned")
    batch = tuner.objective.collate(tuner.items)
    assert batch["input_ids"][batch["attention_mask"] == 0].unique().tolist() == [5]
