"""The grid of overlapping tiles that covers a large image."""

import math

import numpy as np

OVERLAP = 0.25  # Neighbouring tiles share at least this fraction of their side.


def starts(length: int, side: int) -> list[int]:
    """Return where the tiles start along one axis. They are evenly spread, and the last ends at the image's edge."""
    last_start = max(length - side, 0)
    largest_stride = side * (1 - OVERLAP)
    count = 1 + math.ceil(last_start / largest_stride)
    return np.linspace(0, last_start, count).round().astype(int).tolist()
