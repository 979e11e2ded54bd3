"""Builds the benchmark's jobs for Mask R-CNN's whole training step, on PLG-ViT and on MMDetection's stock Swin."""

import copy
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from mmengine.config import Config
from mmengine.hub import get_config
from mmengine.logging import MMLogger
from mmengine.optim import build_optim_wrapper
from mmengine.registry import DefaultScope
from mmengine.structures import InstanceData

from ...config.loading import load_config, set_amp
from ...engine.building import build_model
from ...patches.applying import patched, patches_for_run
from .backbones import BASELINE, our_paths
from .timing import Job

OBJECTS = 7  # per image, which is COCO's mean
_OUR_CONFIG = 'mask_rcnn_plgvit_t_1x'
_SWIN_CONFIG = 'mmdet::swin/mask-rcnn_swin-t-p4-w7_fpn_1x_coco.py'


def _random_objects(rng: np.random.Generator, height: int, width: int) -> InstanceData:
    """Return random boxes, each with a random class and a mask that fills it."""
    from mmdet.structures.mask import BitmapMasks

    corners = rng.uniform(0, 0.5, (OBJECTS, 2))
    sizes = rng.uniform(0.1, 0.5, (OBJECTS, 2))
    boxes = np.hstack([corners, corners + sizes]) * (width, height, width, height)
    masks = np.zeros((OBJECTS, height, width), np.uint8)
    for mask, (x1, y1, x2, y2) in zip(masks, boxes.astype(int), strict=True):
        mask[y1:y2, x1:x2] = 1
    labels = torch.from_numpy(rng.integers(80, size=OBJECTS))
    return InstanceData(bboxes=torch.tensor(boxes).float(), labels=labels, masks=BitmapMasks(masks, height, width))


def _batch(images: int, height: int, width: int) -> dict[str, Any]:
    """Return a training batch of random images and labels."""
    from mmdet.structures import DetDataSample

    rng = np.random.default_rng(0)
    samples = []
    for _ in range(images):
        objects = _random_objects(rng, height, width)
        samples.append(DetDataSample(metainfo=dict(img_shape=(height, width)), gt_instances=objects))
    inputs = torch.from_numpy(rng.integers(256, size=(images, 3, height, width), dtype=np.uint8))
    return dict(inputs=list(inputs), data_samples=samples)


def _job(cfg: Config, batch: dict[str, Any], device: torch.device, stock: bool = False) -> Job:
    """Return a job that takes one training step. A ``stock`` job runs without our workarounds for MMDetection."""
    cfg.model.backbone.init_cfg = None
    cfg.optim_wrapper.optimizer.lr = 1e-9  # the weights hardly change, so each round does the same work
    if device.type == 'cuda':
        set_amp(cfg)
    logger = MMLogger.get_current_instance()
    with patched([(logger, 'disabled', True)]), DefaultScope.overwrite_default_scope('mmdet'):
        model = build_model(cfg).to(device).train()
        model.init_weights()
        optim_wrapper = build_optim_wrapper(model, cfg.optim_wrapper)

    def run() -> None:
        context = nullcontext() if stock else patches_for_run('mmdet')
        with context:
            model.train_step(copy.deepcopy(batch), optim_wrapper)

    return run


def jobs(shape: tuple[int, int, int], device: torch.device) -> dict[str, Job]:
    """Return the job of each row, for a batch size, height and width."""
    batch = _batch(*shape)
    rows = {BASELINE: _job(get_config(_SWIN_CONFIG), batch, device, stock=True)}
    paths = our_paths(device)
    for name, impl in paths.items():
        rows[name] = _job(load_config(_OUR_CONFIG, {'model.backbone.impl': impl}), batch, device)

    has_fused_adamw = device.type == 'cuda' or torch.__version__ >= '2.4'
    if has_fused_adamw:
        fastest = list(paths)[-1]
        options = {'model.backbone.impl': paths[fastest], 'optim_wrapper.optimizer.fused': True}
        rows[f'{fastest}, fused AdamW'] = _job(load_config(_OUR_CONFIG, options), batch, device)
    return rows
