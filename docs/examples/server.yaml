# yaml-language-server: $schema=../ponder.schema.json
# ponder serve FOLDER --config server.yaml
server:
  max_loaded: 2
  idle_unload_seconds: 1800
  log_format: json
engine:
  cache_size: 65536  # for every model; or the first to load could take the memory of the second
