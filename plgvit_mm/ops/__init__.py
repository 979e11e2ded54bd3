"""The backbone's expensive operations, as functions of channels-last ``(B, H, W, C)`` feature maps.

Each compute path has a folder. An operation has the same file name in every folder that implements it, and a path
that has no such file uses the one in ``lean``.

========== =========== ===========================================================
``impl``   Folder      Contents
========== =========== ===========================================================
plain      reference   The functions that the model's equations are written with
lean       lean        PyTorch code that needs less memory and time
native     cpu         C kernels for a CPU
fused      triton      Triton kernels for a GPU
========== =========== ===========================================================

:mod:`plgvit_mm.ops.dispatch` chooses the path, and :mod:`plgvit_mm.ops.fusion` runs the model's modules on it.
"""
