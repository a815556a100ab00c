# For `dvc repro` and `dvc exp run -S`. Every setting under [training] and [evaluation] in a home's
# settings.toml can be added here.
dataset:
  home: feedback-demo
  version: newest   # or an id such as ds-0123456789abcdef
  agent: null       # needed for `newest` when the home has several
training:
  base_model: HuggingFaceTB/SmolLM2-135M-Instruct
  recipe: [sft]
  token_budget: 15000
  learning_rate: 0.005
  lora_rank: 16
  added_weight: 2
  removed_weight: 0.1
  seed: 0
evaluation:
  max_samples: 32
  max_new_tokens: 48
  max_forgetting: 1.0
