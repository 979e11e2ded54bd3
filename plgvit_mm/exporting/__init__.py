"""Exporting a model to ONNX: its graph, the check against PyTorch, and the conversion to int8 or float16."""
