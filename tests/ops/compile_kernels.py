"""Compile what a training and an inference pass would launch, for a GPU that need not be there.

Usage: python -m tests.ops.compile_kernels CAPABILITY DTYPE ARCH STAGE. It prints what each input size added.
"""

import json
import sys
from types import SimpleNamespace

import torch
import triton
from torch.utils._python_dispatch import TorchDispatchMode
from triton.backends.compiler import GPUTarget

from plgvit_mm import PLGViT
from plgvit_mm.ops.dispatch import fused_ops

SIZES = [(2, 25, 42), (1, 1, 2), (16, 16, 32), (3, 14, 7), (1, 31, 37)]


class SkipMatmuls(TorchDispatchMode):
    """Skips matrix multiplications. Their values do not matter, and in 16 bits they take minutes on some CPUs."""

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        if function in (torch.ops.aten.mm.default, torch.ops.aten.addmm.default):
            return args[-1].new_zeros(len(args[-2]), args[-1].shape[1])
        return function(*args, **kwargs or {})


def compiled(capability, dtype, arch, stage):
    target = GPUTarget('cuda', capability, 32)
    triton.runtime.driver.set_active(
        SimpleNamespace(get_current_device=lambda: 0, get_current_stream=lambda _: 0, get_current_target=lambda: target)
    )
    kernels = {}
    run = triton.JITFunction.run

    def compile_only(self, *args, warmup, **kwargs):
        kernel = run(self, *args, warmup=True, **kwargs)
        kernels[kernel.hash] = f'{self.__module__.split(".")[-1]}.{self.__name__}', kernel

    triton.JITFunction.run = compile_only
    block = PLGViT(arch, out_indices=stage).stages[stage].blocks[0]
    for size in SIZES:
        known = len(kernels)
        x = torch.zeros(*size, len(block.norm1.weight), requires_grad=True)
        with torch.autocast('cpu', dtype, enabled=dtype != torch.float32):
            out = block(x, fused_ops())
            with torch.no_grad():
                block(x, fused_ops())
        out.sum().backward()
        yield list(kernels.values())[known:]


if __name__ == '__main__':
    capability, dtype, arch, stage = sys.argv[1:]
    with SkipMatmuls():
        sizes = list(compiled(int(capability), getattr(torch, dtype), arch, int(stage)))
    report = []
    for added in sizes:
        report.append([(name, len(kernel.asm['cubin']), kernel.metadata.shared) for name, kernel in added])
    print(json.dumps(report))
