"""Patches for defects in the OpenMMLab libraries. They work in memory, and change no installed file.

:mod:`.table` lists every patch with its target, its lifetime and its reason. :mod:`.applying` applies them.

To add a patch, write a module here with a function ``list_changes()``, and add a row to the table.
"""
