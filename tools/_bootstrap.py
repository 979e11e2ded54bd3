"""Runs a `plgvit` command from this checkout, in its .venv when no environment is active."""

import os
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def _is_environment_chosen() -> bool:
    """Return whether the user has activated a virtual or conda environment, or named an interpreter in PYTHON."""
    in_venv = sys.prefix != sys.base_prefix
    in_conda = Path(sys.prefix, 'conda-meta').is_dir()
    return in_venv or in_conda or 'PYTHON' in os.environ


def run(command: str) -> None:
    """Run the command with this script's arguments, and exit with its status."""
    venv_python = ROOT / '.venv' / 'bin' / 'python'
    if venv_python.exists() and not _is_environment_chosen():
        os.execv(venv_python, [str(venv_python), *sys.argv])
    sys.path[0] = str(ROOT)
    from plgvit_mm.cli import main

    sys.exit(main([command, *sys.argv[1:]]))
