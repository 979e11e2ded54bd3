"""Datasets that upstream lacks."""
