# The study, in the order of the method. The lists in params.yaml choose the stages.
#
# `check` writes a stamp, which is a file of hashes, for what DVC cannot watch by path. In
# data/stamps/code is all the code that a stage can reach, so this file serves a checkout and
# an installed package alike. In data/stamps/settings are its settings, defaults included.
# data/provenance records what made each output; no computing stage depends on it.
#
# A stage of measures holds several jobs, and computes only those whose inputs have changed.

vars:
  # `dvc push` leaves out the prepared corpora, and the dumps, from which their text can be read.
  # Set this to true if everyone who can read the remote holds the corpora's licences.
  - push_text: &push_text false

stages:
  check:
    desc: Validate params.yaml, and hash the code, the settings and the local sources.
    cmd: wordprobe stage check
    always_changed: true
    outs:
      - data/stamps: {persist: true}  # so that `check` sees what else is there

  snapshot:
    desc: Copy the model.
    cmd: wordprobe stage snapshot base
    params: [model]
    deps:
      - data/stamps/code/snapshot.json
      - data/stamps/settings/snapshot/base.json
      - data/stamps/model.json
    outs:
      - models/_wordprobe/base
      - data/results/snapshot/base.json
      - data/provenance/model/base.json

  further_snapshot:
    desc: Copy a further model.
    matrix:
      model: ${further_models}
    cmd: wordprobe stage snapshot ${item.model}
    deps:
      - data/stamps/code/snapshot.json
      - data/stamps/settings/snapshot/${item.model}.json
      - data/stamps/further_models/${item.model}.json
      - data/stamps/parents/${item.model}.json
    outs:
      - models/_wordprobe/${item.model}
      - data/results/snapshot/${item.model}.json
      - data/provenance/model/${item.model}.json

  prepare_corpus:
    foreach: ${corpora}
    do:
      desc: Read a corpus and divide it into seeded pools (Table 2).
      cmd: wordprobe stage corpus ${item}
      params: [seed]  # not the sources: DVC would copy their URLs to dvc.lock
      deps:
        - data/stamps/code/corpus.json
        - data/stamps/settings/corpus/${item}.json
        - data/stamps/corpus/${item}.json
      outs:
        - data/prepared/attention/${item}.parquet:
            push: *push_text
        - data/prepared/probe/${item}:
            push: *push_text
        - data/results/corpus/${item}.json
        - data/provenance/corpus/${item}.json

  features:
    foreach: ${corpora}
    do:
      desc: Store every layer's hidden states.
      cmd: wordprobe stage features base ${item}
      params: &features_params [features, precision, model.trust_remote_code]
      deps:
        - data/stamps/code/features.json
        - data/stamps/settings/features/base/${item}.json
        - data/prepared/probe/${item}
        - models/_wordprobe/base
      outs:
        - data/features/base/${item}:
            push: *push_text
        - data/provenance/features/base/${item}.json

  probe:
    foreach: ${corpora}
    do:
      desc: Fit a linear segmenter to each layer (Table 3).
      cmd: wordprobe stage probe base ${item}
      params: &probe_params [seed, probe, precision, model.trust_remote_code]
      deps:
        - data/stamps/code/probe.json
        - data/stamps/settings/probe/base/${item}.json
        - data/prepared/probe/${item}
        - data/features/base/${item}
        - models/_wordprobe/base
      outs:
        - models/probes/base/${item}
        - data/results/probe/base/${item}.json
        - data/provenance/probe/base/${item}.json

  measures:
    desc: >-
      Take the other measures: tokens, attention (Table 1, Figures 2 and 3), the n-gram baselines,
      the boundary probe, steering, new words, and any more that params.yaml asks for.
    matrix:
      corpus: ${corpora}
    cmd: wordprobe stage measures base ${item.corpus}
    deps:
      - data/stamps/stages/base/${item.corpus}.json
      - data/prepared/attention/${item.corpus}.parquet
      - data/prepared/probe/${item.corpus}
      - data/features/base/${item.corpus}
      - models/_wordprobe/base
    outs:
      - models/probes/base/${item.corpus}.gaps
      - data/results/measures/base/${item.corpus}
      - data/provenance/measures/base/${item.corpus}

  further_measures:
    desc: Load a further model once, for its probes and measures on every corpus. No dump is kept.
    matrix:
      model: ${further_models}
    cmd: wordprobe stage measures ${item.model}
    deps:
      - data/stamps/stages/${item.model}.json
      - data/prepared/attention
      - data/prepared/probe
      - models/_wordprobe/${item.model}
    outs:
      - models/probes/${item.model}
      - data/results/probe/${item.model}
      - data/results/measures/${item.model}
      - data/provenance/probe/${item.model}
      - data/provenance/measures/${item.model}

  control:
    foreach: ${controls}
    do:
      desc: Make a control model, with random weights or with heads removed.
      cmd: wordprobe stage control ${item}
      params: [seed, ablation, model.trust_remote_code]
      deps:
        - data/stamps/code/control.json
        - data/stamps/settings/control/${item}.json
        - data/results/measures/base/${ablation.corpus}/attention.json
        - models/_wordprobe/base
      outs:
        - models/_wordprobe/${item}
        - data/results/control/${item}.json
        - data/provenance/model/${item}.json

  prepare_task:
    foreach: ${tasks}
    do:
      desc: Read a task's examples.
      cmd: wordprobe stage task ${item}
      params: [seed, "task.${item}.kind"]
      deps:
        - data/stamps/code/task.json
        - data/stamps/settings/task/${item}.json
        - data/stamps/task/${item}.json
      outs:
        - data/prepared/task/${item}:
            push: *push_text
        - data/results/task/${item}.json
        - data/provenance/task/${item}.json

  overlap:
    desc: Find the test sentences that the task trains on.
    matrix:
      task: ${tasks}
      corpus: ${corpora}
    cmd: wordprobe stage overlap ${item.task} ${item.corpus}
    deps:
      - data/stamps/code/overlap.json
      - data/stamps/settings/overlap/${item.task}/${item.corpus}.json
      - data/prepared/task/${item.task}
      - data/prepared/probe/${item.corpus}
    outs:
      - data/results/overlap/${item.task}/${item.corpus}.json
      - data/provenance/overlap/${item.task}/${item.corpus}.json

  starts:
    foreach: ${tasks}
    do:
      desc: Stamp the model that the task starts from, which DVC cannot look up.
      cmd: wordprobe stage starts ${item}
      deps:
        - data/stamps/parents/${item}.json
        - data/provenance/model
      outs:
        - data/starts/${item}.json: {persist: true}

  finetune:
    foreach: ${tasks}
    do:
      desc: Fine-tune the task's model.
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
        - data/stamps/settings/finetune/${item}.json
        - data/prepared/task/${item}
        - data/starts/${item}.json
      outs:
        - models/_wordprobe/${item}
        - data/results/finetune/${item}.json
        - data/provenance/finetune/${item}.json

  tuned_features:
    desc: Store the tuned model's hidden states for the same sentences.
    matrix:
      model: ${tasks}
      corpus: ${reprobe}
    <<: &model_features
      cmd: wordprobe stage features ${item.model} ${item.corpus}
      params: *features_params
      deps:
        - data/stamps/code/features.json
        - data/stamps/settings/features/${item.model}/${item.corpus}.json
        - data/prepared/probe/${item.corpus}
        - models/_wordprobe/${item.model}
      outs:
        - data/features/${item.model}/${item.corpus}:
            push: *push_text
        - data/provenance/features/${item.model}/${item.corpus}.json

  reprobe:
    desc: Probe the tuned model (Table 4, Figure 5).
    matrix:
      model: ${tasks}
      corpus: ${reprobe}
    cmd: wordprobe stage probe ${item.model} ${item.corpus}
    params: *probe_params
    deps:
      - data/stamps/code/probe.json
      - data/stamps/settings/probe/${item.model}/${item.corpus}.json
      - data/prepared/probe/${item.corpus}
      - data/features/${item.model}/${item.corpus}
      - data/results/overlap/${item.model}/${item.corpus}.json
      - models/_wordprobe/${item.model}
    outs: &probe_outs
      - models/probes/${item.model}/${item.corpus}
      - data/results/probe/${item.model}/${item.corpus}.json
      - data/provenance/probe/${item.model}/${item.corpus}.json

  control_features:
    desc: Store the control model's hidden states.
    matrix:
      model: ${controls}
      corpus: ${corpora}
    <<: *model_features

  control_probe:
    desc: Probe the control model.
    matrix:
      model: ${controls}
      corpus: ${corpora}
    cmd: wordprobe stage probe ${item.model} ${item.corpus}
    params: *probe_params
    deps:
      - data/stamps/code/probe.json
      - data/stamps/settings/probe/${item.model}/${item.corpus}.json
      - data/prepared/probe/${item.corpus}
      - data/features/${item.model}/${item.corpus}
      - models/_wordprobe/${item.model}
    outs: *probe_outs

  control_loss:
    desc: Judge the control model by its own loss.
    matrix:
      model: ${controls}
      corpus: ${corpora}
    cmd: wordprobe stage loss ${item.model} ${item.corpus}
    params: [seed, precision, model.trust_remote_code]
    deps:
      - data/stamps/code/loss.json
      - data/stamps/settings/loss/${item.model}/${item.corpus}.json
      - data/prepared/probe/${item.corpus}
      - models/_wordprobe/base
      - models/_wordprobe/${item.model}
    outs:
      - data/results/loss/${item.model}/${item.corpus}.json
      - data/provenance/loss/${item.model}/${item.corpus}.json

  more_measures:
    desc: Take the measures that `more_measures` lists for a tuned or control model.
    matrix:
      model: ${more_measures}
      corpus: ${corpora}
    cmd: wordprobe stage measures ${item.model} ${item.corpus}
    deps:
      - data/stamps/stages/${item.model}/${item.corpus}.json
      - data/prepared/attention/${item.corpus}.parquet
      - data/prepared/probe/${item.corpus}
      - models/_wordprobe/${item.model}
    outs:
      - models/probes/${item.model}/${item.corpus}.gaps
      - data/results/measures/${item.model}/${item.corpus}
      - data/provenance/measures/${item.model}/${item.corpus}

  report:
    desc: Turn the results into cells, tables, figures and their lineage.
    cmd: wordprobe stage report
    always_changed: true
    deps:
      - data/provenance
    outs:  # they persist, so that a report which is refused leaves the last one standing
      - metrics/cells.csv: {cache: false, persist: true}
      - metrics/lineage.json: {cache: false, persist: true}
      - metrics/scores.json: {cache: false, persist: true}
      - metrics/layers.csv: {cache: false, persist: true}
      - metrics/figures: {cache: false, persist: true}
      - metrics/tables: {cache: false, persist: true}
      - metrics/tables.md: {cache: false, persist: true}
      - metrics/tables.tex: {cache: false, persist: true}
      - metrics/results.md: {cache: false, persist: true}
      - metrics/report.html: {cache: false, persist: true}
    metrics:
      - metrics/summary.json: {cache: false, persist: true}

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
