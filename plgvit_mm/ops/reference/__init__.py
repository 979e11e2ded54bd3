"""The functions that the equations in :mod:`plgvit_mm.models` are written with. Every other path must match them."""
