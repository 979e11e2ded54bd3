import torch

# With no GPU, test_standin.py runs that folder in a process that has the stand-in device.
if not torch.cuda.is_available():
    collect_ignore = ['device']
