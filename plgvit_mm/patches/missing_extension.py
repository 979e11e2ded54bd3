"""``mmcv.ops`` cannot be imported without mmcv's compiled extension, and so neither can mmdet or mmseg.

Where the extension is missing, a stand-in takes its place. It supplies NMS, and raises an error for every other op.
The other ops that we supply have their own patches, which replace mmcv's Python functions, so that autograd provides
their backward pass.
"""

import importlib.util
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import torch
from torch import Tensor

from ..errors import UserError
from .table import Change

COMPILED = importlib.util.find_spec('mmcv._ext') is not None


class MissingOpError(UserError, NotImplementedError):
    """The model uses an op that only compiled mmcv has."""

    def __init__(self, op: str) -> None:
        super().__init__(
            f'The op {op} needs compiled mmcv, and this environment has mmcv-lite. Without it, plgvit-mm '
            'supplies NMS, average RoIAlign, sigmoid focal loss and deformable attention. Choose another model, or '
            'install compiled mmcv 2.1.0 in place of mmcv-lite (docs/install.md).'
        )


class StandIn:
    """Takes the place of the module ``mmcv._ext``."""

    @staticmethod
    def nms(boxes: Tensor, scores: Tensor, iou_threshold: float, offset: int) -> Tensor:
        """Return the indices of the boxes to keep. A box's width is ``x2 - x1 + offset``."""
        from torchvision.ops import nms

        dtype = torch.promote_types(boxes.dtype, torch.float32)
        boxes = boxes.to(dtype)
        if offset:
            boxes = boxes + boxes.new_tensor([0, 0, offset, offset])
        return nms(boxes, scores.to(dtype), iou_threshold)

    def __getattr__(self, op: str) -> Callable[..., NoReturn]:
        if op.startswith('__'):
            raise AttributeError(op)

        def raise_missing_op(*args: Any, **kwargs: Any) -> NoReturn:
            raise MissingOpError(op)

        return raise_missing_op


def load_ext(name: str, funcs: Sequence[str]) -> StandIn:
    """Return the stand-in, whichever ops mmcv asks for."""
    return StandIn()


def list_changes() -> list[Change]:
    """Replace mmcv's loader of the extension, unless mmcv is compiled."""
    from mmcv.utils import ext_loader

    if COMPILED:
        return []
    return [(ext_loader, 'load_ext', load_ext)]
