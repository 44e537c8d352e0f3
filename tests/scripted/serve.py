"""`ponder serve` for a scripted model: python -m tests.scripted.serve FOLDER PORT [CONFIG]."""

import sys
from pathlib import Path

from app.cli.serve import serve
from tests.scripted import WORKER

if __name__ == "__main__":
    folder, port, *config = sys.argv[1:]
    serve(folder, Path(config[0]) if config else None, {"server": {"port": int(port)}}, WORKER)
