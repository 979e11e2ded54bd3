"""Records a module's forward and backward pass as CUDA graphs, which then run with one launch each."""

import weakref
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from .precision import autocast_dtype, autocast_to

Pass = Callable[[], Sequence[Tensor]]
_WARM_UP_ROUNDS = 2


def record(passes: Sequence[Pass], device: torch.device) -> list[Pass]:
    """Record each pass as a CUDA graph, and return the functions that replay them.

    A replay reads the same memory as the recorded pass did. It always returns the same tensors, with new values.
    """
    with torch.cuda.device(device):
        stream = torch.cuda.Stream()
        pool = torch.cuda.graph_pool_handle()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):  # CUDA's libraries set themselves up for a stream on first use
            for _ in range(_WARM_UP_ROUNDS):
                for run_pass in passes:
                    run_pass()
        torch.cuda.synchronize()

        replays: list[Pass] = []
        for run_pass in passes:
            graph = torch.cuda.CUDAGraph()
            # The data loaders' threads may use CUDA meanwhile, and that must not spoil the recording.
            with torch.cuda.graph(graph, pool, stream, capture_error_mode='thread_local'):
                results = run_pass()
            replays.append(partial(_replay_graph, graph, results))
        return replays


def _replay_graph(graph: torch.cuda.CUDAGraph, results: Sequence[Tensor]) -> Sequence[Tensor]:
    graph.replay()
    return results


class Recording:
    """Can be called instead of ``module``, for inputs like ``x`` and with the current gradient and autocast modes.

    It reads the weights from their own memory, so it follows an optimiser's steps.
    """

    def __init__(self, module: nn.Module, x: Tensor) -> None:
        parameters = dict(module.named_parameters())
        self.weights: list[Tensor] = []  # those that get a gradient
        if torch.is_grad_enabled():
            self.weights = [weight for weight in parameters.values() if weight.requires_grad]
        # DDP's hooks and its stream belong to the parameters, and must stay out of a graph.
        aliases = {name: weight.detach().requires_grad_(weight.requires_grad) for name, weight in parameters.items()}
        trained_aliases = [alias for alias in aliases.values() if alias.requires_grad]
        dtype = autocast_dtype(x)

        # The passes do not refer to self, so a recording frees its memory as soon as it is dropped.
        static_input = x.clone()
        outputs: list[Tensor] = []
        output_gradients: list[Tensor] = []

        def forward() -> Sequence[Tensor]:
            with autocast_to(dtype, static_input, cache_enabled=False):
                outputs[:] = torch.func.functional_call(module, aliases, (static_input,))
            return tuple(outputs)

        def backward() -> Sequence[Tensor]:
            differentiable = [output for output in outputs if output.requires_grad]
            if not output_gradients:
                output_gradients.extend(torch.zeros_like(output) for output in differentiable)
            with torch.autocast(static_input.device.type, enabled=False):
                return torch.autograd.grad(differentiable, trained_aliases, output_gradients)

        self.passes = record([forward, backward] if self.weights else [forward], x.device)
        self.static_input = static_input
        self.output_gradients = output_gradients
        self.is_differentiable = [output.requires_grad for output in outputs]
        self.pending_call: weakref.ref[Any] | None = None  # the autograd node that still awaits its backward pass

    @property
    def busy(self) -> bool:
        """Whether it holds the activations of a call whose backward pass may still come."""
        return self.pending_call is not None and self.pending_call() is not None

    def __call__(self, x: Tensor) -> tuple[Tensor, ...]:
        self.static_input.copy_(x)
        return _Replay.apply(self, *self.weights)


class _Replay(torch.autograd.Function):
    """Replays a recording. It returns copies of the results, since the next replay overwrites the originals."""

    @staticmethod
    def forward(ctx: Any, recording: Recording, *weights: Tensor) -> tuple[Tensor, ...]:
        with torch.set_grad_enabled(bool(weights)):
            static_outputs = recording.passes[0]()
        outputs = tuple(output.clone() for output in static_outputs)
        pairs = zip(outputs, recording.is_differentiable, strict=True)
        ctx.mark_non_differentiable(*[output for output, differentiable in pairs if not differentiable])
        ctx.recording = recording
        recording.pending_call = weakref.ref(ctx) if weights else None
        return outputs

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, *gradients: Tensor) -> Any:
        recording = ctx.recording
        if recording is None:
            raise RuntimeError('A CUDA graph allows one backward pass for each forward pass. Set cuda_graphs=False.')
        ctx.recording = None
        pairs = zip(gradients, recording.is_differentiable, strict=True)
        output_gradients = [gradient for gradient, differentiable in pairs if differentiable]
        torch._foreach_copy_(recording.output_gradients, output_gradients)
        recording.pending_call = None
        static_gradients = list(recording.passes[1]())
        return None, *torch._foreach_mul(static_gradients, 1.0)  # copies them all with one launch
