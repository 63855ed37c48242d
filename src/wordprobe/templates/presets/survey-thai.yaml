# The preset `survey-thai`: the multilingual models on Thai.
# The probes train on the dev file of UD Thai TUD. See docs/many-models.md.
# Use no YAML anchors here: with them, `dvc exp run -S` can miss its key or change others.

model:
  name: google-bert/bert-base-multilingual-cased
  revisions:
    google-bert/bert-base-multilingual-cased: 3f076fdb1ab68d5b2880cb87a0886f315b8146f8
  display_name: mBERT
  trust_remote_code: false  # true lets the model run code that came with it
  tokens: characters  # its own would make one unknown token of most runs of Thai
  start_token: true  # true starts a decoder's text with one

further_models:
  distilmbert:
    name: distilbert/distilbert-base-multilingual-cased
    revision: 45c032ab32cc946ad88a166f7cb282f58c753c2e
    display_name: DistilmBERT
    tokens: characters
  xlmr:
    name: FacebookAI/xlm-roberta-base
    revision: e73636d4f797dec63c3081bb6ed5c7b0bb3f2089
    display_name: XLM-R
    tokens: own
  minilm:
    name: sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2
    revision: e8f8c211226b894fcb81acc59f3b34ba3efd5f42
    display_name: Multilingual MiniLM
    tokens: own

corpora: [thai]
corpus:
  thai:
    train:
      url: https://raw.githubusercontent.com/UniversalDependencies/UD_Thai-TUD/58c2058bcd542a759c03bcac4cf6e48aff27cf50/th_tud-ud-dev.conllu
      sha256: ad6a334d5cebb96e86b1d1928f30515765724e6041543833ad78393e3106dc93
    test:
      url: https://raw.githubusercontent.com/UniversalDependencies/UD_Thai-TUD/58c2058bcd542a759c03bcac4cf6e48aff27cf50/th_tud-ud-test.conllu
      sha256: 294547eb580d2d44aee73f131355f7a9cb552a93515bef24b855d7366a24e2f7
    max_length: 400
    characters: {train: 20000, dev: 4000, test: 15000}

# The method. Nothing below names a model.
seed: 0  # for the pools, the samples and all training
skip: [attention, knockout]  # measures to leave out; docs/reference.md lists them
tasks: []  # fine-tunings of the base model, defined under `task`; see the preset `quick`
task: {}
reprobe: []  # the corpora to probe again after fine-tuning

gaps:  # the gap probe: cut or no cut between two characters, alone and with n-grams
  characters: 100000  # the most of train and of dev that it uses; null for all
  c_choices: [0.0001, 0.0003, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3]  # chosen on dev; [] follows `probe`
  curve:  # the learning curve
    layer: null  # the best on dev
    sizes: [2000]  # in training characters
    samples: 3  # of each size
    ngram_sizes: []  # further sizes, for n-grams alone

ablation:  # for the controls ablate_best and ablate_random
  corpus: thai  # whose attention ranks the heads; one of `corpora`
  heads: 8
  draws: 3  # sets of random heads
  loss_characters: 8000  # the most of the test sentences, for the model's own loss
