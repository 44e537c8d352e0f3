# yaml-language-server: $schema=../ponder.schema.json
# The same weights and `engine` as qwen3.yaml, so the two share one engine and its cache.
parameters:
  model: Qwen/Qwen3-4B
  temperature: 0.7
  top_p: 0.8
reasoning:
  effort: none
engine:
  context_size: 32768
