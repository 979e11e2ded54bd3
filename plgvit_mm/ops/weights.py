"""The records in which a module's weights and settings are handed to a fast path."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from torch import Tensor


class NormWeights(NamedTuple):
    """The parameters of a LayerNorm."""

    weight: Tensor
    bias: Tensor


class FFNWeights(NamedTuple):
    """The parameters of the CCF-FFN, in the order of its layers."""

    fc1_weight: Tensor
    fc1_bias: Tensor
    norm1_weight: Tensor
    norm1_bias: Tensor
    dwconv_weight: Tensor
    dwconv_bias: Tensor
    norm2_weight: Tensor
    norm2_bias: Tensor
    fc2_weight: Tensor
    fc2_bias: Tensor


class BranchWeights(NamedTuple):
    """The parameters of one attention branch."""

    qkv_weight: Tensor
    qkv_bias: Tensor
    proj_weight: Tensor
    proj_bias: Tensor
    bias_table: Tensor | None


class BlockWeights(NamedTuple):
    """The parameters of a block. ``branches`` has the local branch, and then the global branch if there is one."""

    norm1: NormWeights
    norm2: NormWeights
    ffn: FFNWeights
    branches: Sequence[BranchWeights]

    def flatten(self) -> list[Any]:
        """Return the tensors as one list, which is the form in which autograd can track them."""
        tensors: list[Tensor | None] = [*self.norm1, *self.norm2, *self.ffn]
        for branch in self.branches:
            tensors.extend(branch)
        return tensors

    @classmethod
    def unflatten(cls, tensors: Sequence[Any]) -> 'BlockWeights':
        """Undo :meth:`flatten`."""
        ffn_end = 4 + len(FFNWeights._fields)
        branch_length = len(BranchWeights._fields)
        branches = []
        for start in range(ffn_end, len(tensors), branch_length):
            branches.append(BranchWeights(*tensors[start : start + branch_length]))
        return cls(NormWeights(*tensors[:2]), NormWeights(*tensors[2:4]), FFNWeights(*tensors[4:ffn_end]), branches)


class BlockSettings(NamedTuple):
    """What a block computes with, other than its parameters.

    Attributes:
        heads: The number of attention heads in each branch.
        windows: The window size of each branch.
        pooling: The pooling of the global branch. It is empty if there is no global branch.
        keep_prob: The probability that stochastic depth keeps a residual branch.
    """

    heads: int
    windows: tuple[int, ...]
    pooling: str
    keep_prob: float
