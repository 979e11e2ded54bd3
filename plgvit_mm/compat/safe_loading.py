"""From torch 2.6, MMEngine cannot read its own checkpoints: they hold objects that the safe loader refuses.

Local files go through our reader, which stays on the safe loader and admits those few objects.
"""

import torch
from mmengine.runner.checkpoint import CheckpointLoader

from ..checkpoints import read_checkpoint

if torch.__version__ >= '2.6':
    CheckpointLoader.register_scheme('', read_checkpoint, force=True)
