# For `dvc repro` and `dvc exp run -S`. A setting that is null, or absent, is as the home has it. Any other from
# [training] or [evaluation] in a home's settings.toml can be added here.
dataset:
  home: feedback-demo
  version: newest   # or an id such as ds-0123456789abcdef
  agent: null       # needed for `newest` when the home has several
training:
  base_model: null
  recipe: null
  token_budget: null
  learning_rate: null
  lora_rank: null
  added_weight: null
  removed_weight: null
  seed: null
evaluation:
  max_samples: null
  max_new_tokens: null
  max_forgetting: null
