"""The web page and the HTTP API of ``plgvit serve``. With an ONNX file, they import neither PyTorch nor OpenMMLab."""
