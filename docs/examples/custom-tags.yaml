# yaml-language-server: $schema=../ponder.schema.json
# For a fine-tune that writes markup which its chat template never mentions.
parameters:
  model: ./my-fine-tune
reasoning:
  tag_pairs:
    - {start: "<custom:think>", end: "</custom:think>"}
