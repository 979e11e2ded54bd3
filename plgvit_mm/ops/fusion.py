"""Runs the model's modules on a fast path: checks that a module qualifies, and hands its weights to the kernels.

A module that does not qualify runs its own ``forward``, which calls each of its layers. That is how hooks, pruning,
quantisation and adapters take effect.
"""

from collections.abc import Sequence
from typing import Any, TypeGuard

import torch.nn.functional as F
from torch import Tensor, nn

from .dispatch import FastOps, Ops
from .layers import DepthwiseConv2d, convolve, is_hooked, is_standard, is_standard_halving, keep_strides
from .precast import precast
from .precision import compute_dtype
from .tracing import is_compiling
from .weights import BlockSettings, BlockWeights, BranchWeights, FFNWeights, NormWeights

# A module of plgvit_mm.models. That package imports this one, so its classes cannot be named here.
ModelPart = Any


def is_fast(ops: Ops) -> TypeGuard[FastOps]:
    """Say whether a module may leave its equation for a fast path. One that is compiled by itself may not."""
    return isinstance(ops, FastOps) and not is_compiling()


def can_fuse(ops: Ops, *layers: nn.Module) -> TypeGuard[FastOps]:
    """Say whether a fast path may read the weights of these layers instead of calling them."""
    return is_fast(ops) and all(is_standard(layer) for layer in layers)


def can_fuse_ffn(ops: Ops, module: ModelPart) -> TypeGuard[FastOps]:
    """Say whether :func:`ccf_ffn` can run this CCF-FFN."""
    return can_fuse(ops, *_ffn_layers(module)) and _is_depthwise(module.dwconv, has_bias=True)


def can_fuse_downsample(ops: Ops, module: ModelPart) -> TypeGuard[FastOps]:
    """Say whether :func:`conv_downsample` can run this downsampling block."""
    if not can_fuse(ops, module.dwconv, module.pwconv):
        return False
    return _is_depthwise(module.dwconv, has_bias=False) and module.pwconv.bias is None


def layer_norm(norm: ModelPart, x: Tensor, ops: Ops) -> Tensor:
    """Return ``norm(x)``, by the path's kernel if it can be used."""
    if can_fuse(ops, norm):
        return ops.layer_norm(x, norm.weight, norm.bias)
    return norm(x)


def window_attention(module: ModelPart, x: Tensor, ops: FastOps) -> Tensor:
    """Run an attention branch (Eq. 2), with its output projection."""
    weight = ops.precast(module.qkv.weight)
    bias = ops.precast(module.qkv.bias)
    bias_table = ops.precast(module.relative_position_bias_table)
    x = ops.window_attention(x, weight, bias, bias_table, module.heads, module.window)
    return _linear(module.proj, x, ops)


def ccf_ffn(module: ModelPart, x: Tensor, ops: FastOps) -> Tensor:
    """Run a CCF-FFN (Eq. 3)."""
    weights = FFNWeights._make(ops.precast(weight) for weight in _ffn_weights(module))
    weights = weights._replace(dwconv_weight=keep_strides(weights.dwconv_weight))
    return ops.ccf_ffn(x, weights)


def mlp(module: ModelPart, x: Tensor, ops: FastOps) -> Tensor:
    """Run an MLP with the path's matrix multiplication."""
    x = F.gelu(_linear(module.fc1, x, ops))
    return _linear(module.fc2, x, ops)


def conv_downsample(module: ModelPart, x: Tensor, ops: FastOps) -> Tensor:
    """Run a downsampling block (Eq. 4)."""
    branch = ops.depthwise_gelu(x, keep_strides(module.dwconv.weight))
    x = ops.gated_residual(x, branch, module.se(branch), module.pwconv.weight)
    if is_standard_halving(module.reduction):
        x = ops.halving_conv(x, module.reduction.weight)
    else:
        x = convolve(module.reduction, x)
    return layer_norm(module.norm, x, ops)


def block(module: ModelPart, x: Tensor, ops: FastOps) -> Tensor:
    """Run a block (Eq. 1): as one operation if the path can do that, and otherwise one part at a time."""
    if ops.block is not None and can_fuse_whole_block(ops, module):
        out = ops.block(x, _block_weights(module), _block_settings(module), ops.precast)
        if out is not None:
            return out
    x = module.add_residual(x, module.attn(_norm_for_matmul(module.norm1, x, ops), ops))
    return module.add_residual(x, module.ffn(_norm_for_matmul(module.norm2, x, ops), ops))


def with_precast_weights(blocks: nn.Module, x: Tensor, ops: Ops) -> Ops:
    """On a GPU, prepare the weights of a stage's blocks together, and return a path that uses the results.

    The Triton kernels read the bias tables, the norms and the depthwise filters as they are stored, so the fused path
    needs only its linear layers cast.
    """
    if not x.is_cuda or not is_fast(ops):
        return ops
    is_lean = ops.name == 'lean'
    layers: list[ModelPart] = []
    bias_tables = []
    module: ModelPart
    for module in blocks.modules():
        role = _role(module)
        if role == 'ccf_ffn' and can_fuse_ffn(ops, module):
            layers += _ffn_layers(module) if is_lean else (module.fc1, module.fc2)
        elif role == 'attention_branch' and can_fuse(ops, module.qkv, module.proj):
            layers += (module.qkv, module.proj)
            if is_lean and module.relative_position_bias_table is not None:
                bias_tables.append((module.relative_position_bias_table, module.window))
    return ops._replace(precast=precast(_weights_and_biases(layers), bias_tables, compute_dtype(x)))


def _role(module: nn.Module) -> str | None:
    """Return the ``fusion_role`` that a module's class declares. A subclass has none, since it may compute anything."""
    return vars(type(module)).get('fusion_role')


def _is_depthwise(conv: nn.Module, has_bias: bool) -> bool:
    return isinstance(conv, DepthwiseConv2d) and (conv.bias is not None) == has_bias


def _linear(linear: ModelPart, x: Tensor, ops: FastOps) -> Tensor:
    if is_standard(linear):
        return ops.linear(x, ops.precast(linear.weight), ops.precast(linear.bias))
    return linear(x)


def _norm_for_matmul(norm: ModelPart, x: Tensor, ops: FastOps) -> Tensor:
    if is_standard(norm):
        return ops.layer_norm_for_matmul(x, norm.weight, norm.bias)
    return norm(x)


def _weights_and_biases(layers: Sequence[ModelPart]) -> list[Tensor]:
    tensors = []
    for layer in layers:
        tensors += [layer.weight, layer.bias]
    return tensors


def _ffn_layers(ffn: ModelPart) -> tuple[nn.Module, ...]:
    return ffn.fc1, ffn.norm1, ffn.dwconv, ffn.norm2, ffn.fc2


def _ffn_weights(ffn: ModelPart) -> FFNWeights:
    return FFNWeights._make(_weights_and_biases(_ffn_layers(ffn)))


def _branches(attention: ModelPart) -> list[ModelPart]:
    if attention.global_branch is None:
        return [attention.local_branch]
    return [attention.local_branch, attention.global_branch]


def can_fuse_whole_block(ops: FastOps, module: ModelPart) -> bool:
    """Say whether a block has the paper's design, with nothing inside it hooked or replaced."""
    attention = module.attn
    if _role(attention) != 'plg_attention' or is_hooked(attention) or attention.fuse is not None:
        return False
    if _role(module.ffn) != 'ccf_ffn' or is_hooked(module.ffn) or not can_fuse_ffn(ops, module.ffn):
        return False
    for branch in _branches(attention):
        if _role(branch) != 'attention_branch' or is_hooked(branch) or not can_fuse(ops, branch.qkv, branch.proj):
            return False
    return can_fuse(ops, module.norm1, module.norm2)


def _block_weights(module: ModelPart) -> BlockWeights:
    branches = []
    for branch in _branches(module.attn):
        qkv = branch.qkv
        proj = branch.proj
        bias_table = branch.relative_position_bias_table
        branches.append(BranchWeights(qkv.weight, qkv.bias, proj.weight, proj.bias, bias_table))
    norm1 = NormWeights(module.norm1.weight, module.norm1.bias)
    norm2 = NormWeights(module.norm2.weight, module.norm2.bias)
    return BlockWeights(norm1, norm2, _ffn_weights(module.ffn), branches)


def _block_settings(module: ModelPart) -> BlockSettings:
    branches = _branches(module.attn)
    return BlockSettings(
        heads=branches[0].heads,
        windows=tuple(branch.window for branch in branches),
        pooling=branches[1].pooling if len(branches) > 1 else '',
        keep_prob=1 - module.drop_path if module.training else 1.0,
    )
