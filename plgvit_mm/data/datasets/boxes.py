"""The base class of the detection datasets, and helpers that check the records in a label file."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from mmengine.dataset import BaseDataset

from ...errors import UserError


class BadRecord(ValueError):
    """A fault inside a label file. :func:`label_error_context` adds the file and the position to the message."""


@contextmanager
def label_error_context(path: object, name: object) -> Iterator[None]:
    """Turn an error in parsing one record of a label file into a ``UserError`` that says where it is.

    Args:
        path: The label file.
        name: The position in it, such as ``'line 3'``.
    """
    try:
        yield
    except UserError:
        raise
    except KeyError as error:
        raise UserError(f'{path}: {name}: the field {error} is missing.') from error
    except BadRecord as error:
        raise UserError(f'{path}: {name}: {error}.') from error
    except (TypeError, ValueError, AttributeError, IndexError, OverflowError) as error:
        raise UserError(f'{path}: {name}: not in the expected form ({error}).') from error


def parse_number(value: Any, name: str) -> float:
    """Convert the field ``name`` of a label file to a finite number, or raise an error that names it."""
    try:
        result = float(value)
    except (TypeError, ValueError):
        result = math.nan
    if isinstance(value, bool) or not math.isfinite(result):
        raise BadRecord(f'{name} is {value!r}, not a number')
    return result


def class_index(name: Any, labels: Mapping[str, int]) -> int:
    """Return the index of a class name from a label file, or raise an error that lists the known classes."""
    if name not in labels:
        raise BadRecord(f'unknown category {name!r}. The classes are {", ".join(labels)}')
    return labels[name]


class BoxDataset(BaseDataset):
    """A detection dataset with MMDetection's records, which needs only MMEngine. Subclasses implement :meth:`read`.

    Args:
        backend_args: Accepted because MMDetection's configs pass it. It must be ``None``.
        **kwargs: The arguments of MMEngine's ``BaseDataset``.
    """

    def __init__(self, *, backend_args: None = None, **kwargs: Any) -> None:
        if backend_args:
            raise UserError(f'{type(self).__name__} reads local files only, so backend_args must be None.')
        kwargs.setdefault('data_prefix', dict(img=''))
        super().__init__(**kwargs)

    @property
    def labels(self) -> dict[str, int]:
        """The index of each class name."""
        return {name: label for label, name in enumerate(self._metainfo['classes'])}

    def read(self) -> list[dict[str, Any]]:
        """Return one record for each image, with ``img_path``, ``height``, ``width`` and ``instances``.

        An instance has ``bbox_label``, ``ignore_flag`` and ``bbox``, which is x1, y1, x2, y2 with the right and bottom
        edges exclusive.
        """
        raise NotImplementedError

    def load_data_list(self) -> list[dict[str, Any]]:
        """Return the records from :meth:`read`, each with an ``img_id``."""
        return [dict(item, img_id=index) for index, item in enumerate(self.read())]

    def filter_data(self) -> list[dict[str, Any]]:
        """Drop the training images without objects if ``filter_cfg`` asks for it, and refuse an empty split."""
        items = self.data_list
        filter_cfg = self.filter_cfg or {}
        if not self.test_mode and filter_cfg.get('filter_empty_gt'):
            items = [item for item in items if _has_objects(item)]
        if not items:
            raise UserError(f'{self.ann_file or self.data_root}: no usable image in this split.')
        return items

    def get_cat_ids(self, idx: int) -> list[int]:
        """Return the class index of each object in an image, as MMEngine's class-balanced sampling needs."""
        return [instance['bbox_label'] for instance in self.get_data_info(idx)['instances']]


def _has_objects(item: dict[str, Any]) -> bool:
    return any(not instance['ignore_flag'] for instance in item['instances'])
