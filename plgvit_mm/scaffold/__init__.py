"""Turns the statistics of a dataset into the text of a config, for ``plgvit init``.

:mod:`.start` chooses the backbone and its weights, and :mod:`.plan` the image size, the batch size and the epochs.
The task, :mod:`.backbones` and :mod:`.schedule` turn those choices into config keys. :mod:`.config_file` writes the
config, and :mod:`.summary` the text that ``init`` prints.
"""
