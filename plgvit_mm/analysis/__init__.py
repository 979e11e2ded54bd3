"""Measures models and runs: their cost, speed and heat maps, the paper's tables, and comparisons of backbones."""
