"""Trains and tests a config. :mod:`.runner` holds the Runner, and :mod:`.running` is what the commands call."""
