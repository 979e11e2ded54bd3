"""Tests that need a CUDA device, which is either a real GPU or the stand-in."""

import torch

ON_STANDIN = torch.cuda.is_available() and torch.cuda.get_device_name() == 'stand-in'
