"""The functions behind the commands. ``plgvit_mm/__init__.pyi`` lists the public ones.

Each function declares its options in its signature: see :mod:`.options`. ``plgvit COMMAND --help`` imports these
modules to read the options, so they import PyTorch, NumPy and MMEngine only inside their functions.
"""
