# The preset `inspect`: the study that `wordprobe inspect` makes, with no attention or fine-tuning.
# Edit a value and run `dvc repro`, or try one with `dvc exp run -S probe.c=0.03`.
# docs/reference.md has every key. `-S` needs a plus for one that is not here: `-S +gaps.look_ahead=true`.

tasks: []  # fine-tunings; see the preset `quick`
reprobe: []  # the corpora to probe again after fine-tuning
skip: [attention, knockout]  # measures to leave out; docs/reference.md lists them

task: {}
