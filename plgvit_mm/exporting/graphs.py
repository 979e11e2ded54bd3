"""The backbone, the classifier and the segmenter as functions from one tensor to tensors, which ONNX can hold."""

import copy
from collections.abc import Sequence
from typing import cast

import numpy as np
import torch
import torch.nn.functional as F
from mmengine.model import BaseModel
from mmengine.structures import BaseDataElement
from torch import Tensor, nn

from ..errors import UserError
from ..ops import separable
from .backbone_stages import rewrite_stages

# For the input and then for each output: its name, and a name for each of its axes whose size is free.
DynamicAxes = dict[str, dict[int, str]]

IMAGE_AXES = {0: 'batch', 2: 'height', 3: 'width'}
TOLERANCE = 1e-4  # relative to an output's largest value, or to 1 if that is larger


def compare_arrays(outputs: Sequence[np.ndarray], references: Sequence[Tensor]) -> str:
    """Return a phrase that says how close the outputs are to PyTorch's. Raise a ``UserError`` if they differ."""
    shapes = [output.shape for output in outputs]
    if shapes != [tuple(reference.shape) for reference in references]:
        raise UserError(f"its outputs have the shapes {shapes}, which are not PyTorch's")
    errors = []
    for output, reference in zip(outputs, references, strict=True):
        expected = reference.numpy()
        errors.append(np.abs(output - expected).max() / max(1, np.abs(expected).max()))
    error = np.max(errors)
    if np.isnan(error) or error > TOLERANCE:
        raise UserError(f"its outputs differ from PyTorch's by {error:.1e}, where {TOLERANCE:.0e} is allowed")
    return f'largest error {error:.1e}'


class _AdaptiveAveragePool(nn.Module):
    """Adaptive pooling, which ONNX lacks. A fixed kernel would give other values where the bins overlap."""

    def __init__(self, output_size: int) -> None:
        super().__init__()
        self.output_size = output_size

    def forward(self, x: Tensor) -> Tensor:
        pooled = separable.average_pool(x.permute(0, 2, 3, 1), self.output_size)
        return pooled.permute(0, 3, 1, 2)


def _replace_unexportable_layers(model: nn.Module) -> None:
    for module in model.modules():
        for name, child in module.named_children():
            if isinstance(child, nn.AdaptiveAvgPool2d) and child.output_size not in (1, (1, 1)):
                setattr(module, name, _AdaptiveAveragePool(cast(int, child.output_size)))
            elif type(child).__module__.startswith('mmseg.') and getattr(child, 'scale_factor', None):
                # MMSegmentation's Upsample turns its factor into a size in Python, which a trace would freeze.
                upsample = cast(nn.Upsample, child)  # It has the same attributes.
                setattr(module, name, nn.Upsample(None, upsample.scale_factor, upsample.mode, upsample.align_corners))


class Graph(nn.Module):
    """A copy of a model, prepared for export. The original stays unchanged, as the reference for the check.

    Attributes:
        axes: The names of the input and the outputs, with their dynamic axes.
    """

    axes: DynamicAxes

    def __init__(self, model: BaseModel) -> None:
        super().__init__()
        self.model = copy.deepcopy(model)
        _replace_unexportable_layers(self.model)
        rewrite_stages(self.model)


class BackboneGraph(Graph):
    """The backbone alone. It takes a normalised batch, and returns the feature map of each stage."""

    def __init__(self, model: BaseModel) -> None:
        super().__init__(model.backbone)
        self.axes = dict(input=IMAGE_AXES)
        for index in self.model.out_indices:
            stage = index + 1
            self.axes[f'stage{stage}'] = {0: 'batch', 2: f'height{stage}', 3: f'width{stage}'}

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.model(x))


class WholeModelGraph(Graph):
    """A whole model. It takes RGB images with values from 0 to 255.

    Args:
        model: The model.
        batched: Whether the batch size must be free. This matters only to a graph that needs another output for it.
    """

    def __init__(self, model: BaseModel, batched: bool = False) -> None:
        super().__init__(model)

    def normalise(self, image: Tensor) -> Tensor:
        """Return what the model's data preprocessor would give for this image."""
        preprocessor = self.model.data_preprocessor
        # Each upstream project has its own name for the conversion from BGR to RGB.
        names = ('_channel_conversion', 'channel_conversion', 'to_rgb')
        model_takes_rgb = any(getattr(preprocessor, name, False) for name in names)
        if not model_takes_rgb:
            image = image.flip(1)
        if hasattr(preprocessor, 'mean'):
            image = (image - preprocessor.mean) / preprocessor.std
        return image

    def compare(self, outputs: Sequence[np.ndarray], sample: BaseDataElement) -> str:
        """Say how close the outputs for one image are to PyTorch's sample. Raise a ``UserError`` if they differ."""
        raise NotImplementedError


class ClassifierGraph(WholeModelGraph):
    """A classifier. It returns the probability of each class."""

    axes = dict(image=IMAGE_AXES, scores={0: 'batch'})

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        logits = self.model(self.normalise(image), mode='tensor')
        return (logits.softmax(1),)

    def compare(self, outputs: Sequence[np.ndarray], sample: BaseDataElement) -> str:
        return compare_arrays(outputs, [sample.pred_score[None]])


class SegmenterGraph(WholeModelGraph):
    """A segmenter. It returns the logits and the labels, both at the size of the input."""

    axes = dict(image=IMAGE_AXES, logits=IMAGE_AXES, labels={0: 'batch', 1: 'height', 2: 'width'})

    def __init__(self, model: BaseModel, batched: bool = False) -> None:
        if model.test_cfg.get('mode', 'whole') != 'whole' or model.out_channels == 1:
            raise UserError("Export covers segmenters with test_cfg.mode='whole' and an output for each class.")
        super().__init__(model)

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        logits = self.model(self.normalise(image), mode='tensor')
        logits = F.interpolate(logits, image.shape[2:], mode='bilinear', align_corners=self.model.align_corners)
        return logits, torch.argmax(logits, 1)

    def compare(self, outputs: Sequence[np.ndarray], sample: BaseDataElement) -> str:
        logits, _ = outputs
        return compare_arrays([logits], [sample.seg_logits.data[None]])
