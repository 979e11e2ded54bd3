"""Reads a manifest: YOLO's ``data.yaml``, which names the classes and the folder or list file of each split."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from ...errors import UserError, reraise_as_user_error
from ...files import read_text

SPLITS = ('train', 'val', 'test')
_MAX_BYTES = 10**7
_MAX_CLASSES = 100_000
_MAX_PATHS = 10_000  # of one split
_MAX_PATH_LENGTH = 1000
_KEYS_OF_SPLIT = dict(train=['train'], val=['val', 'valid', 'validation'], test=['test'])
# A top-level key `names` or `nc` tells a manifest from any other YAML file.
_CLASSES_KEY = re.compile(rb'(^|[\r\n])(\xef\xbb\xbf)?["\']?(names|nc)["\']?\s*:')
_YAML_NULLS = ('null', 'none', '~')


@dataclass
class Manifest:
    """One ``data.yaml``.

    Attributes:
        path: The file.
        content: Its keys and values, with every scalar as text.
        split_paths: For each split, the folders and list files that it names and that exist.
        missing: For each split, the paths that it names but that do not exist, as it spells them.
    """

    path: Path
    content: dict[str, Any]
    split_paths: dict[str, list[Path]] = field(default_factory=dict)
    missing: dict[str, list[str]] = field(default_factory=dict)

    @property
    def names(self) -> list[str]:
        """The class names, by number. A number that is not used has an empty name."""
        names = self.content.get('names') or []
        if isinstance(names, dict) and all(key.isdecimal() and int(key) < _MAX_CLASSES for key in names):
            by_number = {int(key): name for key, name in names.items()}
            names = [by_number.get(number, '') for number in range(max(by_number) + 1)]
        if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
            raise UserError(f'{self.path}: names must be a list, or be numbered from 0.')
        return names


def _resolve(spelling: str, base_folders: Sequence[Path]) -> Path | None:
    """Return the longest ending of a path that exists in a base folder. Its start may come from another machine."""
    parts = [part for part in spelling.replace('\\', '/').split('/') if part not in ('', '.', '..')]
    for start in range(max(len(parts), 1)):  # a path with no parts means the base folder itself
        for base in base_folders:
            path = base.joinpath(*parts[start:])
            if os.path.exists(path):
                return path
    return None


def _paths_under(manifest: Manifest, keys: Sequence[str]) -> list[str]:
    """Return the paths that a manifest gives under the first of these keys that it has, as it spells them."""
    for key in keys:
        entries = manifest.content.get(key)
        if not entries:
            continue
        if not isinstance(entries, list):
            entries = [entries]
        # The value is never printed: through aliases, a small file can hold a list that is too large to write out.
        are_paths = all(isinstance(entry, str) and len(entry) <= _MAX_PATH_LENGTH for entry in entries)
        if not are_paths or len(entries) > _MAX_PATHS:
            raise UserError(f'{manifest.path}: {key} must be a path, or a list of up to {_MAX_PATHS:,} paths.')
        return list(dict.fromkeys(entries))
    return []


def read_manifest(path: Path, root: Path) -> Manifest | None:
    """Read a YAML file in the data folder ``root``. Return ``None`` if it is no manifest, even if it is broken."""
    if path.stat().st_size > _MAX_BYTES or not _CLASSES_KEY.search(path.read_bytes()):
        return None
    with reraise_as_user_error(path):
        # BaseLoader keeps every value as text, so that a class called "no" does not become False.
        content = yaml.load(read_text(path), yaml.BaseLoader)
    if not isinstance(content, dict):
        return None

    manifest = Manifest(path, content)
    base_folders = [path.parent, root]
    declared_paths = _paths_under(manifest, ['path']) or ['']
    declared_base = _resolve(declared_paths[0], base_folders)
    if declared_base:
        base_folders.insert(0, declared_base)

    for split in SPLITS:
        for entry in _paths_under(manifest, _KEYS_OF_SPLIT[split]):
            resolved = _resolve(entry, base_folders)
            if resolved:
                manifest.split_paths.setdefault(split, []).append(resolved)
            elif entry.lower() not in _YAML_NULLS:
                manifest.missing.setdefault(split, []).append(entry)
    return manifest
