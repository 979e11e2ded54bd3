"""On a GPU, mmcv's deformable attention calls the compiled extension, though its PyTorch version works there too."""

from torch import Tensor

from .missing_extension import COMPILED
from .table import Change


def deformable_attention(
    value: Tensor,
    spatial_shapes: Tensor,
    level_start_index: Tensor,
    sampling_locations: Tensor,
    attention_weights: Tensor,
    im2col_step: int,
) -> Tensor:
    """Run mmcv's PyTorch version in float32. The arguments are those of the compiled op."""
    from mmcv.ops.multi_scale_deform_attn import multi_scale_deformable_attn_pytorch

    return multi_scale_deformable_attn_pytorch(
        value.float(), spatial_shapes, sampling_locations.float(), attention_weights.float()
    )


def list_changes() -> list[Change]:
    """Replace mmcv's autograd function, unless mmcv is compiled."""
    from mmcv.ops.multi_scale_deform_attn import MultiScaleDeformableAttnFunction

    if COMPILED:
        return []
    return [(MultiScaleDeformableAttnFunction, 'apply', staticmethod(deformable_attention))]
