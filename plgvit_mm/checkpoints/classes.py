"""Starting from a model of other classes: each class keeps what was learned under its name."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from torch import Tensor

from ..errors import abridged

# Pascal VOC's names for COCO's classes. Its other names differ only in their spaces.
_SYNONYMS = dict(aeroplane='airplane', motorbike='motorcycle', sofa='couch', tvmonitor='tv')


@dataclass(frozen=True)
class _Layout:
    """How the rows of a layer's weight and bias run through the classes.

    Attributes:
        rows_per_class: The number of consecutive rows that belong to one class.
        background: Whether a row for the background follows the classes.
        per_anchor: Whether the rows of all classes repeat for each anchor.
    """

    rows_per_class: int = 1
    background: bool = False
    per_anchor: bool = False


# The layers of upstream's heads that have rows for each class, by the end of their name.
_LAYOUTS = {
    'gfl_cls': _Layout(),
    'conv_logits': _Layout(),  # Mask R-CNN's masks
    'conv_seg': _Layout(),
    'head.fc': _Layout(),  # a classifier
    'cls_branches': _Layout(),  # DINO
    'label_embedding': _Layout(),  # DINO's denoising queries
    'fc_reg': _Layout(rows_per_class=4),
    'fc_cls': _Layout(background=True),
    'cls_embed': _Layout(background=True),  # Mask2Former
    'retina_cls': _Layout(per_anchor=True),
    'rtm_cls': _Layout(per_anchor=True),
}


def match_classes(old: Sequence[str], new: Sequence[str]) -> dict[int, int]:
    """Return the index in ``old`` of each class of ``new`` that it has, by the index in ``new``.

    The same spelling wins. Otherwise case, spaces, underscores and hyphens are ignored, and Pascal VOC's names match
    COCO's.
    """
    simplified_old = [_simplified(name) for name in old]
    matches = {}
    for index, name in enumerate(new):
        if name in old:
            matches[index] = old.index(name)
        elif _simplified(name) in simplified_old:
            matches[index] = simplified_old.index(_simplified(name))
    return matches


def describe_matches(old: Sequence[str], new: Sequence[str]) -> str:
    """Say which of the classes ``new`` a model of the classes ``old`` knows."""
    matches = match_classes(old, new)
    known = [name for index, name in enumerate(new) if index in matches]
    unknown = [name for index, name in enumerate(new) if index not in matches]
    return f'Classes that it knows: {abridged(known, 8) or "none"}. New classes: {abridged(unknown, 8) or "none"}.'


def fit_classes(
    saved: Mapping[str, Tensor], fresh: Mapping[str, Tensor], old: Sequence[str], new: Sequence[str]
) -> dict[str, Tensor]:
    """Rebuild the saved layers that have rows for each class.

    Args:
        saved: The weights of a model of the classes ``old``.
        fresh: The initial weights of a model of the classes ``new``. A class that ``old`` lacks keeps its rows.
        old: The names of the saved model's classes.
        new: The names of the new model's classes.

    Returns:
        The rebuilt tensors alone, by key. A layer of another head, or one that all classes share, is left out.
    """
    matches = match_classes(old, new)
    fitted = {}
    for key in saved.keys() & fresh.keys():
        layout = _layout_of(key)
        if layout is None:
            continue
        tensor = fresh[key].detach().cpu().clone()
        source = _by_class(saved[key], len(old), layout)
        target = _by_class(tensor, len(new), layout)
        if source is None or target is None or source.shape[1:] != target.shape[1:]:
            continue
        for new_index, old_index in matches.items():
            target[new_index] = source[old_index]
        if layout.background:
            target[-1] = source[-1]
        fitted[key] = tensor
    return fitted


def _simplified(name: str) -> str:
    name = re.sub(r'[\s_-]', '', str(name)).casefold()
    return _SYNONYMS.get(name, name)


def _layout_of(key: str) -> _Layout | None:
    layer = re.sub(r'(\.\d+)?\.(weight|bias)$', '', key)  # the number is that of a level or a decoder layer
    for name, layout in _LAYOUTS.items():
        if layer == name or layer.endswith(f'.{name}'):
            return layout
    return None


def _by_class(tensor: Tensor, num_classes: int, layout: _Layout) -> Tensor | None:
    """Return a view whose first dimension is the class, or ``None`` if the rows do not follow the layout."""
    if layout.background:
        num_classes += 1
    if layout.per_anchor and len(tensor) % num_classes == 0:
        return tensor.unflatten(0, (-1, num_classes)).transpose(0, 1)
    if len(tensor) == num_classes * layout.rows_per_class:
        return tensor.unflatten(0, (num_classes, layout.rows_per_class))
    return None
