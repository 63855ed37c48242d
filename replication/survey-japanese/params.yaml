# The preset `survey-japanese`: the multilingual models on one text under two standards of words.
# The probes train on the dev files of UD Japanese GSD and GSDLUW. See docs/many-models.md.
# Use no YAML anchors here: with them, `dvc exp run -S` can miss its key or change others.

model:
  start_with: null # that token; null takes the one that begins a document
  name: google-bert/bert-base-multilingual-cased
  revisions:
    google-bert/bert-base-multilingual-cased: 3f076fdb1ab68d5b2880cb87a0886f315b8146f8
  display_name: mBERT
  trust_remote_code: false  # true lets the model run code that came with it
  tokens: own  # auto, characters, or the model's own
  start_token: true  # true starts a decoder's text with one

further_models:
  distilmbert:
    name: distilbert/distilbert-base-multilingual-cased
    revision: 45c032ab32cc946ad88a166f7cb282f58c753c2e
    display_name: DistilmBERT
    tokens: own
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

corpora: [ja_short, ja_long]
corpus:
  ja_short:
    train:
      url: https://raw.githubusercontent.com/UniversalDependencies/UD_Japanese-GSD/7bc20119f476b552635e0640644e577b6fd3606b/ja_gsd-ud-dev.conllu
      sha256: 18d266e29336ef619787a928d89d20f2e64188be70d5b37829e3aadc5bb6b841
    test:
      url: https://raw.githubusercontent.com/UniversalDependencies/UD_Japanese-GSD/7bc20119f476b552635e0640644e577b6fd3606b/ja_gsd-ud-test.conllu
      sha256: 5f50ee6ed45c7ebda3787e593eaf5e9a225f25e53f6b4b32df778031862c843f
    max_length: 400
    characters: {train: 20000, dev: 4000, test: 10000}
  ja_long:
    train:
      url: https://raw.githubusercontent.com/UniversalDependencies/UD_Japanese-GSDLUW/bea8d1f91bcbd9bbf21eab3740bd6d3da824f83f/ja_gsdluw-ud-dev.conllu
      sha256: 6bd2417cf8b716f0705bf9bd69e6e456d4dd507e3f6fb3e2388fcf64f6fabb0c
    test:
      url: https://raw.githubusercontent.com/UniversalDependencies/UD_Japanese-GSDLUW/bea8d1f91bcbd9bbf21eab3740bd6d3da824f83f/ja_gsdluw-ud-test.conllu
      sha256: ece9979804365bac228003e859d976e48634f2f9b71dc771a2f07079e8e65659
    max_length: 400
    characters: {train: 20000, dev: 4000, test: 10000}

# The method. Nothing below names a model.
seed: 0  # for the pools, the samples and all training
skip: [attention, knockout]  # measures to leave out: attention, floors, gaps, steering, knockout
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
  corpus: ja_short  # whose attention ranks the heads; one of `corpora`
  heads: 8
  draws: 3  # sets of random heads
  loss_characters: 8000  # the most of the test sentences, for the model's own loss
controls: []  # more models to probe: random (weights), ablate_best, ablate_random (heads)

repeats: 1  # fine-tunings per task, each with its own seed
precision: float32  # or bfloat16, on a GPU or a CPU that has it

attention:
  protocol: published  # what gives the paper's numbers; or equations, as the paper prints them
  characters: 15000  # null reads the whole corpus

features:
  layers: null  # all; or a list such as [4, 7], where 0 is the embeddings
  dtype: float16  # or float32
  store: true  # false keeps no dump, and needs the recipe `paper`

probe:
  recipe: converged  # converged: logistic regression, solved; paper: three epochs of Adam
  decoding: boundary  # boundary: every character lands in a word; strict: well-formed words only
  c: 0.01  # inverse strength of the L2 penalty, for `converged`
  c_choices: []  # such as [0.001, 0.01, 0.1]: each layer then takes the best on dev
  paper:
    learning_rate: 2.0e-5
    decay: 0.05
    dropout: 0.1
    epochs: 3
    batch_size: 8
    updates: 6414  # as many as on the whole of PKU, whatever the sample; null makes three passes
  selectivity: false  # true also fits each layer to random tags
  description_length: false  # true also measures how well each layer compresses the tags

steering:  # push a layer toward "a word ends here", and see whether predictions follow
  characters: {train: 20000, test: 20000}  # the most of each; null for all

knockout:  # cut the attention between neighbours, and measure the model's own loss
  characters: 8000  # the most of the test sentences; null for all
  windows: 3  # the parts of the depth that are cut, one at a time

# Each of these runs on the corpora that it names. Try `dvc exp run -S '+erasure.pku={}'`.
erasure: {}  # erase the tags from a layer; such as {pku: {layers: [4, 7]}}
induce: {}  # segment with no probe; such as {pku: {characters: 2500}}

# Measures of your own, such as {pos_probe: {code: pos_probe.py}}. See docs/own-measure.md.
measures: {}
more_measures: {}  # for tuned and control models, such as {pos: [attention]}

compute:  # where work runs; changing these reruns nothing
  device: auto  # or cpu, cuda, cuda:1, mps
  batch_tokens: null  # chosen for the device
  ray_address: null  # a Ray cluster for all passes but fine-tuning, such as auto
  checkpoint_seconds: 300  # how often fine-tuning and the recipe `paper` save their state

tracking:
  experiment: wordprobe  # MLflow gets `wordprobe studies` and `wordprobe stages`
