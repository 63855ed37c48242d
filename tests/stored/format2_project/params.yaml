seed: 0
model:
  name: tiny
  revisions:
    google-bert/bert-base-chinese: 8f23c25b06e129b6c986331a13d8d025a92cf0ea
  trust_remote_code: false
  tokens: auto
  start_token: true
  display_name: null
further_models:
  other:
    name: tiny2
corpora:
- toy
tasks:
- pos
reprobe:
- toy
controls:
- ablate_best
skip: []
repeats: 1
precision: float32
attention:
  protocol: published
  characters: 1500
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
    learning_rate: 2.0e-05
    decay: 0.05
    dropout: 0.1
    epochs: 3
    batch_size: 8
    updates: 6414
  selectivity: false
  description_length: false
gaps:
  characters: 100000
  curve:
    sizes:
    - 500
    samples: 2
    ngram_sizes:
    - 4000
knockout:
  characters: 8000
  windows: 3
erasure:
  toy:
    layers:
    - 2
induce:
  toy:
    characters: 100
ablation:
  corpus: toy
  heads: 2
  draws: 2
compute:
  device: cpu
  batch_tokens: null
  ray_address: null
  checkpoint_seconds: 300
tracking:
  experiment: wordprobe
corpus:
  toy:
    train:
      path: toy.txt
      shared: true
    stand_in: a toy
    characters:
      train: 2500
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
