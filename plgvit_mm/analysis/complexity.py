"""Counts parameters and multiply-accumulates (MACs), on tensors that hold no data.

Matrix multiplications and convolutions are counted, including those of attention. Norms, activations, pooling and
resizing are not. On the meta device the backbone takes its plain path, and PyTorch splits attention into its matrix
multiplications. So the count does not depend on the kernels that a real run would use.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

from ..errors import UserError
from ..models import PLGViT

# The number of RoIs that each kind of RoI head is counted with. In a real run it depends on the image.
ROIS = {'bbox': 1000, 'mask': 100}
# The row that a module of the backbone counts towards, by the module's name.
_BACKBONE_PARTS = {
    'stem': 'stem and downsampling',
    'downsample': 'stem and downsampling',
    'local_branch': 'local attention',
    'global_branch': 'global branch',
    'ffn': 'FFN',
}
_HEADS_ON_FEATURE_MAPS = ('rpn_head', 'bbox_head', 'decode_head', 'head')


@dataclass(frozen=True)
class Cost:
    """The parameters of a model or of a part, and its multiply-accumulates for one image."""

    parameters: int
    macs: int


def _count_parameters(module: nn.Module) -> int:
    return sum(parameter.numel() for parameter in module.parameters())


def _cascade_stages(module: nn.Module | None) -> list[Any]:
    """Return an RoI head or extractor as a list. A cascade has one for each stage."""
    if module is None:
        return []
    if isinstance(module, nn.ModuleList):
        return list(module)
    return [module]


def _parts(model: nn.Module) -> Iterator[tuple[str, nn.Module]]:
    """Yield the name of a row and a module that counts towards it. A row named ``a/b`` is a part of row ``a``."""
    for name, child in model.named_children():
        if name == 'roi_head':
            for head_name in ('bbox_head', 'mask_head'):
                for head in _cascade_stages(getattr(child, head_name, None)):
                    yield head_name, head
        elif _count_parameters(child):
            yield name, child
        if isinstance(child, PLGViT):
            for path, module in child.named_modules():
                module_name = path.rpartition('.')[2]
                # The stem's own downsampling is already counted with the stem.
                if module_name in _BACKBONE_PARTS and path != 'stem.downsample':
                    yield f'{name}/{_BACKBONE_PARTS[module_name]}', module


def _run_roi_heads(roi_head: Any) -> None:
    for kind, rois in ROIS.items():
        for head in _cascade_stages(getattr(roi_head, f'{kind}_head', None)):
            # A mask head may share the box head's extractor.
            extractors = getattr(roi_head, f'{kind}_roi_extractor', roi_head.bbox_roi_extractor)
            extractor = _cascade_stages(extractors)[0]
            roi_size = extractor.roi_layers[0].output_size
            head(torch.empty(rois, extractor.out_channels, *roi_size, device='meta'))


def _run_layers(model: Any, image: Tensor) -> None:
    """Run the layers that a prediction runs. ``model`` is a whole model or a bare backbone."""
    if not hasattr(model, 'backbone'):
        model(image)
        return
    heads = [getattr(model, name) for name in _HEADS_ON_FEATURE_MAPS if getattr(model, name, None)]
    is_detr = hasattr(model, 'positional_encoding')
    if not heads or is_detr:
        raise UserError(f'Cannot count a {type(model).__name__}: the counter does not know how to run its heads.')

    features = model.backbone(image)
    if getattr(model, 'neck', None) is not None:
        features = model.neck(features)
    for head in heads:
        head(features)
    if getattr(model, 'roi_head', None) is not None:
        _run_roi_heads(model.roi_head)


@contextmanager
def _counting_towards(row: str, module: nn.Module, counter: FlopCounterMode, flops: Counter[str]) -> Iterator[None]:
    """Add to ``flops[row]`` what the counter's total grows by during each call of the module.

    The counter can count by module itself, but on PyTorch 2.1 that changes the tuples that modules pass to each other.
    """

    def before_call(*_: object) -> None:
        flops[row] -= counter.get_total_flops()

    def after_call(*_: object) -> None:
        flops[row] += counter.get_total_flops()

    with module.register_forward_pre_hook(before_call), module.register_forward_hook(after_call):
        yield


def count(model: nn.Module, shape: tuple[int, int]) -> dict[str, Cost]:
    """Count the cost of a model. This moves the model to the meta device, so its weights are lost.

    Args:
        model: A detector, segmenter or classifier, or a bare backbone.
        shape: The height and width of the input.

    Returns:
        The cost of each part, and of the whole model under the key ``'total'``.
    """
    model.to('meta').requires_grad_(False).eval()
    first_conv = next(module for module in model.modules() if isinstance(module, nn.Conv2d))
    image = torch.empty(1, first_conv.in_channels, *shape, device='meta')

    counter = FlopCounterMode(display=False)
    parameters: Counter[str] = Counter()
    flops: Counter[str] = Counter()
    with ExitStack() as hooks, counter, torch.no_grad():
        for row, module in _parts(model):
            parameters[row] += _count_parameters(module)
            hooks.enter_context(_counting_towards(row, module, counter, flops))
        _run_layers(model, image)
    parameters['total'] = _count_parameters(model)
    flops['total'] = counter.get_total_flops()
    # One multiply-accumulate is two floating-point operations.
    return {row: Cost(parameters[row], flops[row] // 2) for row in parameters}
