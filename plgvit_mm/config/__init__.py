"""Loads a config, applies options and flags to it, and reads the safe copy inside a checkpoint."""
