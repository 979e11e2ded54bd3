"""The backbone's hot operations, as functions of channels-last ``(B, H, W, C)`` tensors.

A module holds an operation's plain definition. Beside it, ``*_lean`` is a thriftier form in PyTorch
and ``*_triton`` its kernels. :mod:`.paths` gathers them.
"""
