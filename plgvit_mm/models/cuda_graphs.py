"""Decides when a backbone with ``cuda_graphs=True`` records its passes, and when it replays them."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch import Tensor, nn

from ..log import log_to_console
from ..ops import selftest
from ..ops.dispatch import Ops
from ..ops.layers import is_hooked
from ..ops.precision import autocast_dtype, compute_dtype
from ..ops.replay import Recording
from ..ops.tracing import is_being_traced
from .arch import Design

if TYPE_CHECKING:
    from .backbone import PLGViT

DEVICE = 'cuda'
STREAK = 5  # equal calls in a row. A recording costs three passes and keeps their memory, so a size must have settled.


def graph_design(design: Design, path: str) -> dict[str, Any]:
    """Describe CUDA graphs of a compute path, for :func:`plgvit_mm.ops.selftest.verdict`."""
    return dict(asdict(design), graphs_of=path)


class _Call(NamedTuple):
    """All that must be equal for one call to replay the recording of another."""

    shape: torch.Size
    dtype: torch.dtype
    autocast_dtype: torch.dtype | None
    inference_mode: bool
    grad_enabled: bool
    path: str
    weights: list[tuple[int, bool]]  # the address of each, and whether it is trained
    layers_training: list[bool]


class _Eager(nn.Module):
    """The backbone on one compute path, without graphs."""

    def __init__(self, backbone: 'PLGViT', ops: Ops) -> None:
        super().__init__()
        self.backbone = backbone
        self.ops = ops

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        return self.backbone._feature_maps(x, self.ops)


class Graphs:
    """A backbone's recordings: one with gradients, and one without. A copy of the backbone starts with none.

    Args:
        trusted: Use graphs without asking for their trial, as the trial itself and the benchmark do.
    """

    def __init__(self, trusted: bool = False) -> None:
        self.trusted = trusted
        self.recordings: dict[bool, Recording] = {}  # by whether gradients are on
        self._recorded_calls: dict[bool, _Call] = {}
        self._latest_call: _Call | None = None
        self._streak = 0
        self._reported: set[tuple[torch.dtype, bool]] = set()

    def __reduce__(self) -> tuple[type['Graphs'], tuple[()]]:
        return Graphs, ()

    def run(self, backbone: 'PLGViT', x: Tensor, ops: Ops) -> tuple[Tensor, ...]:
        """Compute the backbone's feature maps, by replaying a CUDA graph if that is possible for this call."""
        recording = self._recording_for(backbone, x, ops)
        if recording is None:
            return backbone._feature_maps(x, ops)
        return recording(x)

    def _recording_for(self, backbone: 'PLGViT', x: Tensor, ops: Ops) -> Recording | None:
        """Return the recording that can replay this call, or ``None`` if the call must run as usual."""
        if is_being_traced() or x.device.type != DEVICE or x.requires_grad or len(x) == 0:
            return None
        if not self.trusted and not self._passed_trial(backbone, x, ops):
            return None
        _, *layers = backbone.modules()
        if any(is_hooked(layer) for layer in layers):  # a replay runs no Python
            return None

        call = _Call(
            shape=x.shape,
            dtype=x.dtype,
            autocast_dtype=autocast_dtype(x),
            inference_mode=torch.is_inference_mode_enabled(),
            grad_enabled=torch.is_grad_enabled(),
            path=ops.name,
            weights=[(weight.data_ptr(), weight.requires_grad) for weight in backbone.parameters()],
            layers_training=[layer.training for layer in layers],
        )
        if call != self._latest_call:
            self._streak = 0
        self._streak += 1
        self._latest_call = call

        if call != self._recorded_calls.get(call.grad_enabled):
            if self._streak < STREAK:
                return None
            self._record(call, _Eager(backbone, ops), x)
        recording = self.recordings[call.grad_enabled]
        return None if recording.busy else recording

    def _record(self, call: _Call, module: _Eager, x: Tensor) -> None:
        # The earlier recording goes first, to free its memory.
        self._recorded_calls.pop(call.grad_enabled, None)
        self.recordings.pop(call.grad_enabled, None)
        self.recordings[call.grad_enabled] = Recording(module, x)
        self._recorded_calls[call.grad_enabled] = call

    def _passed_trial(self, backbone: 'PLGViT', x: Tensor, ops: Ops) -> bool:
        dtype = compute_dtype(x)
        passed, reason = selftest.verdict(x.device, graph_design(backbone.design, ops.name), dtype)
        if (dtype, passed) not in self._reported:
            self._reported.add((dtype, passed))
            log_to_console(f'CUDA graphs in {selftest.dtype_name(dtype)}: {"on" if passed else "off"}, since {reason}.')
        return passed
