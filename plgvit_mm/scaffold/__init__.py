"""``plgvit init``: from a labelled folder to a config.

:mod:`.discover` finds the layout, :mod:`.survey` reads it, :mod:`.plan` chooses the settings,
and :mod:`.text` writes them.
"""
