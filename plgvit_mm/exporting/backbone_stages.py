"""PLG-ViT's stages, rewritten for ONNX Runtime. They compute the same function from the same weights.

A trace of the model's own equations works out every shape again in each block, adds each bias in a pass of its own,
and copies a feature map several times to cut it into windows. Here a stage keeps its feature map as a matrix of
``(pixels, C)`` tokens, so that a linear layer is one ``Gemm`` with its bias. Whatever depends only on the size of the
image is computed once for each stage, and a single ``Gather`` pads the tokens and sorts them into windows and heads.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..models.block import PLGBlock, Stage
from ..ops import fusion, separable
from ..ops.dispatch import LEAN, Ops
from ..ops.fusion import ModelPart
from ..ops.layers import convolve, is_hooked
from ..ops.reference.attention import merge, partition, position_bias


class _WindowIndices(NamedTuple):
    """The rows to gather for window attention. A row holds the channels of one head of one token.

    Attributes:
        query, key, value: ``(windows, heads, w²)`` rows of the qkv projection, whose first token is the padding.
        output: ``(pixels, heads)`` rows of the attention's output, which leave out the padding.
    """

    query: Tensor
    key: Tensor
    value: Tensor
    output: Tensor


class _Axis(NamedTuple):
    """What the global branch needs to pool and to resize along the height or the width."""

    bins: Tensor
    average: Tensor
    bilinear: Tensor


class _Layout(NamedTuple):
    """All that a stage computes from the size of its feature map. ``axes`` is empty if it has no global branch."""

    shape: tuple[int, int, int]  # batch size, height and width
    windows: _WindowIndices
    axes: list[_Axis]


def _window_indices(shape: tuple[int, int, int], window: int, heads: int) -> _WindowIndices:
    """Find the indices by partitioning and merging the numbers of the tokens, as the model does their values."""
    batch, height, width = shape
    token_numbers = torch.arange(1, batch * height * width + 1).reshape(batch, height, width, 1)
    tokens_by_window = partition(token_numbers, window).transpose(1, 2)  # the padding gets the number 0
    query = tokens_by_window * (3 * heads) + torch.arange(heads)[:, None]

    output_rows = torch.arange(query.shape[0] * heads * window**2).reshape(-1, heads, window**2)
    output = merge(output_rows.transpose(1, 2), window, height, width).reshape(-1, heads)
    return _WindowIndices(query, query + heads, query + 2 * heads, output)


def _axis(length: int, window: int, x: Tensor) -> _Axis:
    return _Axis(
        bins=separable.bin_indices(length, window, x.device).flatten(),
        average=separable.average_matrix(length, window, x.device, x.dtype),
        bilinear=separable.bilinear_matrix(window, length, x.device, x.dtype),
    )


class _Attention(nn.Module):
    """The weights of an attention branch, and Eq. 2. The scale of the scores is part of the queries' weights."""

    bias_index: Tensor

    def __init__(self, branch: ModelPart) -> None:
        super().__init__()
        self.window = branch.window
        self.heads = branch.heads
        self.dim = branch.proj.in_features
        self.head_dim = self.dim // self.heads
        self.qkv = branch.qkv
        self.proj = branch.proj
        with torch.no_grad():
            self.qkv.weight[: self.dim] *= self.head_dim**-0.5
            self.qkv.bias[: self.dim] *= self.head_dim**-0.5

        # The file keeps the small table, and the runtime expands it once, when it loads the file.
        self.bias_table = branch.relative_position_bias_table
        table_rows = torch.arange((2 * self.window - 1) ** 2)[:, None]
        self.register_buffer('bias_index', position_bias(table_rows, self.window)[0, 0])

    def attend(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        """Compute attention on tensors of the shape ``(windows, heads, w², head_dim)``."""
        scores = query @ key.transpose(2, 3)
        if self.bias_table is not None:
            scores = scores + F.embedding(self.bias_index, self.bias_table).permute(2, 0, 1)
        return scores.softmax(3) @ value


class _LocalAttention(_Attention):
    def forward(self, tokens: Tensor, layout: _Layout) -> Tensor:
        indices = layout.windows
        with_padding_token = torch.cat([torch.zeros(1, self.dim), tokens])
        rows = self.qkv(with_padding_token).reshape(-1, self.head_dim)
        query = F.embedding(indices.query, rows)
        key = F.embedding(indices.key, rows)
        value = F.embedding(indices.value, rows)
        output_rows = self.attend(query, key, value).reshape(-1, self.head_dim)
        return self.proj(F.embedding(indices.output, output_rows).reshape(-1, self.dim))


class _GlobalAttention(_Attention):
    def __init__(self, branch: ModelPart) -> None:
        super().__init__(branch)
        self.pooling = branch.pooling

    def forward(self, tokens: Tensor, layout: _Layout) -> Tensor:
        pooled = self._pool(tokens, layout)
        qkv = self.qkv(pooled.reshape(-1, self.dim))
        qkv = qkv.reshape(-1, self.window**2, 3, self.heads, self.head_dim).permute(2, 0, 3, 1, 4)
        output = self.attend(qkv[0], qkv[1], qkv[2]).transpose(1, 2)
        output = self.proj(output.reshape(-1, self.dim))
        return self._resize(output, layout)

    def _pool(self, tokens: Tensor, layout: _Layout) -> Tensor:
        if self.pooling == 'max':
            return self._max_pool(tokens, layout)
        if self.pooling == 'avg':
            return self._average_pool(tokens, layout)
        return self._max_pool(tokens, layout) + self._average_pool(tokens, layout)

    def _max_pool(self, tokens: Tensor, layout: _Layout) -> Tensor:
        batch, height, width = layout.shape
        vertical, horizontal = layout.axes
        x = tokens.reshape(batch, height, width * self.dim).index_select(1, vertical.bins)
        x = x.reshape(batch * self.window, -1, width * self.dim).amax(1)
        x = x.reshape(-1, width, self.dim).index_select(1, horizontal.bins)
        return x.reshape(batch * self.window, self.window, -1, self.dim).amax(2)

    def _average_pool(self, tokens: Tensor, layout: _Layout) -> Tensor:
        batch, height, width = layout.shape
        vertical, horizontal = layout.axes
        x = vertical.average @ tokens.reshape(batch, height, width * self.dim)
        return horizontal.average @ x.reshape(-1, width, self.dim)

    def _resize(self, tokens: Tensor, layout: _Layout) -> Tensor:
        batch, _, width = layout.shape
        vertical, horizontal = layout.axes
        x = horizontal.bilinear @ tokens.reshape(-1, self.window, self.dim)
        x = vertical.bilinear @ x.reshape(batch, self.window, width * self.dim)
        return x.reshape(-1, self.dim)


class _Block(nn.Module):
    """Eq. 1 and Eq. 3 on ``(pixels, C)`` tokens."""

    def __init__(self, block: ModelPart) -> None:
        super().__init__()
        self.norm1 = block.norm1
        self.norm2 = block.norm2
        self.ffn = block.ffn
        self.local_branch = _LocalAttention(block.attn.local_branch)
        self.global_branch: _GlobalAttention | None = None
        if block.attn.global_branch is not None:
            self.global_branch = _GlobalAttention(block.attn.global_branch)

    def forward(self, tokens: Tensor, layout: _Layout) -> Tensor:
        tokens = tokens + self._attention(self.norm1(tokens), layout)
        return tokens + self._feed_forward(self.norm2(tokens), layout)

    def _attention(self, tokens: Tensor, layout: _Layout) -> Tensor:
        if self.global_branch is None:
            return self.local_branch(tokens, layout)
        local_half, global_half = tokens.split([self.local_branch.dim, self.global_branch.dim], 1)
        return torch.cat([self.local_branch(local_half, layout), self.global_branch(global_half, layout)], 1)

    def _feed_forward(self, tokens: Tensor, layout: _Layout) -> Tensor:
        ffn = self.ffn
        hidden_dim = ffn.fc1.out_features
        hidden = F.gelu(ffn.norm1(ffn.fc1(tokens)))
        hidden = convolve(ffn.dwconv, hidden.reshape(*layout.shape, hidden_dim))
        hidden = F.gelu(ffn.norm2(hidden.reshape(-1, hidden_dim)))
        return ffn.fc2(hidden)


class _Stage(nn.Module):
    """A stage whose blocks share one :class:`_Layout`."""

    def __init__(self, stage: ModelPart) -> None:
        super().__init__()
        self.downsample = stage.downsample
        self.blocks = nn.ModuleList(_Block(block) for block in stage.blocks)
        self.dim = stage.blocks[0].ffn.fc1.in_features

    def forward(self, x: Tensor, ops: Ops) -> Tensor:
        if self.downsample is not None:
            x = self.downsample(x, ops)
        layout = self._layout(x)
        tokens = x.reshape(-1, self.dim)
        for block in self.blocks:
            tokens = block(tokens, layout)
        return tokens.reshape(*layout.shape, self.dim)

    def _layout(self, x: Tensor) -> _Layout:
        batch, height, width, _ = x.shape
        shape = (batch, height, width)
        block: ModelPart = self.blocks[0]
        windows = _window_indices(shape, block.local_branch.window, block.local_branch.heads)
        axes = []
        if block.global_branch is not None:
            axes = [_axis(length, block.global_branch.window, x) for length in (height, width)]
        return _Layout(shape, windows, axes)


def _has_papers_blocks(stage: ModelPart) -> bool:
    for block in stage.blocks:
        if type(block) is not PLGBlock or is_hooked(block) or not fusion.can_fuse_whole_block(LEAN, block):
            return False
    return True


def rewrite_stages(model: nn.Module) -> None:
    """Replace PLG-ViT's stages in a copy of a model, whose weights this changes. Other blocks than the paper's stay."""
    for module in list(model.modules()):
        for name, child in module.named_children():
            if type(child) is Stage and _has_papers_blocks(child):
                setattr(module, name, _Stage(child))
