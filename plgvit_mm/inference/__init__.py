"""Predicting on images, tiles and videos, with a checkpoint or with an exported model."""
