"""The first step of ``make test-gpu``: stop if there is no GPU, and compile the Triton kernels on several cores.

``plgvit verify`` and the trials would otherwise compile them one after another. They find them in Triton's cache.
"""

import itertools
import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor

import torch

from plgvit_mm import PLGViT, UserError
from plgvit_mm.engine.device import check_gpu
from plgvit_mm.models.arch import ARCHS
from plgvit_mm.ops import dispatch
from plgvit_mm.ops.precision import autocast_to

DTYPES = (torch.float32, torch.float16, torch.bfloat16)
MAX_PROCESSES = 6  # each has a CUDA context of its own in the GPU's memory


def run_kernels_once(arch, dtype):
    """Run a backbone of that size with and without gradients, and return the name of the path that it took."""
    # The kernels are compiled for each channel count, so one block in each stage needs all of them.
    model = PLGViT(dict(ARCHS[arch], depths=(1, 1, 1, 1)), impl='fused').to('cuda')
    images = torch.randn(2, 3, 64, 96, device='cuda')
    with autocast_to(dtype, images):
        outputs = model(images)
    torch.autograd.backward(outputs, [torch.ones_like(output) for output in outputs])
    with torch.no_grad(), autocast_to(dtype, images):
        model(images)
    return model.path


def main():
    try:
        check_gpu()
    except UserError as error:
        sys.exit(str(error))
    if not torch.cuda.is_available():
        sys.exit(
            f'make test-gpu needs an NVIDIA GPU, and PyTorch {torch.__version__} sees none. '
            'Without a GPU, `make test-slow` runs the same tests on a stand-in device.'
        )

    obstacle = dispatch.triton_unsupported_reason(torch.empty(1, 3, 1, 1, device='cuda'))
    if obstacle:
        print(f'The Triton kernels will not be tested: {obstacle}.')
        return

    print(f'Compiling the Triton kernels for the {torch.cuda.get_device_name()}.', flush=True)
    processes = min(MAX_PROCESSES, os.cpu_count() or 1)
    with ProcessPoolExecutor(processes, multiprocessing.get_context('spawn')) as pool:
        jobs = [pool.submit(run_kernels_once, arch, dtype) for arch, dtype in itertools.product(ARCHS, DTYPES)]
        for job in jobs:
            job.result()


if __name__ == '__main__':
    main()
