"""The Muon optimiser (Jordan et al., 2024), scaled as in Liu et al. (2025) so that it takes AdamW's learning rates."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from mmengine.registry import OPTIMIZERS
from torch import Tensor

from ..ops.precision import has_fast_bfloat16

_MOMENTUM = 0.95
_ADAMW_UPDATE_RMS = 0.2
_MIN_MATRIX_SIDE = 16  # depthwise filters and small output layers have fewer rows or columns
_MAX_BAND_ROWS = 128
_NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.7750, 2.0315)
_NEWTON_SCHULZ_STEPS = 5


def _split_into_bands(matrix: Tensor) -> Tensor:
    """Cut a matrix along its short side into ``(bands, rows, columns)``.

    Orthogonalising a large matrix whole would cost a CPU as much as the rest of a training step.
    """
    if matrix.shape[0] > matrix.shape[1]:
        matrix = matrix.T
    rows, columns = matrix.shape
    bands = math.ceil(rows / _MAX_BAND_ROWS)
    if rows % bands != 0:
        bands = 1
    return matrix.reshape(bands, -1, columns)


def _step_factor(gram: Tensor) -> Tensor:
    """Return the matrix that one Newton-Schulz step multiplies a band by: ``a I + b G + c G²``."""
    a, b, c = _NEWTON_SCHULZ_COEFFICIENTS
    factor = torch.baddbmm(gram, gram, gram, beta=b, alpha=c)
    factor.diagonal(dim1=1, dim2=2).add_(a)
    return factor


def _newton_schulz_on_gram(x: Tensor) -> Tensor:
    """Take the same steps on the small square matrix ``x xᵀ``. This needs two large multiplications in place of ten."""
    gram = x @ x.mT
    factor = _step_factor(gram)
    total_factor = factor
    for _ in range(_NEWTON_SCHULZ_STEPS - 1):
        gram = factor @ gram @ factor
        factor = _step_factor(gram)
        total_factor = factor @ total_factor
    return total_factor @ x


def _newton_schulz(x: Tensor) -> Tensor:
    """Bring the singular values of each matrix in a batch near 1."""
    x = x / x.norm(dim=(1, 2), keepdim=True).clamp(min=1e-12)
    if has_fast_bfloat16(x.device):
        x = x.bfloat16()
    x = x.contiguous()
    # Rounding errors in the Gram matrix grow with each step, which neither bfloat16 nor a GPU's TF32 can afford.
    is_wide = x.shape[2] >= 2 * x.shape[1]
    if x.is_cpu and x.dtype == torch.float32 and is_wide:
        return _newton_schulz_on_gram(x)
    a, b, c = _NEWTON_SCHULZ_COEFFICIENTS
    for _ in range(_NEWTON_SCHULZ_STEPS):
        gram = x @ x.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=b, alpha=c)
        x = torch.baddbmm(x, polynomial, x, beta=a)
    return x


def orthogonalise(matrices: Sequence[Tensor]) -> list[Tensor]:
    """Bring the singular values of each matrix near 1. Bands of the same shape are processed in one batch."""
    bands = [_split_into_bands(matrix) for matrix in matrices]
    indices_by_shape = defaultdict(list)
    for index, matrix_bands in enumerate(bands):
        indices_by_shape[matrix_bands.device, matrix_bands.shape[1:]].append(index)

    results = list(matrices)
    for (device, _), indices in indices_by_shape.items():
        with torch.autocast(device.type, enabled=False):
            batch = _newton_schulz(torch.cat([bands[index] for index in indices]))
        band_counts = [len(bands[index]) for index in indices]
        for index, matrix_bands in zip(indices, batch.split(band_counts), strict=True):
            result = matrix_bands.flatten(0, 1)
            rows, columns = matrices[index].shape
            results[index] = result.T if rows > columns else result
    return results


@OPTIMIZERS.register_module()
class MuonAdamW(torch.optim.AdamW):
    """Muon for weight matrices and full convolutions, and AdamW for all other parameters.

    It takes AdamW's arguments. ``torch.optim.Muon`` handles neither convolutions nor vectors, and older releases of
    PyTorch lack it.

    Attributes:
        lookup_tables: Parameters that have a matrix's shape but multiply nothing, so AdamW updates them.
            ``MergedGroupsConstructor`` puts the relative position biases here.
    """

    def __init__(self, params: Iterable[Any], *args: Any, **kwargs: Any) -> None:
        super().__init__(params, *args, **kwargs)
        self.lookup_tables: set[Tensor] = set()
        # Fused AdamW unscales float16 gradients and skips overflows itself. Muon does not, so GradScaler must.
        self._step_supports_amp_scaling = False

    def _uses_muon(self, parameter: Tensor) -> bool:
        state = self.state.get(parameter)
        if state:  # a resumed run goes on with the method that it saved
            return 'momentum' in state
        if parameter.ndim < 2 or parameter in self.lookup_tables:
            return False
        return min(parameter.shape[0], parameter.shape[1:].numel()) >= _MIN_MATRIX_SIDE

    def _muon_step(self, weights: list[Tensor], gradients: list[Tensor], lr: float, weight_decay: float) -> None:
        for weight in weights:
            if not self.state[weight]:  # AdamW expects a step count in every state that it loads
                self.state[weight].update(step=torch.tensor(0.0), momentum=torch.zeros_like(weight))
        momenta = [self.state[weight]['momentum'] for weight in weights]
        torch._foreach_lerp_(momenta, gradients, 1 - _MOMENTUM)
        nesterov_directions = torch._foreach_lerp(gradients, momenta, _MOMENTUM)
        updates = orthogonalise([direction.flatten(1) for direction in nesterov_directions])
        torch._foreach_mul_(weights, 1 - lr * weight_decay)
        for weight, update in zip(weights, updates, strict=True):
            scale = _ADAMW_UPDATE_RMS * max(update.shape) ** 0.5
            weight.add_(update.reshape(weight.shape), alpha=-scale * lr)

    @torch.no_grad()
    def step(self, closure: Callable[[], float] | None = None) -> Any:
        """Update all parameters. Their gradients are left as they were."""
        loss = None
        if closure is not None:
            with torch.enable_grad():
                loss = closure()

        muon_gradients: dict[Tensor, Tensor] = {}
        for group in self.param_groups:
            weights = [weight for weight in group['params'] if weight.grad is not None and self._uses_muon(weight)]
            if weights:
                gradients = [weight.grad for weight in weights]
                self._muon_step(weights, gradients, group['lr'], group['weight_decay'])
                muon_gradients.update(zip(weights, gradients, strict=True))

        # AdamW skips parameters that have no gradient.
        for weight in muon_gradients:
            weight.grad = None
        super().step()
        for weight, gradient in muon_gradients.items():
            weight.grad = gradient
        return loss
