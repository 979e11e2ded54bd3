"""``plgvit export``: models as modules that trace to ONNX, and the check of the result against PyTorch."""
