# The experimenter's route: the assets' training and evaluation, without Dagster. See docs/training.md.
vars:
  - stage: PATH=".venv/bin:$PATH" python -m feedback_pipeline.cli.experiment

stages:
  fetch:
    cmd: ${stage} fetch
    always_changed: true  # the home is outside this repository; an unchanged version reruns nothing below
    params: [dataset]
    outs: [experiment/samples.parquet, experiment/background.json, experiment/settings.json]
  train:
    cmd: ${stage} train
    deps: [experiment/samples.parquet, experiment/settings.json, feedback_pipeline, requirements.lock]
    params: [training]
    outs: [experiment/models]
    metrics: [experiment/training.json]
  evaluate:
    cmd: ${stage} evaluate
    deps:
      - experiment/samples.parquet
      - experiment/background.json
      - experiment/models
      - experiment/settings.json
      - feedback_pipeline
      - requirements.lock
    params: [evaluation]
    metrics: [experiment/evaluation.json]
