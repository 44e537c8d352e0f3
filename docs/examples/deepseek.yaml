# yaml-language-server: $schema=../ponder.schema.json
parameters:
  model: deepseek-ai/DeepSeek-R1-Distill-Qwen-7B
  temperature: 0.6
reasoning:
  budgets: {medium: 4096, high: 16384}  # at the budget the block is closed, and the model answers
  effort: high
engine:
  cache_bits: 8
