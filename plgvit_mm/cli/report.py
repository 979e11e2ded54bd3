"""Write finished runs as the paper's tables, beside the paper's figures, and plot their curves."""

import argparse
import sys
from functools import cache
from pathlib import Path
from typing import Any


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to its parser."""
    parser.add_argument('work_dir', nargs='+', help='work folders of plgvit train or plgvit test')
    parser.add_argument(
        '--out-dir', metavar='DIR', default='report', help='for tables.md and curves.png (default: %(default)s)'
    )


def run(args: argparse.Namespace) -> None:
    """Print the tables, and save them with the curves."""
    from ..analysis.curves import plot_curves
    from ..analysis.report import markdown_tables, summarise_run
    from ..engine.config import load_config
    from ..engine.recipe import recipe_of
    from ..evaluation.results_file import read_results
    from ..files import write_text
    from ..shipped import shipped_config

    @cache
    def shipped_recipe(name: str) -> dict[str, Any]:
        return recipe_of(load_config(shipped_config(name)))

    folders = [Path(folder) for folder in args.work_dir]
    scored = [folder for folder in folders if read_results(folder)]
    # A folder without scores is an error only if no folder has any.
    if scored:
        for folder in sorted(set(folders) - set(scored)):
            print(f'Left out {folder}: nothing has been scored there.', file=sys.stderr)
        folders = scored

    text = markdown_tables([summarise_run(folder, shipped_recipe) for folder in folders])
    write_text(Path(args.out_dir, 'tables.md'), text)
    plot_curves(folders, Path(args.out_dir, 'curves.png'))
    print(f'{text}\nSaved tables.md and curves.png in {args.out_dir}')
