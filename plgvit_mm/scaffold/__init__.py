"""``plgvit init``: from a surveyed folder to a config.

:mod:`.start` and :mod:`.plan` choose the settings. The task, :mod:`.backbones` and :mod:`.schedule` spell them out,
and :mod:`.config_file` writes them.
"""
