"""Lists the files that ``plgvit infer`` reads, and names their outputs."""

import hashlib
import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from ..data.images import IMAGE_SUFFIXES, UNREAD_SUFFIXES, files_below, image_size
from ..errors import UserError, abridged
from .video import VIDEO_SUFFIXES

_MAX_NAME_BYTES = 230  # which leaves room for suffixes within the usual limit of 255


def is_video(path: Path) -> bool:
    """Return whether to read a file as a video. A file with an unknown suffix is one, unless it opens as an image."""
    suffix = path.suffix.lower()
    if suffix in IMAGE_SUFFIXES or suffix in UNREAD_SUFFIXES or not path.is_file():
        return False
    if suffix in VIDEO_SUFFIXES:
        return True
    try:
        image_size(path)
    except UserError:
        return True
    return False


def shortened(name: str) -> str:
    """Shorten a file name that is too long, and add a hash of it so that it stays unique."""
    encoded = os.fsencode(name)
    if len(encoded) <= _MAX_NAME_BYTES:
        return name
    ending = '~' + hashlib.sha256(encoded).hexdigest()[:8]
    return encoded[: _MAX_NAME_BYTES - len(ending)].decode(errors='ignore') + ending


def _files_in(source: Path) -> list[Path]:
    """List the images and videos of one input. Subfolders that a command of this package wrote are left out."""
    if not os.path.lexists(source):
        raise UserError(f'{source}: no such file or folder.')
    if not source.is_dir():
        return [source]
    files = files_below(source, IMAGE_SUFFIXES | VIDEO_SUFFIXES | UNREAD_SUFFIXES)
    if not files:
        raise UserError(f'{source}: there is no image or video here, other than earlier results.')
    return files


def _relative_name(path: Path, source: Path, is_only_source: bool) -> Path:
    """Return a file's path below its input folder. With several inputs, it starts with that folder's name."""
    if not source.is_dir():
        return Path(path.name)
    if is_only_source:
        return path.relative_to(source)
    folder_name = os.path.basename(os.path.abspath(source))  # which is never '..', even if the input is
    return folder_name / path.relative_to(source)


def _without_case(name: Path) -> str:
    """Return a key that is equal for names that Windows and macOS take as the same."""
    return str(name).casefold()


def find_inputs(sources: Sequence[Path]) -> dict[Path, Path]:
    """List the files to predict on.

    Args:
        sources: Images, videos, and folders of them.

    Returns:
        For each file, the relative path of its outputs, to which each output adds its own suffix.
    """
    names = {}
    for source in sources:
        for path in _files_in(source):
            names[path] = _relative_name(path, source, is_only_source=len(sources) == 1)

    # A name loses its suffix, unless only the suffix tells two files apart, as with a.jpg and a.png.
    full_names = set(names.values())
    stem_counts = Counter(_without_case(name.with_suffix('')) for name in names.values())
    for path, name in names.items():
        stem = name.with_suffix('')
        if stem_counts[_without_case(stem)] == 1 and stem not in full_names:
            names[path] = stem

    name_counts = Counter(names.values())
    clashing = [path for path, name in names.items() if name_counts[name] > 1]
    if clashing:
        raise UserError(
            f'{abridged(clashing)} have the same name, so one result would replace another. '
            'Give a folder that holds them all.'
        )
    return {path: name.with_name(shortened(name.name)) for path, name in names.items()}
