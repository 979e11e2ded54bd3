"""Decides which images are for training, validation and testing."""
