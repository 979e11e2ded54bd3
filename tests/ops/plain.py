"""The model's own modules on the plain path, as functions with the same arguments as the fast operations."""

import torch.nn.functional as F
from torch import nn
from torch.func import functional_call

from plgvit_mm.models.attention import WindowAttention
from plgvit_mm.models.ffn import CCFFFN
from plgvit_mm.ops.layers import DepthwiseConv2d, LayerNorm, convolve


def layer_norm(x, weight, bias):
    return functional_call(LayerNorm(len(weight)), dict(weight=weight, bias=bias), x)


def ccf_ffn(x, weights):
    parameters = {name.replace('_', '.'): value for name, value in weights._asdict().items()}
    return functional_call(CCFFFN(x.shape[3]), parameters, x, strict=True)


def window_attention(x, weight, bias, table, heads, window):
    module = WindowAttention(x.shape[3], heads, window, rel_pos_bias=table is not None)
    module.proj = nn.Identity()
    parameters = {'qkv.weight': weight, 'qkv.bias': bias}
    if table is not None:
        parameters['relative_position_bias_table'] = table
    return functional_call(module, parameters, x, strict=True)


def depthwise_gelu(x, weight):
    conv = DepthwiseConv2d(len(weight), bias=False)
    return F.gelu(convolve(lambda image: functional_call(conv, dict(weight=weight), image), x))
