# yaml-language-server: $schema=../ponder.schema.json
parameters:
  model: ./gpt-oss-20b-exl3
  temperature: 1
reasoning:
  effort: low  # one of the template's own levels
