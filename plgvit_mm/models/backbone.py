"""The PLG-ViT backbone (Ebert, Stricker and Wasenmüller; Sensors, 2023)."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from itertools import accumulate
from numbers import Real
from typing import Any

import torch
from mmengine.logging import MMLogger, print_log
from mmengine.model import BaseModule
from mmengine.model.weight_init import initialize
from mmengine.registry import MODELS
from torch import Tensor, nn

from ..checkpoints.backbone import compare, load_pretrained
from ..log import log_to_console
from ..ops import dispatch, fusion, selftest
from ..ops.layers import LayerNorm
from ..ops.tracing import is_being_traced
from .arch import NUM_STAGES, Design, default_windows, is_count, require, resolve_arch
from .attention import WindowAttention
from .block import Stage
from .cuda_graphs import Graphs
from .downsample import ConvStem, PatchDownsample

selftest.set_program('plgvit_mm.analysis.speed.kernel_trial')


@MODELS.register_module()
class PLGViT(BaseModule):
    """A backbone with local and global self-attention side by side.

    It takes ``(B, in_channels, H, W)`` and returns a tuple of ``(B, C, ceil(H / s), ceil(W / s))``
    feature maps, with ``C`` from :attr:`out_channels` and ``s`` from :attr:`out_strides`.

    Args:
        arch: The paper's ``'tiny'``, ``'small'`` or ``'base'``, our ``'nano'``, or a dict of ``embed_dims``, four
            ``depths`` and ``head_dim`` (32 if left out; one number, or one for each stage).
        in_channels: Channels of the input.
        out_indices: The stages to return, rising, from 0 to 3 (or -4 to -1). Later stages are not built.
        frozen_stages: -1 freezes nothing, 0 the stem, and ``n`` the stem and the first ``n`` stages.
        with_cp: Recompute each block in the backward pass, to save memory.
        drop_path_rate: Stochastic depth of the last block. It rises linearly from 0.
        window_size: Side of the local windows: by default 7, and 4 for Nano.
        global_window_size: Side of the one window that the global branch pools the map to: 14, and 8 for Nano.
        global_branch: ``'attention'``, ``'ppm'`` (pyramid pooling) or ``'none'`` (full-width local attention).
        pooling: How the global window is sampled: ``'max+avg'``, ``'max'`` or ``'avg'``.
        channel_split: If false, both branches see all channels and a linear layer fuses them.
        rel_pos_bias: Whether attention has a relative position bias.
        ffn: ``'ccf'`` (Eq. 3) or ``'mlp'``.
        downsample: ``'conv'`` (Eq. 4) or ``'patch'`` (4×4, then 2×2 patches).
        impl: How to compute. ``'plain'`` is the equations as they read, ``'lean'`` PyTorch with less memory,
            ``'native'`` the C kernels for a CPU, and ``'fused'`` the Triton kernels for a GPU. ``'auto'`` takes the
            C kernels if there is a compiler, the Triton kernels if a trial before training has shown them to be
            correct and faster, and otherwise the lean path. All share one set of weights.
        cuda_graphs: On a GPU, replay calls of a steady size as CUDA graphs, if they pass the same kind of trial.
        init_cfg: ``dict(type='Pretrained', checkpoint=...)`` makes :meth:`init_weights` load that file.
            ``checkpoint='plgvit_mm::nano'`` names Nano's weights, which come with the package.

    Attributes:
        out_channels, out_strides: The width and the stride of each feature map that it returns.
        path: The path that the latest eager call took: ``'plain'``, ``'lean'``, ``'native'`` or ``'fused'``.
    """

    is_init: bool
    path: str | None = None
    _graphs: Graphs | None = None

    def __init__(
        self,
        arch: str | Mapping[str, Any] = 'tiny',
        *,
        in_channels: int = 3,
        out_indices: int | Sequence[int] = (0, 1, 2, 3),
        frozen_stages: int = -1,
        with_cp: bool = False,
        drop_path_rate: float = 0.0,
        window_size: int | None = None,
        global_window_size: int | None = None,
        global_branch: str = 'attention',
        pooling: str = 'max+avg',
        channel_split: bool = True,
        rel_pos_bias: bool = True,
        ffn: str = 'ccf',
        downsample: str = 'conv',
        impl: str = 'auto',
        cuda_graphs: bool = False,
        init_cfg: dict[str, Any] | list[dict[str, Any]] | None = None,
    ) -> None:
        super().__init__(init_cfg)
        default_window_size, default_global_window_size = default_windows(arch)
        design = Design(
            **resolve_arch(arch),
            window_size=default_window_size if window_size is None else window_size,
            global_window_size=default_global_window_size if global_window_size is None else global_window_size,
            global_branch='none' if global_branch is None else global_branch,  # --cfg-options reads "none" as None
            pooling=pooling,
            channel_split=channel_split,
            rel_pos_bias=rel_pos_bias,
            ffn=ffn,
            downsample=downsample,
        )
        require(is_count(in_channels), 'in_channels', in_channels, 'a positive integer')
        require(frozen_stages in range(-1, 5), 'frozen_stages', frozen_stages, 'from -1 to 4')
        is_probability = isinstance(drop_path_rate, Real) and 0 <= float(drop_path_rate) < 1
        require(is_probability, 'drop_path_rate', drop_path_rate, 'at least 0 and below 1')
        require(impl in dispatch.IMPLS, 'impl', impl, f'one of {dispatch.IMPLS}')
        require(not (cuda_graphs and with_cp), 'cuda_graphs', cuda_graphs, 'False when with_cp is set')
        self.design = design
        self._design_fields = asdict(design)  # what the trial of the GPU kernels needs
        self.impl = impl
        self._graphs = Graphs() if cuda_graphs else None
        self.in_channels = in_channels
        self.frozen_stages = frozen_stages
        self.out_indices = _stage_indices(out_indices)
        self.out_channels = tuple(design.dim(index) for index in self.out_indices)
        self.out_strides = tuple(4 * 2**index for index in self.out_indices)

        if downsample == 'conv':
            self.stem: nn.Module = ConvStem(in_channels, design.embed_dims)
        else:
            self.stem = PatchDownsample(in_channels, design.embed_dims, patch=4)

        total_blocks = sum(design.depths)
        drop_rates = [drop_path_rate * block / (total_blocks - 1) for block in range(total_blocks)]
        self.stages = nn.ModuleList()
        for index in range(self.out_indices[-1] + 1):
            first_block = sum(design.depths[:index])
            stage_drop_rates = drop_rates[first_block : first_block + design.depths[index]]
            self.stages.append(Stage(index, design, stage_drop_rates, with_cp))
        for index, channels in zip(self.out_indices, self.out_channels, strict=True):
            self.add_module(f'norm{index}', LayerNorm(channels))

        self.apply(_init_layer)
        # DDP lists the trainable parameters when it wraps the model, which is before train() is first called.
        for module in self._frozen_modules():
            module.requires_grad_(False).eval()

    def init_weights(self) -> None:
        """Apply ``init_cfg``. Without one, the constructor's random weights stay."""
        if self.is_init:
            return
        configs = self.init_cfg or []
        if isinstance(configs, Mapping):
            configs = [configs]
        initialize(self, [config for config in configs if config.get('type') != 'Pretrained'])
        for config in configs:
            if config.get('type') == 'Pretrained':
                require(bool(config.get('checkpoint')), 'init_cfg', config, 'given a checkpoint')
                log_to_console(load_pretrained(self, str(config['checkpoint']), config.get('prefix')))
        self.is_init = True

    def match_weights(self, saved: Mapping[str, Tensor], source: str) -> dict[str, Tensor]:
        """Return the saved tensors that this backbone takes. If they do not fit, raise an error naming ``source``."""
        return compare(self, saved, source)

    def _frozen_modules(self) -> list[nn.Module]:
        if self.frozen_stages < 0:
            return []
        norms = [getattr(self, f'norm{index}') for index in self.out_indices if index < self.frozen_stages]
        return [self.stem, *self.stages[: self.frozen_stages], *norms]

    def train(self, mode: bool = True) -> 'PLGViT':
        """Set the training mode. Frozen stages stay in evaluation mode."""
        super().train(mode)
        for module in self._frozen_modules():
            module.eval()
        return self

    def get_layer_depth(self, param_name: str, prefix: str = '') -> tuple[int, int]:
        """Return a parameter's layer and the number of layers, for MMPreTrain's layer-wise learning rate decay.

        The stem is layer 0, and each block is one layer. A downsampling belongs to the block after it. The output
        norms and the heads are the last layer.
        """
        blocks_before_stage = [0, *accumulate(self.design.depths[: len(self.stages)])]
        num_layers = blocks_before_stage[-1] + 2
        if param_name.startswith(prefix):
            match param_name.removeprefix(prefix).split('.'):
                case ['stem', *_]:
                    return 0, num_layers
                case ['stages', stage, 'blocks', block, *_]:
                    return 1 + blocks_before_stage[int(stage)] + int(block), num_layers
                case ['stages', stage, _, _, *_]:
                    return 1 + blocks_before_stage[int(stage)], num_layers
        return num_layers - 1, num_layers

    def _choose_path(self, x: Tensor) -> dispatch.Ops:
        """Choose the compute path for these images, and log it when it changes."""
        ops, reason = dispatch.choose(self.impl, x, self._design_fields)
        if is_being_traced() or x.is_meta or ops.name == self.path:
            return ops
        self.path = ops.name
        message = f'PLGViT runs on the {ops.name} path (impl={self.impl!r})'
        if reason:
            print_log(f'{message}, since {reason}.', 'current', logging.WARNING)
        elif MMLogger._instance_dict:  # outside a run there is no log
            print_log(f'{message}.', 'current')
        return ops

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        """Compute the feature maps of ``(B, in_channels, H, W)`` images, one for each of ``out_indices``."""
        if not torch.jit.is_tracing() and (x.ndim != 4 or x.shape[1] != self.in_channels):
            raise ValueError(f'PLGViT takes (B, {self.in_channels}, H, W), not {tuple(x.shape)}')
        ops = self._choose_path(x)
        if self._graphs is not None:
            return self._graphs.run(self, x, ops)
        return self._feature_maps(x, ops)

    def _feature_maps(self, images: Tensor, ops: dispatch.Ops) -> tuple[Tensor, ...]:
        """Run the stem and the stages. Inside the backbone, feature maps are channels-last."""
        x = self.stem(images.permute(0, 2, 3, 1).contiguous(), ops)
        outputs = []
        for index, stage in enumerate(self.stages):
            x = stage(x, ops)
            if index in self.out_indices:
                output = fusion.layer_norm(getattr(self, f'norm{index}'), x, ops)
                outputs.append(output.permute(0, 3, 1, 2).contiguous())
        return tuple(outputs)


def _stage_indices(out_indices: int | Sequence[int]) -> tuple[int, ...]:
    """Check ``out_indices``, and return it as a tuple of numbers from 0 to 3."""
    expected = 'rising stage numbers from 0 to 3'
    given = out_indices if isinstance(out_indices, Sequence) else [out_indices]
    indices = []
    for index in given:
        require(isinstance(index, int) and -NUM_STAGES <= index < NUM_STAGES, 'out_indices', out_indices, expected)
        indices.append(index % NUM_STAGES)
    require(bool(indices) and indices == sorted(set(indices)), 'out_indices', out_indices, expected)
    return tuple(indices)


def _init_layer(module: nn.Module) -> None:
    """Initialise a layer as Swin does. Convolutions keep PyTorch's default."""
    if isinstance(module, nn.Linear):
        nn.init.trunc_normal_(module.weight, std=0.02)
        if module.bias is not None:
            nn.init.zeros_(module.bias)
    elif isinstance(module, WindowAttention) and module.relative_position_bias_table is not None:
        nn.init.trunc_normal_(module.relative_position_bias_table, std=0.02)
