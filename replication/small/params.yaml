# Five small models whose training is known. Their weights are not published.
model: {start_with: null, start_token: true, tokens: auto, revisions: {}, name: small/masked-real, trust_remote_code: false, display_name: "masked, real text"}
further_models:
  masked_pairs: {name: small/masked-chain, display_name: "masked, character pairs"}
  decoder_real: {name: small/decoder-bpe, display_name: "decoder, real text"}
  decoder_pairs: {name: small/decoder-chain, display_name: "decoder, character pairs"}
  decoder_trigrams: {name: small/decoder-trigrams, display_name: "decoder, trigrams"}

corpora: [pku]
corpus:
  pku:
    stand_in: PKU gold, re-split
    train:
      url: https://raw.githubusercontent.com/yuikns/icwb2-data/873a51fa6234c644126d2f2c5c603a97809d2e49/gold/pku_test_gold.utf8
      sha256: 913f78b20b17ea1e154f6246644d7d624b2710641f109a15daee9d63c9fb88d4
    characters: {train: 20000, dev: 4000, test: 20000}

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

ablation:  # for the controls ablate_best and ablate_random
  corpus: pku  # whose attention ranks the heads; one of `corpora`
  heads: 8
  draws: 3  # sets of random heads
  loss_characters: 8000  # the most of the test sentences, for the model's own loss

compute:  # where work runs; changing these reruns nothing
  device: auto  # or cpu, cuda, cuda:1, mps
  batch_tokens: null  # chosen for the device
  ray_address: null  # a Ray cluster for all passes but fine-tuning, such as auto
  checkpoint_seconds: 300  # how often fine-tuning and the recipe `paper` save their state

tracking:
  experiment: wordprobe  # MLflow gets `wordprobe studies` and `wordprobe stages`
