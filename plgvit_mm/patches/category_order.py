"""MMDetection numbers COCO classes in the order of each annotation file, whatever the order in the config is.

A validation file whose categories are in another order, or that lacks one, is then scored against the wrong classes.
With this patch, a label is always the index of its class in the config.
"""

from collections.abc import Sequence

from mmdet.datasets.api_wrappers.coco_api import COCO

from ..errors import UserError, class_mismatch
from .table import Change

_upstream_get_cat_ids = COCO.get_cat_ids


def _category_ids_by_name(coco: COCO) -> dict[str, int]:
    """Map each category's name to its id. Of two categories with one name, the one with more annotations wins."""
    categories = sorted(coco.cats.values(), key=lambda category: len(coco.catToImgs.get(category['id'], ())))
    return {category['name']: category['id'] for category in categories}


def get_cat_ids(
    self: COCO, cat_names: str | Sequence[str] = (), sup_names: Sequence[str] = (), cat_ids: Sequence[int] = ()
) -> list[int]:
    """Return the category ids in the order of ``cat_names``.

    A class that the file lacks gets a negative id, so that the classes after it keep their labels.
    """
    names = [cat_names] if isinstance(cat_names, str) else cat_names
    has_duplicates = len(set(names)) < len(names)
    if sup_names or cat_ids or not names or has_duplicates:
        return _upstream_get_cat_ids(self, cat_names, sup_names, cat_ids)

    ids_by_name = _category_ids_by_name(self)
    if not any(name in ids_by_name for name in names):
        names_in_file = [category['name'] for category in self.cats.values()]
        raise UserError(class_mismatch(names, names_in_file))
    return [ids_by_name.get(name, -1 - label) for label, name in enumerate(names)]


def list_changes() -> list[Change]:
    """Replace the method that the dataset and the metric call to number the classes."""
    return [(COCO, 'get_cat_ids', get_cat_ids)]
