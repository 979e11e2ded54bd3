"""The Muon optimiser, and the parameter groups of any optimiser."""
