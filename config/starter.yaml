# What `ponder serve` runs when it is given no model: small enough for any machine, and made to think first.
name: starter
parameters:
  model: HuggingFaceTB/SmolLM2-360M-Instruct
  temperature: 0.2
reasoning:
  prompted: true
  budgets: {minimal: 64}
template:
  file: starter.jinja
