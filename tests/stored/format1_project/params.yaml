# A study of the toy language.

seed: 0  # for the pools, the samples and all training

model:
  name: tiny  # any encoder or decoder, on the hub or in a folder
  revisions:  # the commit to use for each name; any other gets its latest
    google-bert/bert-base-chinese: 8f23c25b06e129b6c986331a13d8d025a92cf0ea
  trust_remote_code: false  # true lets the model run code that came with it

# These lists choose what runs. The names are defined under `corpus` and `task` below.
corpora: [toy]  # attention and probes for the base model
tasks: [pos, segmentation, mood]  # fine-tunings
reprobe: [toy]  # the corpora to probe again after fine-tuning
controls: [random, ablate_best, ablate_random]  # more models to probe: random (weights), ablate_best, ablate_random (heads)

repeats: 1  # fine-tunings per task, each with its own seed
precision: float32  # or bfloat16, on a GPU

attention:
  protocol: published  # what gives the paper's numbers; or equations, as the paper prints them
  characters: 1000  # null reads the whole corpus

features:
  layers: null  # all; or a list such as [4, 7], where 0 is the embeddings
  dtype: float32
  store: true  # false keeps no dump, and needs the recipe `paper`

probe:
  recipe: converged  # converged: logistic regression, solved; paper: three epochs of Adam
  decoding: boundary  # boundary: every character lands in a word; strict: well-formed words only
  c: 0.1  # inverse strength of the L2 penalty, for `converged`
  paper:
    learning_rate: 2.0e-5
    decay: 0.05
    dropout: 0.1
    epochs: 3
    batch_size: 8
    updates: 6414  # as many as on the whole of PKU, whatever the sample; null makes three passes
  selectivity: true  # true also fits each layer to random tags
  description_length: true  # true also measures how well each layer compresses the tags

ablation:  # for the controls ablate_best and ablate_random
  corpus: toy  # whose attention ranks the heads; one of `corpora`
  heads: 2
  draws: 2  # sets of random heads

compute:  # where work runs; changing these reruns nothing
  device: cpu  # or cpu, cuda, cuda:1, mps
  batch_tokens: null  # chosen for the device
  ray_address: null  # a Ray cluster for attention and features, such as auto
  checkpoint_seconds: 300  # how often fine-tuning saves its state

corpus:
  toy:
    stand_in: a toy  # 玩具
    train: &toy
      path: toy.txt
      shared: true  # the tasks read it too
    characters: {train: 1200, dev: 400, test: 600}

task:
  pos:
    kind: tagging
    data:
      train: *toy  # as above
      labels: pos
    training: &budget
      steps: 6  # enough to move the weights
      batch_size: 8
      learning_rate: 3.0e-3

  segmentation:
    kind: tagging
    data: {train: *toy, labels: words}
    training: *budget

  mood:
    kind: classification
    data:
      train: mood.csv
    # A lower rate, for no good reason.
    training: {<<: *budget, learning_rate: 1.0e-3}
