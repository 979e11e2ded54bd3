"""Reads checkpoints safely, checks that they fit a model, and saves them atomically."""
