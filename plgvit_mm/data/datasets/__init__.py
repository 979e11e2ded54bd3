"""The base classes of the datasets that training reads."""
