"""Finds the datasets inside wrappers such as ``RepeatDataset`` and ``ConcatDataset``."""

from typing import Any


def unwrap_datasets(dataset: Any) -> list[Any]:
    """List the innermost datasets, in order. A dataset that wraps nothing gives a list of itself.

    Args:
        dataset: A built dataset, or its ``ConfigDict``. Both hold what they wrap in ``datasets`` or in ``dataset``.
    """
    if getattr(dataset, 'datasets', None):
        innermost = []
        for inner in dataset.datasets:
            innermost += unwrap_datasets(inner)
        return innermost
    if hasattr(dataset, 'dataset'):
        return unwrap_datasets(dataset.dataset)
    return [dataset]
