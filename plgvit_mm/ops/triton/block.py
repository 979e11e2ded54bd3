"""A whole block (Eq. 1) as one node of autograd. With a node for each operation, the CPU is slower than the GPU.

The residual sums, the concatenation of the branches and stochastic depth are fused into the LayerNorm kernels.
The gradient of each bias is summed by a kernel that already has its terms. In this module's names, a block is::

    attn_in = norm1(x)
    middle = x + drop_path(attention(attn_in))
    ffn_in = norm2(middle)
    out = middle + drop_path(ffn(ffn_in))
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd.function import once_differentiable

from ..precast import Precast
from ..precision import compute_dtype
from ..weights import BlockSettings, BlockWeights, BranchWeights, FFNWeights, NormWeights
from . import attention, ffn, norm, residual, sampling
from .residual import NO_DROP_PATH, DropPath, Halves, NormGradient

Cast = Callable[[Tensor], Tensor]  # returns a weight in the type of the matrix multiplications


class _Saved(NamedTuple):
    """The activations that the backward pass needs."""

    x: Tensor
    attn_in: Tensor
    middle: Tensor
    ffn_in: Tensor
    attn_keep: Tensor | None  # the masks of stochastic depth
    ffn_keep: Tensor | None
    fc1_bias: Tensor  # after its cast
    local_branch: tuple[Any, ...]  # qkv, the attention's output, lse
    chain: tuple[Any, ...]  # the three tensors that the FFN's chain saves
    global_branch: tuple[Any, ...]  # the pooled tokens, argmax, and then as the local branch. It may be empty.

    def flatten(self) -> list[Any]:
        """Return the tensors as one list, which is the form in which autograd can save them."""
        return [*self[:7], *self.local_branch, *self.chain, *self.global_branch]

    @classmethod
    def unflatten(cls, tensors: tuple[Any, ...]) -> '_Saved':
        """Undo :meth:`flatten`."""
        return cls._make([*tensors[:7], tensors[7:10], tensors[10:13], tensors[13:]])


def block(x: Tensor, weights: BlockWeights, settings: BlockSettings, precast: Precast) -> Tensor | None:
    """Compute a block, or return ``None`` if the kernels do not support its sizes."""
    head_dim = x.shape[3] // len(weights.branches) // settings.heads
    if not attention.is_supported(max(settings.windows), head_dim) or not ffn.is_supported(x, weights.ffn):
        return None
    dtype = compute_dtype(x)

    def cast(weight: Tensor) -> Tensor:
        return precast(weight).to(dtype)

    x = x.contiguous()
    weights = _cast_matrices(weights, cast)
    if torch.is_grad_enabled():
        tensors = weights.flatten()
        if any(tensor is not None and tensor.requires_grad for tensor in (x, *tensors)):
            return _Block.apply(settings, cast, x, *tensors)
    out, _ = _forward(x, weights, settings, cast, save=False)
    return out


def _cast_matrices(weights: BlockWeights, cast: Cast) -> BlockWeights:
    """Cast the weights of the linear layers. Their biases are cast inside the node, so their gradients stay float32."""
    ffn_weights = weights.ffn._replace(fc1_weight=cast(weights.ffn.fc1_weight), fc2_weight=cast(weights.ffn.fc2_weight))
    branches = []
    for qkv_weight, qkv_bias, proj_weight, proj_bias, bias_table in weights.branches:
        branches.append(BranchWeights(cast(qkv_weight), qkv_bias, cast(proj_weight), proj_bias, bias_table))
    return BlockWeights(weights.norm1, weights.norm2, ffn_weights, branches)


class _Block(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, settings: BlockSettings, cast: Cast, x: Tensor, *weights: Tensor) -> Tensor:
        out, saved = _forward(x, BlockWeights.unflatten(weights), settings, cast, save=True)
        assert saved is not None
        ctx.settings = settings
        ctx.weight_count = len(weights)
        ctx.save_for_backward(*weights, *saved.flatten())
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, dout: Tensor) -> Any:
        tensors = ctx.saved_tensors
        weights = BlockWeights.unflatten(tensors[: ctx.weight_count])
        saved = _Saved.unflatten(tensors[ctx.weight_count :])
        with torch.autocast(dout.device.type, enabled=False):
            dx, dweights = _backward(dout.contiguous(), weights, ctx.settings, saved)
        return None, None, dx, *dweights.flatten()


def _rows(x: Tensor) -> Tensor:
    """View a contiguous feature map as ``(pixels, C)``."""
    return x.view(-1, x.shape[-1])


def _draw_drop_path(x: Tensor, keep_prob: float) -> DropPath:
    if keep_prob == 1:
        return NO_DROP_PATH
    return DropPath(x.new_empty(len(x)).bernoulli_(keep_prob), 1 / keep_prob)


def _forward(
    x: Tensor, weights: BlockWeights, settings: BlockSettings, cast: Cast, save: bool
) -> tuple[Tensor, _Saved | None]:
    attn_drop = _draw_drop_path(x, settings.keep_prob)
    ffn_drop = _draw_drop_path(x, settings.keep_prob)

    attn_in = torch.empty_like(x, dtype=weights.ffn.fc1_weight.dtype)
    norm.forward(x, weights.norm1.weight, weights.norm1.bias, attn_in, gelu=False)
    attn_out, local_saved, global_saved = _attention_forward(attn_in, weights.branches, settings, cast)
    middle, ffn_in = residual.add_and_norm(x, attn_out, attn_drop, weights.norm2)

    fc1_bias = cast(weights.ffn.fc1_bias)
    saved = None
    if save:
        saved = _Saved(
            x, attn_in, middle, ffn_in, attn_drop.keep, ffn_drop.keep, fc1_bias, local_saved, (), global_saved
        )
    del attn_in, attn_out, local_saved  # in inference, this frees their memory

    ffn_out = F.linear(ffn_in, weights.ffn.fc1_weight, fc1_bias)
    ffn_out, chain_saved = ffn.CHAIN.forward(ffn_out, weights.ffn, save)
    ffn_out = F.linear(ffn_out, weights.ffn.fc2_weight, cast(weights.ffn.fc2_bias))
    if saved is not None:
        saved = saved._replace(chain=chain_saved)
    return residual.add(middle, Halves(ffn_out), ffn_drop), saved


def _attention_forward(
    attn_in: Tensor, branches: Sequence[BranchWeights], settings: BlockSettings, cast: Cast
) -> tuple[Halves, tuple[Any, ...], tuple[Any, ...]]:
    """Return the outputs of the branches, and what the local and the global branch save."""
    batch, height, width, _ = attn_in.shape
    shape = (batch, height, width)
    inputs = _rows(attn_in).chunk(len(branches), 1)
    local_out, local_saved = _branch_forward(inputs[0], shape, branches[0], settings.heads, settings.windows[0], cast)
    if len(branches) == 1:
        return Halves(local_out), local_saved, ()

    window = settings.windows[1]
    tokens, argmax = sampling.pool_forward(inputs[1], shape, window, settings.pooling)
    attended, saved = _branch_forward(_rows(tokens), tokens.shape[:3], branches[1], settings.heads, window, cast)
    global_out = sampling.resize_forward(attended, height, width)
    return Halves(local_out, global_out), local_saved, (tokens, argmax, *saved)


def _branch_forward(
    rows: Tensor, shape: Sequence[int], weights: BranchWeights, heads: int, window: int, cast: Cast
) -> tuple[Tensor, tuple[Tensor, ...]]:
    """Run one attention branch on the rows of a feature map whose batch size, height and width are ``shape``."""
    qkv = F.linear(rows, weights.qkv_weight, cast(weights.qkv_bias)).view(*shape, -1)
    attended, lse = attention.forward(qkv, weights.qkv_bias, weights.bias_table, heads, window)
    out = F.linear(attended, weights.proj_weight, cast(weights.proj_bias))
    return out, (qkv, attended, lse)


def _backward(
    dout: Tensor, weights: BlockWeights, settings: BlockSettings, saved: _Saved
) -> tuple[Tensor, BlockWeights]:
    # Each of the three residual kernels sums three gradients: of a norm's weight and bias, and of a branch's last bias.
    # One reduction at the end fills `totals`, so the views of it below get their values only then.
    partial_sums = norm.new_partial_sums(saved.x, kernels=3)
    totals = saved.x.new_empty(3, 3, saved.x.shape[3], dtype=torch.float32)
    dnorm1_weight, dnorm1_bias, _ = totals[0]
    dnorm2_weight, dnorm2_bias, dproj_biases = totals[1]
    dfc2_bias = totals[2, 2]

    scale = 1 / settings.keep_prob
    dbranch = torch.empty_like(saved.ffn_in)  # first the gradient of the FFN's output, and then of the attention's
    residual.backward(dout, partial_sums[2], None, dbranch, DropPath(saved.ffn_keep, scale))
    dbranch_rows = _rows(dbranch)
    dffn_in, dffn = _ffn_backward(dbranch_rows, weights.ffn, saved, dfc2_bias)

    norm2 = NormGradient(saved.middle, weights.norm2.weight, Halves(dffn_in))
    dmiddle = residual.backward(dout, partial_sums[1], norm2, dbranch, DropPath(saved.attn_keep, scale))
    dattn_in, dbranches = _attention_backward(dbranch_rows, weights.branches, settings, saved, dproj_biases)

    norm1 = NormGradient(saved.x, weights.norm1.weight, dattn_in)
    dx = residual.backward(dmiddle, partial_sums[0], norm1)
    torch.sum(partial_sums, 1, out=totals)
    dnorm1 = NormWeights(dnorm1_weight, dnorm1_bias)
    dnorm2 = NormWeights(dnorm2_weight, dnorm2_bias)
    return dx, BlockWeights(dnorm1, dnorm2, dffn, dbranches)


def _ffn_backward(dy: Tensor, weights: FFNWeights, saved: _Saved, dfc2_bias: Tensor) -> tuple[Tensor, FFNWeights]:
    """Return the gradients of the FFN's input and weights. ``dy`` and the first result are rows."""
    hidden = F.linear(saved.ffn_in, weights.fc1_weight, saved.fc1_bias)
    dchain_out = dy.mm(weights.fc2_weight).view_as(hidden)
    chain_out, dhidden, *chain_gradients = ffn.CHAIN.backward(dchain_out, hidden, saved.chain, weights)
    del dchain_out  # to free its memory
    dhidden = _rows(dhidden)
    dfc1_weight = dhidden.t().mm(_rows(saved.ffn_in))
    dfc2_weight = dy.t().mm(_rows(chain_out))
    dweights = FFNWeights._make([dfc1_weight, *chain_gradients, dfc2_weight, dfc2_bias])
    return dhidden.mm(weights.fc1_weight), dweights


def _attention_backward(
    dy: Tensor, branches: Sequence[BranchWeights], settings: BlockSettings, saved: _Saved, dproj_biases: Tensor
) -> tuple[Halves, list[BranchWeights]]:
    """Return the gradients of the attention's input and of each branch's weights. ``dy`` is rows."""
    inputs = _rows(saved.attn_in).chunk(len(branches), -1)
    doutputs = dy.chunk(len(branches), -1)
    # Resizing keeps the sum of a gradient, so the global branch's bias can also take its sum from the whole map.
    dbiases = dproj_biases.chunk(len(branches), -1)
    window = settings.windows[0]
    dlocal_in, dlocal = _branch_backward(doutputs[0], inputs[0], saved.local_branch, branches[0], window, dbiases[0])
    if len(branches) == 1:
        return Halves(dlocal_in), [dlocal]

    shape = saved.x.shape[:3]
    window = settings.windows[1]
    tokens, argmax, *branch_saved = saved.global_branch
    dattended = _rows(sampling.resize_backward(doutputs[1], shape, window))
    dtokens, dglobal = _branch_backward(dattended, _rows(tokens), branch_saved, branches[1], window, dbiases[1])
    dglobal_in = sampling.pool_backward(dtokens, argmax, shape, window, settings.pooling)
    return Halves(dlocal_in, dglobal_in), [dlocal, dglobal]


def _branch_backward(
    dy: Tensor, rows: Tensor, saved: Sequence[Tensor], weights: BranchWeights, window: int, dproj_bias: Tensor
) -> tuple[Tensor, BranchWeights]:
    """Return the gradients of the input ``rows`` and of the weights of :func:`_branch_forward`."""
    qkv, attended, lse = saved
    dattended = dy.mm(weights.proj_weight)
    dqkv, dqkv_bias, dtable = attention.backward(
        qkv, weights.qkv_bias, weights.bias_table, attended, lse, dattended, window, whole_bias=True
    )
    dqkv = _rows(dqkv)
    drows = dqkv.mm(weights.qkv_weight)
    dqkv_weight = dqkv.t().mm(rows)
    dproj_weight = dy.t().mm(_rows(attended))
    return drows, BranchWeights(dqkv_weight, dqkv_bias, dproj_weight, dproj_bias, dtable)
