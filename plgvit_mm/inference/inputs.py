"""Lists the files that ``plgvit infer`` reads, and names their outputs."""

import hashlib
import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from ..data.images import IMAGE_SUFFIXES, UNREAD_SUFFIXES, files_below
from ..errors import UserError, abridged
from .video import VIDEO_SUFFIXES

RESULTS = 'predictions.jsonl'
COUNTS = 'counts.csv'
_OTHER_OUTPUTS = ('pictures', 'masks', 'labelled', COUNTS)
_MAX_NAME_BYTES = 240  # which leaves room for a suffix within the usual limit of 255


def _shortened(name: Path) -> Path:
    """Shorten a file name that is too long, and add a hash of it so that it stays unique."""
    encoded = os.fsencode(name.name)
    if len(encoded) <= _MAX_NAME_BYTES:
        return name
    ending = '~' + hashlib.sha256(encoded).hexdigest()[:8]
    start = encoded[: _MAX_NAME_BYTES - len(ending)].decode(errors='ignore')
    return name.with_name(start + ending)


def _files_in(source: Path, outputs: Sequence[Path]) -> list[Path]:
    """List the images and videos of one input, without those that an earlier run wrote into ``outputs``."""
    if not source.exists():
        raise UserError(f'{source}: no such file or folder.')
    paths = files_below(source, IMAGE_SUFFIXES | VIDEO_SUFFIXES | UNREAD_SUFFIXES) if source.is_dir() else [source]
    files = []
    for path in paths:
        resolved = path.resolve()
        if not any(resolved.is_relative_to(output) for output in outputs):
            files.append(path)
    if not files:
        raise UserError(f'{source}: there is no image or video here, other than earlier results.')
    return files


def _relative_name(path: Path, source: Path, is_only_source: bool) -> Path:
    """Return a file's path below its input folder. With several inputs, it starts with that folder's name."""
    if not source.is_dir():
        return Path(path.name)
    if is_only_source:
        return path.relative_to(source)
    return source.absolute().name / path.relative_to(source)


def find_inputs(sources: Sequence[Path], out_dir: Path) -> dict[Path, Path]:
    """List the files to predict on.

    Args:
        sources: Images, videos, and folders of them.
        out_dir: The folder for the results.

    Returns:
        For each file, the relative path of its outputs, to which each output adds its own suffix.
    """
    outputs = [(out_dir / name).resolve() for name in _OTHER_OUTPUTS]
    existing = [path for path in outputs if path.exists()]
    if existing and not (out_dir / RESULTS).exists():
        raise UserError(f'{existing[0]}: plgvit infer did not write this, and will not replace it. Change --out-dir.')

    names = {}
    for source in sources:
        for path in _files_in(source, outputs):
            names[path] = _relative_name(path, source, is_only_source=len(sources) == 1)

    # A name loses its suffix, unless only the suffix tells two files apart, as with a.jpg and a.png.
    stem_counts = Counter(name.with_suffix('') for name in names.values())
    for path, name in names.items():
        if stem_counts[name.with_suffix('')] == 1:
            names[path] = name.with_suffix('')

    name_counts = Counter(names.values())
    clashing = [path for path, name in names.items() if name_counts[name] > 1]
    if clashing:
        raise UserError(
            f'{abridged(clashing)} have the same name, so one result would replace another. Give their folders instead.'
        )
    return {path: _shortened(name) for path, name in names.items()}
