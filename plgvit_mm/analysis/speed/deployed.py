"""Trained models in images a second: checkpoints and ONNX files, in turns, from decoded images to results."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch

from ...api.loading import load
from ...data.images import IMAGE_SUFFIXES, files_below
from ...errors import UserError
from .timing import Measurement, times_of

IMAGES = 16


def run(files: Sequence[str], folder: Path, device: torch.device, rounds: int) -> dict[str, Any]:
    """One table, as JSON's types."""
    if not (paths := files_below(folder, IMAGE_SUFFIXES)[:IMAGES] if folder.is_dir() else []):
        raise UserError(f'--images {folder}: this is no folder with images.')
    models = {file: load(file, device=str(device)) for file in files}
    jobs = {file: partial(model.predict, list(map(model.read, paths))) for file, model in models.items()}
    times = times_of(jobs, device, rounds)
    rows = [
        dict(name=file, ms=ms, spread=found.spread, images_a_second=1000 * len(paths) / found.median)
        for file, ms in times.items()
        for found in [Measurement(ms, 0)]
    ]
    return dict(work='models', title=f'Whole models on {len(paths)} images', rows=rows)


def table(result: dict[str, Any]) -> str:
    lines, first = [result['title'], f'{"images/s":>9}{"spread":>8}{"speed":>8}'], result['rows'][0]['images_a_second']
    for row in result['rows']:
        rate = row['images_a_second']
        lines.append(f'{rate:>9.1f}{row["spread"]:>8.0%}{rate / first:>7.2f}×  {row["name"]}')
    return '\n'.join(lines)
