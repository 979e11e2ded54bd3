"""Runs the ``plgvit`` command as ``python -m plgvit_mm``."""

import sys

from .cli import main

sys.exit(main())
