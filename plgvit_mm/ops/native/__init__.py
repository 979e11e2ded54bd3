"""The native path: kernels in C for a CPU, compiled on first use. What they do not cover takes the lean path."""

from .attention import window_attention
from .chain import ccf_ffn, depthwise_gelu
from .library import obstacle
from .norm import layer_norm

__all__ = ['ccf_ffn', 'depthwise_gelu', 'layer_norm', 'obstacle', 'window_attention']
