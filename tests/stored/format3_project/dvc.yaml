# The study, in the order of the method. The lists in params.yaml choose the stages.
#
# `check` writes a stamp, which is a file of hashes, for what DVC cannot watch by path. In
# data/stamps/code is all the code that a stage can reach, so this file serves a checkout and
# an installed package alike. In data/stamps/settings are its settings, defaults included.
# data/provenance records what made each output; no computing stage depends on it.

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
      - models/base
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
    outs:
      - models/${item.model}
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

  tokens:
    desc: Compare the model's tokens with the words.
    matrix:
      model: [base]
      corpus: ${corpora}
    <<: &tokens
      cmd: wordprobe stage tokens ${item.model} ${item.corpus}
      deps:
        - data/stamps/code/tokens.json
        - data/stamps/settings/tokens/${item.model}/${item.corpus}.json
        - data/prepared/probe/${item.corpus}
        - models/${item.model}
      outs:
        - data/results/tokens/${item.model}/${item.corpus}.json
        - data/provenance/tokens/${item.model}/${item.corpus}.json

  attention:
    foreach: ${corpora}
    do:
      desc: Measure every pattern in every head (Table 1, Figures 2 and 3).
      cmd: wordprobe stage attention base ${item}
      params: [seed, attention, precision, model.trust_remote_code]
      deps:
        - data/stamps/code/attention.json
        - data/stamps/settings/attention/base/${item}.json
        - data/prepared/attention/${item}.parquet
        - models/base
      outs:
        - data/results/attention/base/${item}.json
        - data/provenance/attention/base/${item}.json

  features:
    foreach: ${corpora}
    do:
      desc: Dump every layer's frozen vectors.
      cmd: wordprobe stage features base ${item}
      params: &features_params [features, precision, model.trust_remote_code]
      deps:
        - data/stamps/code/features.json
        - data/stamps/settings/features/base/${item}.json
        - data/prepared/probe/${item}
        - models/base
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
        - data/stamps/settings/floors/${item}.json
        - data/prepared/probe/${item}
      outs:
        - data/results/floors/${item}.json
        - data/provenance/floors/${item}.json

  gaps:
    foreach: ${corpora}
    do:
      desc: Ask what each layer adds to n-grams at the gaps, and draw the learning curve.
      cmd: wordprobe stage gaps base ${item}
      params: [probe.c, precision, model.trust_remote_code]
      deps:
        - data/stamps/code/gaps.json
        - data/stamps/settings/gaps/base/${item}.json
        - data/prepared/attention/${item}.parquet
        - data/prepared/probe/${item}
        - data/features/base/${item}
        - models/base
      outs:
        - models/probes/base/${item}.gaps
        - data/results/gaps/base/${item}.json
        - data/provenance/gaps/base/${item}.json

  steering:
    foreach: ${corpora}
    do:
      desc: Push each layer toward "a word ends here", and see whether predictions follow.
      cmd: wordprobe stage steering base ${item}
      params: [seed, precision, model.trust_remote_code]
      deps:
        - data/stamps/code/steering.json
        - data/stamps/settings/steering/base/${item}.json
        - data/prepared/probe/${item}
        - models/base
      outs:
        - data/results/steering/base/${item}.json
        - data/provenance/steering/base/${item}.json

  knockout:
    foreach: ${corpora}
    do:
      desc: Cut the attention between neighbours, and measure the model's own loss.
      cmd: wordprobe stage knockout base ${item}
      params: [seed, precision, model.trust_remote_code]
      deps:
        - data/stamps/code/knockout.json
        - data/stamps/settings/knockout/base/${item}.json
        - data/prepared/probe/${item}
        - models/base
      outs:
        - data/results/knockout/base/${item}.json
        - data/provenance/knockout/base/${item}.json

  erasure:
    desc: Erase the tags from a layer, and measure the loss and whether they come back.
    matrix:
      corpus: ${erasure}
    cmd: wordprobe stage erasure base ${item.corpus}
    params: [seed, probe.c, precision, model.trust_remote_code]
    deps:
      - data/stamps/code/erasure.json
      - data/stamps/settings/erasure/base/${item.corpus}.json
      - data/prepared/probe/${item.corpus}
      - models/base
    outs:
      - data/results/erasure/base/${item.corpus}.json
      - data/provenance/erasure/base/${item.corpus}.json

  induce:
    desc: Segment with no probe, by perturbed masking or next-token entropy.
    matrix:
      corpus: ${induce}
    cmd: wordprobe stage induce base ${item.corpus}
    params: [precision, model.trust_remote_code]
    deps:
      - data/stamps/code/induce.json
      - data/stamps/settings/induce/base/${item.corpus}.json
      - data/prepared/attention/${item.corpus}.parquet
      - data/prepared/probe/${item.corpus}
      - models/base
    outs:
      - data/results/induce/base/${item.corpus}.json
      - data/provenance/induce/base/${item.corpus}.json

  control:
    foreach: ${controls}
    do:
      desc: Make a control model, with random weights or with heads removed.
      cmd: wordprobe stage control ${item}
      params: [seed, ablation, model.trust_remote_code]
      deps:
        - data/stamps/code/control.json
        - data/stamps/settings/control/${item}.json
        - data/results/attention/base/${ablation.corpus}.json
        - models/base
      outs:
        - models/${item}
        - data/results/control/${item}.json
        - data/provenance/model/${item}.json

  starts:
    desc: Stamp the model that each task starts from, which DVC cannot look up.
    cmd: wordprobe stage starts
    always_changed: true
    deps:
      - data/provenance/model
    outs:
      - data/starts: {persist: true}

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
        - data/stamps/settings/features/${item.model}/${item.corpus}.json
        - data/prepared/probe/${item.corpus}
        - models/${item.model}
      outs:
        - data/features/${item.model}/${item.corpus}:
            push: *push_text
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
        - data/stamps/settings/probe/${item.model}/${item.corpus}.json
        - data/prepared/probe/${item.corpus}
        - data/features/${item.model}/${item.corpus}
        - models/${item.model}
      outs:
        - models/probes/${item.model}/${item.corpus}
        - data/results/probe/${item.model}/${item.corpus}.json
        - data/provenance/probe/${item.model}/${item.corpus}.json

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
      - models/base
      - models/${item.model}
    outs:
      - data/results/loss/${item.model}/${item.corpus}.json
      - data/provenance/loss/${item.model}/${item.corpus}.json

  further_tokens:
    desc: Compare a further model's tokens with the words.
    matrix:
      model: ${further_models}
      corpus: ${corpora}
    <<: *tokens

  further_probes:
    desc: Encode the same sentences with it, and probe tags and gaps. No dump is kept.
    matrix:
      model: ${further_models}
      corpus: ${corpora}
    cmd: wordprobe stage further_probes ${item.model} ${item.corpus}
    deps:
      - data/stamps/code/further_probes.json
      - data/stamps/settings/further_probes/${item.model}/${item.corpus}.json
      - data/prepared/attention/${item.corpus}.parquet
      - data/prepared/probe/${item.corpus}
      - models/${item.model}
    outs:
      - models/probes/${item.model}/${item.corpus}
      - models/probes/${item.model}/${item.corpus}.gaps
      - data/results/probe/${item.model}/${item.corpus}.json
      - data/results/gaps/${item.model}/${item.corpus}.json
      - data/provenance/further_probes/${item.model}/${item.corpus}.json

  further_steering:
    desc: Push its layers too.
    matrix:
      model: ${further_models}
      corpus: ${corpora}
    cmd: wordprobe stage steering ${item.model} ${item.corpus}
    deps:
      - data/stamps/code/steering.json
      - data/stamps/settings/steering/${item.model}/${item.corpus}.json
      - data/prepared/probe/${item.corpus}
      - models/${item.model}
    outs:
      - data/results/steering/${item.model}/${item.corpus}.json
      - data/provenance/steering/${item.model}/${item.corpus}.json

  further_knockout:
    desc: Cut its attention between neighbours.
    matrix:
      model: ${further_models}
      corpus: ${corpora}
    cmd: wordprobe stage knockout ${item.model} ${item.corpus}
    deps:
      - data/stamps/code/knockout.json
      - data/stamps/settings/knockout/${item.model}/${item.corpus}.json
      - data/prepared/probe/${item.corpus}
      - models/${item.model}
    outs:
      - data/results/knockout/${item.model}/${item.corpus}.json
      - data/provenance/knockout/${item.model}/${item.corpus}.json

  further_measure:
    desc: Take a measure of a further model, if it is among that model's `measures`.
    matrix:
      measure: [attention, erasure, induce]
      model: ${further_models}
      corpus: ${corpora}
    <<: &any_measure
      cmd: wordprobe stage ${item.measure} ${item.model} ${item.corpus}
      deps:
        - data/stamps/code/${item.measure}.json
        - data/stamps/settings/${item.measure}/${item.model}/${item.corpus}.json
        - data/prepared/attention/${item.corpus}.parquet
        - data/prepared/probe/${item.corpus}
        - models/${item.model}
      outs: &measure_outs
        - data/results/${item.measure}/${item.model}/${item.corpus}.json
        - data/provenance/${item.measure}/${item.model}/${item.corpus}.json

  more_measure:
    desc: The same for a tuned or control model, by `more_measures`.
    matrix:
      measure: [attention, steering, knockout, erasure, induce]
      model: ${more_measures}
      corpus: ${corpora}
    <<: *any_measure

  more_gaps:
    desc: The same for the gap probe, which keeps its probes too.
    matrix:
      measure: [gaps]
      model: ${more_measures}
      corpus: ${corpora}
    <<: *any_measure
    outs:
      - models/probes/${item.model}/${item.corpus}.gaps
      - data/results/gaps/${item.model}/${item.corpus}.json
      - data/provenance/gaps/${item.model}/${item.corpus}.json

  own_measure:
    desc: Take a measure of your own.
    matrix:
      measure: ${measures}
      model: [base]
      corpus: ${corpora}
    <<: &own_measure
      cmd: wordprobe stage ${item.measure} ${item.model} ${item.corpus}
      deps:
        - data/stamps/code/${item.measure}.json
        - data/stamps/measures/${item.measure}.json
        - data/stamps/settings/${item.measure}/${item.model}/${item.corpus}.json
        - data/prepared/attention/${item.corpus}.parquet
        - data/prepared/probe/${item.corpus}
        - models/${item.model}
      outs: *measure_outs

  further_own_measure:
    desc: Take it of a further model, if it is among that model's `measures`.
    matrix:
      measure: ${measures}
      model: ${further_models}
      corpus: ${corpora}
    <<: *own_measure

  more_own_measure:
    desc: The same for a tuned or control model, by `more_measures`.
    matrix:
      measure: ${measures}
      model: ${more_measures}
      corpus: ${corpora}
    <<: *own_measure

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
