seed: 0
model:
  name: tiny
  revisions:
    google-bert/bert-base-chinese: 8f23c25b06e129b6c986331a13d8d025a92cf0ea
  display_name: null
  tokens: auto
  start_token: true
  trust_remote_code: false
further_models:
  other:
    name: tiny2
corpora:
- toy
tasks:
- pos
reprobe:
- toy
controls: []
skip:
- knockout
erasure: {}
induce: {}
measures: {}
more_measures: {}
repeats: 1
precision: float32
compute:
  device: cpu
  batch_tokens: null
  ray_address: null
tracking:
  experiment: wordprobe
attention:
  protocol: published
  characters: 500
features:
  layers: null
  dtype: float16
  store: true
probe:
  recipe: converged
  decoding: boundary
  c: 0.01
  c_choices: []
  paper:
    updates: 6414
  selectivity: false
  description_length: false
gaps:
  characters: 100000
  curve:
    sizes:
    - 500
    samples: 2
    ngram_sizes: []
  c_choices: []
steering:
  characters:
    train: 600
    test: 600
knockout:
  characters: 8000
  windows: 3
ablation:
  corpus: toy
  heads: 2
  draws: 2
corpus:
  toy:
    train:
      path: toy.txt
      shared: true
    stand_in: a toy
    characters:
      train: 1200
      dev: 400
      test: 1200
  other:
    train: other.txt
task:
  pos:
    kind: tagging
    data:
      train:
        path: toy.txt
        shared: true
    training:
      steps: 6
      batch_size: 8
      learning_rate: 0.003
  mood:
    kind: classification
    data:
      train: mood.csv
    training:
      steps: 6
      batch_size: 8
      learning_rate: 0.003
