"""The native path: C kernels for a CPU, compiled on first use. Sizes that they do not support take the lean path."""
