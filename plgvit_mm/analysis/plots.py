"""Helpers for Matplotlib's figures."""

from pathlib import Path

from matplotlib.figure import Figure

from ..errors import UserError
from ..files import atomic_write


def plain_label(text: str) -> str:
    """Escape a user's text, so that Matplotlib does not read its dollar signs as a formula."""
    return text.replace('$', r'\$')


def save_figure(figure: Figure, path: str | Path) -> None:
    """Save a figure in the format that the file's suffix names."""
    file_format = Path(path).suffix[1:].lower()
    if file_format not in ('png', 'jpg', 'pdf', 'svg'):
        raise UserError(f'{path}: the name must end in .png, .jpg, .pdf or .svg.')
    with atomic_write(path) as stream:
        figure.savefig(stream, format=file_format, dpi=130)
