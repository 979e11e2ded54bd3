"""Counts the pixel values in a set of masks, and works out which class each value stands for."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from ...errors import UserError, abridged
from ..mask_files import IGNORED, WHITE, read_stored_mask
from .dataset_files import DatasetFiles

_MAX_CLASSES = IGNORED  # labels are bytes, and the last one means "ignored"
_MAX_DISTINCT_VALUES = 10**5  # files with more are probably photos, and are not read to the end


class _MaskCounts(NamedTuple):
    """What one mask holds.

    Attributes:
        pixels: The number of pixels of each value.
        solid_pixels: The number of 2×2 blocks that each value fills.
        colours: The packed colour in which each value is displayed.
        in_colour: Whether the file stores colours.
        has_palette: Whether the file stores palette indices.
    """

    pixels: dict[int, int]
    solid_pixels: dict[int, int]
    colours: dict[int, int]
    in_colour: bool
    has_palette: bool


def _count_values(pixels: np.ndarray) -> dict[int, int]:
    if pixels.dtype == np.uint16:  # bincount is faster, but packed colours are too large for it
        histogram = np.bincount(pixels.ravel())
        values = histogram.nonzero()[0]
        counts = histogram[values]
    else:
        values, counts = np.unique(pixels, return_counts=True)
    return dict(zip(values.tolist(), counts.tolist(), strict=True))


def _count_mask(path: str) -> _MaskCounts:
    mask = read_stored_mask(path)
    values = mask.values
    pixels = _count_values(values)

    top_left = values[:-1, :-1]
    is_solid = (top_left == values[1:, :-1]) & (top_left == values[:-1, 1:]) & (top_left == values[1:, 1:])
    solid_pixels = _count_values(top_left[is_solid])

    displayed = mask.colours_of(np.array(list(pixels)))
    colours = dict(zip(pixels, displayed.tolist(), strict=True))
    return _MaskCounts(pixels, solid_pixels, colours, mask.in_colour, has_palette=mask.palette is not None)


class MaskStats:
    """Statistics of the pixel values in a set of mask files.

    Attributes:
        values: The number of pixels of each stored value.
        colours: The number of pixels of each packed colour.
        in_colour: The first mask that is stored as colours, if there is one.
        clash: A palette index that has different colours in different files, with one file for each colour.
        mixed_depths: Whether white is a palette index in some masks, as in a 1-bit file, and 255 in others.
        mixed_binary: A mask of 0 and 1 and a mask of 0 and 255, if every mask is of one of these two kinds.
        soft: Whether most values occur only in lines one pixel wide, as on a blurred edge.
        counts_from_one: Whether the values of nearly every mask run 1, 2, 3 and so on, as object numbers do.
        may_be_objects: Whether, in addition, the number of values varies from mask to mask.
    """

    def __init__(self, paths: Sequence[str]) -> None:
        self.values: Counter[int] = Counter()
        self.colours: Counter[int] = Counter()
        self.in_colour: str | None = None
        self._solid_pixels: Counter[int] = Counter()
        self._palette_files: dict[int, dict[int, str]] = defaultdict(dict)  # the first file, by index and by colour
        self._object_counts: set[int] = set()
        self._masks_with_gaps = 0
        self._whites: set[tuple[bool, int]] = set()  # whether the file has a palette, and the value shown as white
        self._first_file_of_values: dict[frozenset[int], str] = {}  # only for the sets of values within 0, 1 and 255

        with ThreadPoolExecutor() as pool:
            for path, counts in zip(paths, pool.map(_count_mask, paths), strict=True):
                self._add(path, counts)
                if len(self.values) > _MAX_DISTINCT_VALUES:
                    break

        self.clash = self._find_palette_clash()
        has_white_index = any(has_palette and value != IGNORED for has_palette, value in self._whites)
        self.mixed_depths = has_white_index and (False, IGNORED) in self._whites
        self.mixed_binary = self._find_mixed_binary()
        thin_values = [value for value, count in self.values.items() if self._solid_pixels[value] < 0.1 * count]
        self.soft = len(thin_values) >= 4 and 2 * len(thin_values) > len(self.values)
        few_gaps = self._masks_with_gaps <= len(paths) // 20
        self.counts_from_one = few_gaps and max(self._object_counts, default=0) > 1
        self.may_be_objects = self.counts_from_one and len(self._object_counts - {0}) > 2

    def _add(self, path: str, counts: _MaskCounts) -> None:
        self.values.update(counts.pixels)
        self._solid_pixels.update(counts.solid_pixels)
        for value, colour in counts.colours.items():
            self.colours[colour] += counts.pixels[value]
            if colour == WHITE:
                self._whites.add((counts.has_palette, value))
            if counts.has_palette:
                self._palette_files[value].setdefault(colour, path)
        if counts.in_colour and not self.in_colour:
            self.in_colour = path

        object_numbers = set(counts.pixels) - {0}
        if object_numbers and object_numbers <= {1, IGNORED}:
            self._first_file_of_values.setdefault(frozenset(object_numbers), path)
        if len(counts.pixels) < IGNORED:  # with so few values, 255 cannot be the number of an object
            object_numbers.discard(IGNORED)
        self._object_counts.add(len(object_numbers))
        if max(object_numbers, default=0) != len(object_numbers):
            self._masks_with_gaps += 1

    def _find_mixed_binary(self) -> list[str]:
        kinds = [frozenset([1]), frozenset([IGNORED])]
        if set(self.values) != {0, 1, IGNORED} or set(self._first_file_of_values) != set(kinds):
            return []
        return [self._first_file_of_values[kind] for kind in kinds]

    def _find_palette_clash(self) -> tuple[int, list[str]] | None:
        for index, file_by_colour in self._palette_files.items():
            if len(file_by_colour) > 1:
                return index, list(file_by_colour.values())
        return None


def mask_classes(
    data_files: DatasetFiles,
    shares: dict[int, float],
    names: Sequence[str],
    source: str,
    ignored: Collection[int] | None,
) -> tuple[list[str], list[int], list[int]]:
    """Match the values in the masks with class names.

    Args:
        data_files: The data folder's files.
        shares: The fraction of all pixels that has each value.
        names: The class names in the order of their values, if they are known. Otherwise the values serve as names.
        source: Where the names came from, for messages.
        ignored: The values that mean "unlabelled", or ``None`` to infer them.

    Returns:
        The class names, the mask value of each class, and the ignored values.
    """
    if ignored is None:
        ignored = _infer_ignored_values(data_files, shares, names)
    values = [value for value in sorted(shares) if value not in ignored]
    if len(values) > _MAX_CLASSES:
        raise data_files.ambiguity_error(
            f'the masks hold {len(shares):,} values',
            f'Index masks have one value for each class, and at most {_MAX_CLASSES} classes',
        )

    if names and len(names) != len(values):
        # Some classes may occur in no mask. Assume that the values count up from 0, and skip the ignored ones.
        expected = [value for value in range(len(names) + len(ignored)) if value not in ignored]
        expected = expected[: len(names)]
        if not set(values) <= set(expected):
            raise data_files.ambiguity_error(
                f'{source} names {len(names)} classes, but the masks hold the values {abridged(values, 20)}',
                'Give a name for each value with --classes, or leave a value out with --ignore-value',
            )
        values = expected

    names = names or [''] * len(values)
    classes = [name or str(value) for name, value in zip(names, values, strict=True)]
    return classes, values, sorted(ignored)


def _infer_ignored_values(data_files: DatasetFiles, shares: dict[int, float], names: Sequence[str]) -> list[int]:
    """Return the values that mean "unlabelled", or raise if only the user can know."""
    values = sorted(shares)
    if len(values) > _MAX_CLASSES + 1:  # too many in any case, which the caller reports
        return []
    if len(values) <= 2:  # a binary mask
        return []
    if len(names) == len(values) and IGNORED not in values:  # every value has a name
        return []
    # 255 far above values that count up from 0 is the usual ignored value, and not the white of a grey scale.
    if values[-1] == IGNORED and values[-2] < max(2 * len(values), len(names)):
        return [IGNORED]
    if values[0] == 0 and values[-1] < len(names):  # every value is the index of a name
        return []

    listing = abridged((f'{value} ({shares[value]:.1%})' for value in values), 20)
    raise UserError(
        f'{data_files.root}: the masks hold the values {listing}. Does one of them mean "unlabelled"? '
        f'Say which, as in --ignore-value {values[-1]}, or --ignore-value none if all are classes.'
    )
