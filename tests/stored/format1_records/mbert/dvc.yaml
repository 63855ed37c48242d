# The study, in the order of the method. The lists in params.yaml choose the stages.
#
# A stage depends on its code through data/stamps/code, which `check` fills with a hash of every
# module that the stage imports. So this file serves a checkout and an installed package alike.
# data/provenance records what made each output; no computing stage depends on it.

stages:
  check:
    desc: Validate params.yaml, and hash the code and the local sources.
    cmd: wordprobe stage check
    always_changed: true
    outs:
      - data/stamps

  snapshot:
    desc: Copy the model.
    cmd: wordprobe stage snapshot
    params: [model]
    deps:
      - data/stamps/code/snapshot.json
      - data/stamps/model.json
    outs:
      - models/base
      - data/results/snapshot.json
      - data/provenance/snapshot.json

  prepare_corpus:
    foreach: ${corpora}
    do:
      desc: Read a corpus and divide it into seeded pools (Table 2).
      cmd: wordprobe stage corpus ${item}
      params: [seed, "corpus.${item}"]
      deps:
        - data/stamps/code/corpus.json
        - data/stamps/corpus/${item}.json
      outs:
        - data/prepared/attention/${item}.parquet
        - data/prepared/probe/${item}
        - data/results/corpus/${item}.json
        - data/provenance/corpus/${item}.json

  attention:
    foreach: ${corpora}
    do:
      desc: Measure every pattern in every head (Table 1, Figures 2 and 3).
      cmd: wordprobe stage attention ${item}
      params: [seed, attention, precision, model.trust_remote_code]
      deps:
        - data/stamps/code/attention.json
        - data/prepared/attention/${item}.parquet
        - models/base
      outs:
        - data/results/attention/${item}.json
        - data/provenance/attention/${item}.json

  features:
    foreach: ${corpora}
    do:
      desc: Dump every layer's frozen vectors.
      cmd: wordprobe stage features base ${item}
      params: &features_params [features, precision, model.trust_remote_code]
      deps:
        - data/stamps/code/features.json
        - data/prepared/probe/${item}
        - models/base
      outs:
        - data/features/base/${item}
        - data/provenance/features/base/${item}.json

  probe:
    foreach: ${corpora}
    do:
      desc: Fit a linear segmenter to each layer (Table 3).
      cmd: wordprobe stage probe base ${item}
      params: &probe_params [seed, probe, precision, model.trust_remote_code]
      deps:
        - data/stamps/code/probe.json
        - data/prepared/probe/${item}
        - data/features/base/${item}
        - models/base
      outs:
        - models/probes/base/${item}
        - data/results/probe/base/${item}.json
        - data/provenance/probe/base/${item}.json

  floors:
    foreach: ${corpora}
    do:
      desc: Segment the same sentences without a language model.
      cmd: wordprobe stage floors ${item}
      params: [probe.decoding]
      deps:
        - data/stamps/code/floors.json
        - data/prepared/probe/${item}
      outs:
        - data/results/floors/${item}.json
        - data/provenance/floors/${item}.json

  prepare_task:
    foreach: ${tasks}
    do:
      desc: Read a task's examples.
      cmd: wordprobe stage task ${item}
      params: [seed, "task.${item}.kind", "task.${item}.data"]
      deps:
        - data/stamps/code/task.json
        - data/stamps/task/${item}.json
      outs:
        - data/prepared/task/${item}
        - data/results/task/${item}.json
        - data/provenance/task/${item}.json

  finetune:
    foreach: ${tasks}
    do:
      desc: Fine-tune the whole encoder on the task.
      cmd: wordprobe stage finetune ${item}
      params:
        - seed
        - repeats
        - precision
        - model.trust_remote_code
        - task.${item}.kind
        - task.${item}.training
      deps:
        - data/stamps/code/finetune.json
        - data/prepared/task/${item}
        - models/base
      outs:
        - models/${item}
        - data/results/finetune/${item}.json
        - data/provenance/finetune/${item}.json

  tuned_features:
    desc: Dump the tuned model's vectors for the same sentences.
    matrix:
      model: ${tasks}
      corpus: ${reprobe}
    <<: &model_features
      cmd: wordprobe stage features ${item.model} ${item.corpus}
      params: *features_params
      deps:
        - data/stamps/code/features.json
        - data/prepared/probe/${item.corpus}
        - models/${item.model}
      outs:
        - data/features/${item.model}/${item.corpus}
        - data/provenance/features/${item.model}/${item.corpus}.json

  reprobe:
    desc: Probe the tuned model (Table 4, Figure 5).
    matrix:
      model: ${tasks}
      corpus: ${reprobe}
    <<: &model_probe
      cmd: wordprobe stage probe ${item.model} ${item.corpus}
      params: *probe_params
      deps:
        - data/stamps/code/probe.json
        - data/prepared/probe/${item.corpus}
        - data/features/${item.model}/${item.corpus}
        - models/${item.model}
      outs:
        - models/probes/${item.model}/${item.corpus}
        - data/results/probe/${item.model}/${item.corpus}.json
        - data/provenance/probe/${item.model}/${item.corpus}.json

  control:
    foreach: ${controls}
    do:
      desc: Make a control model, with random weights or with heads removed.
      cmd: wordprobe stage control ${item}
      params: [seed, ablation, model.trust_remote_code]
      deps:
        - data/stamps/code/control.json
        - data/results/attention/${ablation.corpus}.json
        - models/base
      outs:
        - models/${item}
        - data/results/control/${item}.json
        - data/provenance/control/${item}.json

  control_features:
    desc: Dump the control model's vectors.
    matrix:
      model: ${controls}
      corpus: ${corpora}
    <<: *model_features

  control_probe:
    desc: Probe the control model.
    matrix:
      model: ${controls}
      corpus: ${corpora}
    <<: *model_probe

  report:
    desc: Turn the results into cells, tables, figures and their lineage.
    cmd: wordprobe stage report
    always_changed: true
    deps:
      - data/provenance
    outs:
      - metrics/cells.csv: {cache: false}
      - metrics/lineage.json: {cache: false}
      - metrics/scores.json: {cache: false}
      - metrics/layers.csv: {cache: false}
      - metrics/figures: {cache: false}
      - metrics/tables.md: {cache: false}
      - metrics/tables.tex: {cache: false}
      - metrics/report.html: {cache: false}
    metrics:
      - metrics/summary.json: {cache: false}

  track:
    desc: Mirror what DVC recorded into MLflow.
    cmd: wordprobe stage track
    always_changed: true
    deps:
      - metrics/cells.csv
      - metrics/lineage.json

plots:
  - metrics/layers.csv:
      title: Word F1 by layer
      template: .dvc/layers.json
      x: layer
      y: f1
