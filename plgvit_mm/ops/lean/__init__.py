"""The lean path: PyTorch code that saves less for the backward pass, and runs on any CPU or CUDA device."""
