"""A stand-in CUDA device. Its tensors follow CUDA's rules for autocast and devices, and hold CPU data.

Call :func:`install` before MMEngine is imported, in a process that preloads standin.c; on_standin.py does both.
It relies on the internals of torch 2.14, and says nothing about speed or memory.
"""

import contextlib
import ctypes
import os
from collections import Counter

import torch
import torch._dynamo
import torch.nn.functional as F
import torchvision  # noqa: F401  registers its operations while there is no device
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing

aten = torch.ops.aten

# How often each operation would have been launched on a GPU.
OPERATIONS = Counter()

_INDEXING = {aten.index.Tensor, aten.index_put_.default, aten.index_put.default, aten._index_put_impl_.default}
_ACROSS_DEVICES = {aten.copy_.default, aten._to_copy.default, *_INDEXING}
_ACCUMULATING_IN_FLOAT32 = {
    aten.mm,
    aten.addmm,
    aten.bmm,
    aten.baddbmm,
    aten.convolution,
    aten.convolution_backward,
    aten.native_layer_norm,
    aten.native_layer_norm_backward,
}
_WITHOUT_LAUNCH = {aten._unsafe_view.default, aten._local_scalar_dense.default}


class OnDevice(torch.Tensor):
    """A tensor that reports the device ``cuda:0``, and keeps its values in ``cpu_data``."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, cpu_data):
        tensor = torch.Tensor._make_wrapper_subclass(
            cls,
            cpu_data.shape,
            strides=cpu_data.stride(),
            storage_offset=cpu_data.storage_offset(),
            dtype=cpu_data.dtype,
            device=torch.device('cuda', 0),
        )
        tensor.cpu_data = cpu_data
        return tensor

    @classmethod
    def __torch_dispatch__(cls, function, types, args=(), kwargs=None):
        return _dispatch(function, args, kwargs or {})

    def tolist(self):
        return self.cpu_data.tolist()

    def new_tensor(self, data, **options):
        data = _map_tensors(torch.Tensor.cpu, data)
        return self.cpu_data.new_tensor(data, **options).to(self.device)

    def numpy(self, **options):
        raise TypeError("can't convert cuda:0 device type tensor to numpy")

    def __repr__(self):
        return f'OnDevice({self.cpu_data!r})'

    def __format__(self, spec):
        if self.ndim:
            return repr(self)
        return format(self.cpu_data.item(), spec)

    def __deepcopy__(self, memo):
        tensor = self.detach().clone().requires_grad_(self.requires_grad)
        tensor._is_param = getattr(self, '_is_param', False)
        return tensor

    def __reduce_ex__(self, protocol):
        return self.cpu_data.__reduce_ex__(protocol)


def _map_tensors(function, values):
    """Apply the function to each tensor inside nested lists, tuples and dicts.

    This runs several times for every operation, and PyTorch's general ``tree_map`` is much slower.
    """
    if isinstance(values, torch.Tensor):
        return function(values)
    if isinstance(values, list):
        return [_map_tensors(function, value) for value in values]
    if isinstance(values, tuple):
        return tuple([_map_tensors(function, value) for value in values])
    if isinstance(values, dict):
        return {key: _map_tensors(function, value) for key, value in values.items()}
    return values


def _tensors_in(values):
    tensors = []
    _map_tensors(tensors.append, values)
    return tensors


def _unwrap(tensor):
    return getattr(tensor, 'cpu_data', tensor)


def _compute_in_float32(function, args, kwargs):
    """Compute a 16-bit operation as CUDA does: in float32, with one rounding at the end."""
    statistics_indices = ()
    if function is aten.native_layer_norm_backward.default:
        statistics_indices = (3, 4)
    dtypes = set()
    for index, argument in enumerate(args):
        if torch.is_tensor(argument) and index not in statistics_indices:
            dtypes.add(argument.dtype)
    if len(dtypes) > 1:
        raise RuntimeError(f'{function}: CUDA refuses the mixed types {dtypes}')

    dtype = args[0].dtype
    result = function(*_map_tensors(torch.Tensor.float, args), **kwargs)
    if function is aten.native_layer_norm.default:
        normalised, mean, inverse_deviation = result
        return normalised.to(dtype), mean, inverse_deviation
    return _map_tensors(lambda tensor: tensor.to(dtype), result)


def _compute(function, args, kwargs):
    """Compute on CPU tensors what CUDA would give."""
    if function.overloadpacket in _ACCUMULATING_IN_FLOAT32:
        is_16_bit = any(torch.is_tensor(argument) and argument.dtype.itemsize == 2 for argument in args[:2])
        if is_16_bit:
            return _compute_in_float32(function, args, kwargs)
    if function in (aten._softmax.default, aten._log_softmax.default):
        logits, dim, half_to_float = args
        if half_to_float:
            return function(logits.float(), dim, False)
    if function in (aten._softmax_backward_data.default, aten._log_softmax_backward_data.default):
        gradient, output, dim, input_dtype = args
        return function(gradient, output, dim, gradient.dtype).to(input_dtype)
    return function(*args, **kwargs)


def _check_devices(function, args, tensors):
    """Refuse, as CUDA does, an operation on device tensors that also has a CPU tensor."""
    has_cpu_tensor = any(tensor.ndim and not isinstance(tensor, OnDevice) for tensor in tensors)
    if has_cpu_tensor and function not in _ACROSS_DEVICES:
        raise RuntimeError(f'Expected all tensors to be on the same device, but found cuda:0 and cpu! ({function})')
    if function in _INDEXING and not isinstance(args[0], OnDevice):
        raise RuntimeError('indices should be either on cpu or on the same device as the indexed tensor (cpu)')


def _dispatch(function, args, kwargs):
    """Run one of PyTorch's operations, whose tensors may be on the CPU or on the stand-in."""
    tensors = _tensors_in((args, kwargs))
    wrappers = {id(tensor.cpu_data): tensor for tensor in tensors if isinstance(tensor, OnDevice)}
    if wrappers:
        _check_devices(function, args, tensors)

    cpu_kwargs = dict(kwargs)
    cpu_kwargs.pop('pin_memory', None)
    result_on_device = bool(wrappers)
    if kwargs.get('device') is not None:
        result_on_device = torch.device(kwargs['device']).type == 'cuda'
        cpu_kwargs['device'] = torch.device('cpu')

    if not wrappers and not result_on_device:
        result = function(*args, **kwargs)
        Graph.record(function, args, kwargs, result)
        return result

    if Graph.capturing and function is aten._local_scalar_dense.default:
        raise RuntimeError('CUDA error: operation not permitted when stream is capturing')
    if not function.is_view and 'empty' not in function.__name__ and function not in _WITHOUT_LAUNCH:
        OPERATIONS[function.__name__] += 1
    cpu_args, cpu_kwargs = _map_tensors(_unwrap, (args, cpu_kwargs))
    result = _compute(function, cpu_args, cpu_kwargs)
    Graph.record(function, cpu_args, cpu_kwargs, result)

    if not result_on_device:
        return result
    if function is aten.copy_.default:
        return args[0]
    if torch.Tag.inplace_view in function.tags:
        return return_and_correct_aliasing(function, args, kwargs, args[0])

    def wrap(tensor):
        if function._schema.is_mutable and id(tensor) in wrappers:
            return wrappers[id(tensor)]
        return OnDevice(tensor)

    return _map_tensors(wrap, result)


class _DispatchEverything(TorchDispatchMode):
    """Also catches the operations that create a tensor on the device, which have no tensor to dispatch on."""

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        return _dispatch(function, args, kwargs or {})


class Graph:
    """Stands for a CUDA graph: a replay repeats the captured operations on the same memory, and no other code."""

    capturing = None

    def __init__(self):
        self.operations = []

    @classmethod
    def record(cls, function, args, kwargs, result):
        if cls.capturing and not function.is_view and torch.Tag.inplace_view not in function.tags:
            cls.capturing.operations.append((function, args, kwargs, result))

    @contextlib.contextmanager
    def capture(self, *args, **options):
        Graph.capturing = self
        try:
            yield
        finally:
            Graph.capturing = None

    @torch.no_grad()
    def replay(self):
        for function, args, kwargs, captured_result in self.operations:
            result = _compute(function, args, kwargs)
            for target, source in zip(_tensors_in(captured_result), _tensors_in(result), strict=True):
                target.copy_(source)


class _Stream:
    """Every operation finishes at once, so a stream has nothing to wait for."""

    def wait_stream(self, other):
        pass


_cpu_attention = F.scaled_dot_product_attention


def _attend_in_float32(query, key, value, bias):
    """Return the attention's output on the CPU, and the inputs that it can be differentiated by."""
    inputs = []
    for tensor in (query, key, value, bias):
        if tensor is not None:
            inputs.append(tensor.cpu_data.float().requires_grad_())
    query, key, value = inputs[:3]
    with torch.enable_grad():
        logits = query @ key.mT * query.shape[-1] ** -0.5
        if bias is not None:
            logits = logits + inputs[3]
        output = logits.softmax(-1) @ value
    return output, inputs


class _Attention(torch.autograd.Function):
    """Stands for the memory-efficient kernel, with its layout and its number of launches."""

    @staticmethod
    def forward(ctx, query, key, value, bias):
        assert len({tensor.dtype for tensor in _tensors_in((query, key, value, bias))}) == 1
        ctx.save_for_backward(query, key, value, bias)
        OPERATIONS['attention'] += 1
        if bias is not None:
            OPERATIONS['attention'] += 2  # it pads the bias
        output, _ = _attend_in_float32(query, key, value, bias)
        output = output.detach().to(query.dtype)
        return OnDevice(output.transpose(1, 2).contiguous().transpose(1, 2))

    @staticmethod
    def backward(ctx, output_gradient):
        OPERATIONS['attention backward'] += 2
        output, inputs = _attend_in_float32(*ctx.saved_tensors)
        cpu_gradients = torch.autograd.grad(output, inputs, output_gradient.cpu_data.float())
        gradients = [OnDevice(gradient.to(output_gradient.dtype)) for gradient in cpu_gradients]
        if len(gradients) == 3:
            gradients.append(None)  # for the absent bias
        return tuple(gradients)


def _scaled_dot_product_attention(query, key, value, attn_mask=None, dropout_p=0.0, is_causal=False, **options):
    if not isinstance(query, OnDevice):
        return _cpu_attention(query, key, value, attn_mask, dropout_p, is_causal, **options)
    dtype = query.dtype
    if torch.is_autocast_enabled('cuda'):
        dtype = torch.get_autocast_dtype('cuda')
    with torch.autocast('cuda', enabled=False):
        inputs = _map_tensors(lambda tensor: tensor.to(dtype), (query, key, value, attn_mask))
        return _Attention.apply(*inputs)


# What these functions of torch.cuda return, whatever their arguments.
_ANSWERS = dict(
    is_available=True,
    device_count=1,
    current_device=0,
    _exchange_device=0,
    _maybe_exchange_device=0,
    is_bf16_supported=True,
    get_arch_list=[],
    get_device_name='stand-in',
    get_device_capability=(8, 0),
    mem_get_info=(2**33, 2**33),
    max_memory_allocated=2**20,
    memory_allocated=0,
    current_stream=_Stream(),
    stream=contextlib.nullcontext(),
    graph_pool_handle=None,
    _lazy_init=None,
    reset_peak_memory_stats=None,
    synchronize=None,
    set_device=None,
    empty_cache=None,
    manual_seed=None,
    manual_seed_all=None,
)


def _returning(answer):
    return lambda *args, **kwargs: answer


def install():
    """Make this process see one CUDA device."""
    from torch.optim import optimizer
    from torch.utils import _foreach_utils

    torch._C._ensureCUDADeviceGuardSet()
    ctypes.CDLL(os.environ['LD_PRELOAD']).standin_on()
    torch._C._set_only_lift_cpu_tensors(True)
    for name, answer in _ANSWERS.items():
        setattr(torch.cuda, name, _returning(answer))
    torch.cuda.Stream = _Stream
    torch.cuda.CUDAGraph = Graph
    torch.cuda.graph = Graph.capture
    torch.cuda.is_current_stream_capturing = lambda: Graph.capturing is not None
    F.scaled_dot_product_attention = _scaled_dot_product_attention
    torch.__config__.show = _returning('stand-in')  # the real one would ask the driver
    torch.backends.cudnn.enabled = False
    torch.__future__.set_overwrite_module_params_on_conversion(True)
    torch.autograd.set_multithreading_enabled(False)
    for module in (optimizer, _foreach_utils):
        module._foreach_supported_types.append(OnDevice)
    _DispatchEverything().__enter__()
