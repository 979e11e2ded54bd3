"""Runs a `plgvit` command from this checkout, in its .venv when no environment is active."""

import os
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def run(command: str) -> None:
    python = ROOT / '.venv' / 'bin' / 'python'
    active = sys.prefix != sys.base_prefix or Path(sys.prefix, 'conda-meta').is_dir() or 'PYTHON' in os.environ
    if python.exists() and not active:
        os.execv(python, [str(python), *sys.argv])
    sys.path[0] = str(ROOT)
    from plgvit_mm.cli import main

    sys.exit(main([command, *sys.argv[1:]]))
