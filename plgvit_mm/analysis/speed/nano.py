"""Builds the default detector of ``plgvit init`` on Nano and on ResNet-18, and the jobs for its training step."""

import torch
from mmengine.config import Config

from ... import zoo
from ...config.loading import load_config
from .detectors import random_batch, training_job
from .timing import Job

BASELINE = 'ResNet-18'
NANO = 'Nano'
_CLASSES = 3


def detector_config(backbone: str) -> Config:
    """Return the config of a GFL detector with Muon, on the backbone :data:`BASELINE` or :data:`NANO`."""
    cfg = load_config(zoo.MODELS['gfl'].base_config, {'model.bbox_head.num_classes': _CLASSES})
    cfg.optim_wrapper.optimizer = dict(type='MuonAdamW', lr=1e-3, weight_decay=0.05)
    cfg.optim_wrapper.clip_grad = dict(max_norm=5.0)
    if backbone == BASELINE:
        cfg.model.backbone = dict(
            type='ResNet', depth=18, out_indices=(1, 2, 3), norm_eval=False, zero_init_residual=False
        )
        cfg.model.neck.in_channels = [128, 256, 512]
    return cfg


def training_jobs(shape: tuple[int, int, int], device: torch.device) -> dict[str, Job]:
    """Return a job for each backbone that takes one training step, for a batch size, height and width."""
    batch = random_batch(*shape, classes=_CLASSES)
    return {backbone: training_job(detector_config(backbone), batch, device) for backbone in (BASELINE, NANO)}
