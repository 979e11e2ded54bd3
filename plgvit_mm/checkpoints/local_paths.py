"""Keeps local paths out of a file that is made to be shared, and finds them again where the file was made.

In the file's config, each absolute path or URL is replaced by a placeholder. A table says how to find it again:

- A path inside the project is stored relative to the file, so it follows a project that is moved or copied.
- Every path is noted in the user's cache folder, under a hash that the table holds. That note never travels.
"""

import hashlib
import os
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any

from ..files import WriteError, atomic_write, cache_folder

PathTable = dict[str, dict[str, str]]  # for each placeholder, the `hash` of its path and perhaps its `relative` path

_PLACEHOLDER = 'path-on-the-training-computer-{}'
_CLASS_KEYS = ('metainfo', 'classes')  # A class name may look like a path, as Open Images' '/m/01g317' does.
_HASH_LENGTH = 32


def is_location(text: str) -> bool:
    """Return whether a string is a URL, or an absolute path of any system."""
    if len(text) < 2:
        return False
    return '://' in text or PurePosixPath(text).is_absolute() or PureWindowsPath(text).is_absolute()


def map_strings(value: Any, change: Callable[[str], str]) -> Any:
    """Copy nested settings, and pass each string in them through ``change``. Class names stay as they are."""
    if isinstance(value, dict):
        return {key: item if key in _CLASS_KEYS else map_strings(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [map_strings(item, change) for item in value]
    if isinstance(value, tuple):
        return tuple(map_strings(item, change) for item in value)
    if isinstance(value, str):
        return change(value)
    return value


def hide_paths(settings: dict[str, Any], folder: Path) -> tuple[dict[str, Any], PathTable]:
    """Replace the absolute paths and URLs in a config by placeholders.

    Args:
        settings: The config.
        folder: The folder of the file that will hold the config.

    Returns:
        The new config, and the table that :func:`restore_paths` needs.
    """
    locations = set()

    def collect(text: str) -> str:
        if is_location(text):
            locations.add(text)
        return text

    map_strings(settings, collect)

    # A path below another one shares its placeholder, so that --data-root still moves both.
    placeholders: dict[str, str] = {}
    table = {}
    for location in sorted(locations):
        if _replace_root(location, placeholders) == location:
            root = location.rstrip('/\\')
            placeholders[root] = _PLACEHOLDER.format(len(placeholders) + 1)
            table[placeholders[root]] = _note_path(root, folder)
    return map_strings(settings, lambda text: _replace_root(text, placeholders)), table


def restore_paths(settings: dict[str, Any], table: PathTable, folder: Path) -> dict[str, Any]:
    """Undo :func:`hide_paths` for a file that is now in ``folder``. A path that is not found keeps its placeholder."""
    paths = {}
    for placeholder, entry in table.items():
        path = _find_path(entry, folder)
        if path:
            paths[placeholder] = path
    return map_strings(settings, lambda text: _replace_root(text, paths))


def _replace_root(text: str, replacements: Mapping[str, str]) -> str:
    for root, replacement in replacements.items():
        if text == root or text.startswith((f'{root}/', f'{root}\\')):
            return replacement + text.removeprefix(root)
    return text


def _note_file(path_hash: str) -> Path:
    return cache_folder() / 'paths' / path_hash


def _note_path(path: str, folder: Path) -> dict[str, str]:
    """Note a path in the cache folder, and return its entry for the table."""
    entry = dict(hash=hashlib.sha256(os.fsencode(path)).hexdigest()[:_HASH_LENGTH])
    with suppress(WriteError), atomic_write(_note_file(entry['hash'])) as stream:  # A home folder may be read-only.
        stream.write(os.fsencode(path))
    if os.path.exists(path) and _is_in_same_project(Path(path).resolve(), folder.resolve()):
        entry['relative'] = Path(os.path.relpath(Path(path).resolve(), folder.resolve())).as_posix()
    return entry


def _is_in_same_project(path: Path, folder: Path) -> bool:
    """Return whether the way from a folder to a path names nothing outside the project, such as the user's name."""
    home = Path(os.path.expanduser('~'))
    for project in (path.parent, Path.cwd()):
        is_above_home = project in home.parents
        if not is_above_home and path.is_relative_to(project) and folder.is_relative_to(project):
            return True
    return False


def _find_path(entry: Mapping[str, str], folder: Path) -> str | None:
    if 'relative' in entry:
        path = os.path.normpath(folder.resolve() / entry['relative'])
        if os.path.exists(path):
            return path
    if re.fullmatch('[0-9a-f]+', entry['hash']):
        with suppress(OSError):
            return os.fsdecode(_note_file(entry['hash']).read_bytes())
    return None
