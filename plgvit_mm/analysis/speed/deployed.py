"""Times trained models, as checkpoints or ONNX files, from decoded images to results."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TypedDict

import torch

from ...data.images import IMAGE_SUFFIXES, files_below
from ...errors import UserError
from ...inference.model import Model
from ...tables import format_table
from .timing import Clock, Measurement, times_of

_MAX_IMAGES = 16


class Row(TypedDict):
    """One model's row, as ``--json`` saves it."""

    name: str
    ms: list[float]
    spread: float
    images_a_second: float


class Result(TypedDict):
    """The table, as ``--json`` saves it."""

    work: str
    title: str
    rows: list[Row]


def find_images(folder: Path) -> list[Path]:
    """Return the first images in a folder and its subfolders."""
    paths = files_below(folder, IMAGE_SUFFIXES) if folder.is_dir() else []
    if not paths:
        raise UserError(f'--images {folder}: there is no folder with images at this path.')
    return paths[:_MAX_IMAGES]


def run(models: Mapping[str, Model], paths: Sequence[Path], device: torch.device, rounds: int, clock: Clock) -> Result:
    """Time each model's prediction of the images at ``paths``."""
    jobs = {}
    for name, model in models.items():
        images = [model.read(path) for path in paths]
        jobs[name] = partial(model.predict, images)

    rows = []
    for name, ms in times_of(jobs, device, rounds, clock).items():
        measurement = Measurement(ms, peak_bytes=0)
        images_per_second = 1000 * len(paths) / measurement.median
        rows.append(Row(name=name, ms=ms, spread=measurement.spread, images_a_second=images_per_second))
    return Result(work='models', title=f'Whole models on {len(paths)} images', rows=rows)


def table(result: Result) -> str:
    """Format a result of :func:`run` for the terminal."""
    first_speed = result['rows'][0]['images_a_second']
    rows = []
    for row in result['rows']:
        speed = row['images_a_second']
        rows.append([row['name'], f'{speed:.1f}', f'{row["spread"]:.0%}', f'{speed / first_speed:.2f}×'])
    return f'{result["title"]}\n{format_table(["", "images/s", "spread", "speed"], rows)}'
