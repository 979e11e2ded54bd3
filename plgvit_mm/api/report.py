"""Writes finished runs as the paper's tables, and plots their curves."""

import sys
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Annotated, Any

from .options import File, Option, validated
from .values import BOOLEAN, FOLDER, ListOf


@validated
def report(
    work_dirs: Annotated[Sequence[File], Option(ListOf(FOLDER, 'a list of folders'), 'work folders of train or test')],
    *,
    out_dir: Annotated[
        File | None, Option(FOLDER, 'the folder for tables.md and curves.png (default: report, then report_2)')
    ] = None,
    force: Annotated[bool, Option(BOOLEAN, 'replace those two files if they exist')] = False,
) -> None:
    """Print the runs' scores beside the paper's, and save those tables with the training curves."""
    from ..analysis.curves import plot_curves
    from ..analysis.report import markdown_tables, summarise_run
    from ..config.loading import load_config
    from ..config.recipe import recipe_of
    from ..evaluation.results_file import read_results
    from ..files import write_text
    from ..outputs import OutputFolder
    from ..shipped import shipped_config

    @cache
    def shipped_recipe(name: str) -> dict[str, Any]:
        return recipe_of(load_config(shipped_config(name)))

    output = OutputFolder(out_dir, 'report', ['tables.md', 'curves.png'], force)
    folders = [Path(folder) for folder in work_dirs]
    scored = [folder for folder in folders if read_results(folder)]
    # A folder without scores is an error only if no folder has any.
    if scored:
        for folder in sorted(set(folders) - set(scored)):
            print(f'Left out {folder}: nothing has been scored there.', file=sys.stderr)
        folders = scored

    summaries = []
    for folder in folders:
        summaries += summarise_run(folder, shipped_recipe)
    text = markdown_tables(summaries)
    destination = output.create()
    write_text(destination / 'tables.md', text)
    plot_curves(folders, destination / 'curves.png')
    print(f'{text}\nSaved tables.md and curves.png in {destination}')
