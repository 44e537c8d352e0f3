# yaml-language-server: $schema=../ponder.schema.json
parameters:
  model: Qwen/Qwen3-4B
reasoning:
  effort: medium  # Qwen3's template has no levels, so an effort is a budget of tokens
engine:
  context_size: 32768
