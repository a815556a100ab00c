# `FEEDBACK_HOME=... dagster dev` loads this. `feedback-pipeline ui` loads the same code location.
load_from:
  - python_module:
      module_name: feedback_pipeline.definitions
      location_name: feedback_pipeline
