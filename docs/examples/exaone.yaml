# yaml-language-server: $schema=../ponder.schema.json
parameters:
  model: LGAI-EXAONE/EXAONE-4.0-1.2B
  temperature: 0.6
reasoning:
  effort: high  # its template thinks only when it is asked to
