"""The backbone's hot operations, as functions of channels-last ``(B, H, W, C)`` tensors."""
