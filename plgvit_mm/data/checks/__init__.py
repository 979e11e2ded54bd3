"""Looks for faults in any config's data. ``plgvit check`` runs these checks, and so does the start of training."""
