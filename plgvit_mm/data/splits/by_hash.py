"""Splits images by the hashes of their file names.

A dataset uses this rule if its config has ``share`` without ``together=True``. Stored configs rely on it: any change
here would silently move images between their training and validation sets.
"""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from ..file_index import name_parts


def select_by_hash(items: list[dict[str, Any]], share: Sequence[float]) -> list[dict[str, Any]]:
    """Order the images by hash, and return those between two fractions of that order.

    Args:
        items: One record for each image. Records with the same ``group``, such as a class, are split by themselves.
        share: The start and the end of the part to return, such as ``(0.0, 0.8)``.

    Returns:
        The selected records, sorted by path.
    """
    groups = defaultdict(list)
    for item in items:
        groups[item.get('group')].append(item)

    selected = []
    for group in groups.values():
        group.sort(key=_name_hash)
        start = _cut_index(share[0], len(group))
        stop = _cut_index(share[1], len(group))
        selected += group[start:stop]
    return sorted(selected, key=lambda item: item['img_path'])


def _name_hash(item: dict[str, Any]) -> bytes:
    stem = name_parts(item['img_path'])[-1]
    return hashlib.sha256(ascii(stem).encode()).digest()


def _cut_index(fraction: float, size: int) -> int:
    """Turn a fraction into an index. With two images or more, a cut inside the range leaves neither side empty."""
    if fraction == 0:
        return 0
    if fraction == 1:
        return size
    index = min(round(fraction * size), size - 1)
    return max(index, 1)
