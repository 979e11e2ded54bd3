"""Saving figures."""

from pathlib import Path

from matplotlib.figure import Figure

from ..errors import UserError
from ..files import replacing


def save_figure(figure: Figure, path: str | Path) -> None:
    kind = Path(path).suffix[1:].lower()
    if kind not in ('png', 'jpg', 'pdf', 'svg'):
        raise UserError(f'{path}: the name must end in .png, .jpg, .pdf or .svg.')
    with replacing(path) as stream:
        figure.savefig(stream, format=kind, dpi=130)
