"""Looking at models and runs: their cost, their attention and their results."""
