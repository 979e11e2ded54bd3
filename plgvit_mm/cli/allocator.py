"""Tunes the memory allocator of a command that computes on the CPU. The Python API leaves its caller's alone."""

import ctypes
import platform

# The parameter numbers of glibc's mallopt.
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
_MEBIBYTE = 2**20


def reuse_freed_memory() -> None:
    """Make glibc keep the memory of freed tensors for the next ones.

    By default it returns each large tensor to the system, and the next one causes page faults all over again.
    """
    import torch

    libc_name, _ = platform.libc_ver()
    if libc_name != 'glibc' or torch.cuda.is_available():
        return
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_M_MMAP_THRESHOLD, 128 * _MEBIBYTE)
    mallopt(_M_TRIM_THRESHOLD, 1024 * _MEBIBYTE)
