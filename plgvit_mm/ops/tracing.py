"""Tells whether the model is being traced. A tracer can record only PyTorch's own operations."""

import torch


def is_compiling() -> bool:
    """Say whether ``torch.compile`` is tracing this call."""
    return hasattr(torch.compiler, 'is_compiling') and torch.compiler.is_compiling()


def is_being_traced() -> bool:
    """Say whether the compiler, TorchScript or the ONNX exporter is tracing this call."""
    return is_compiling() or torch.jit.is_tracing() or torch.onnx.is_in_onnx_export()
