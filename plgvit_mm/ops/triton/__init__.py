"""The fused path: Triton kernels for a GPU. Sizes that they do not support take the lean path.

Channel counts are compiled in. Batch size, height and width are ordinary arguments that Triton does not specialise
on, and nothing is autotuned, so a new input size compiles nothing. Pixels are counted in 32 bits and memory offsets
in 64. A sum over pixels is stored as one partial sum for each program and uses no atomics, so gradients are the same
in every run.

In a kernel, ``*_ptr`` is a tensor's address, a name in capitals is a compile-time constant, and ``dx`` is the
gradient of ``x``.
"""
