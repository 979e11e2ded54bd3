"""Builds the benchmark's jobs for a detector's whole training step, and Mask R-CNN's rows beside the stock Swin."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np
import torch
from mmengine.config import Config
from mmengine.hub import get_config
from mmengine.logging import MMLogger
from mmengine.model import BaseModel
from mmengine.optim import build_optim_wrapper
from mmengine.registry import DefaultScope
from mmengine.structures import InstanceData

from ...config.loading import load_config, set_amp
from ...engine.building import build_model
from ...patches.applying import patched, patches_for_run
from .backbones import BASELINE, our_paths
from .timing import Job

OBJECTS = 7  # per image, which is COCO's mean
_COCO_CLASSES = 80
_OUR_CONFIG = 'mask_rcnn_plgvit_t_1x'
_SWIN_CONFIG = 'mmdet::swin/mask-rcnn_swin-t-p4-w7_fpn_1x_coco.py'


def _random_objects(rng: np.random.Generator, height: int, width: int, classes: int) -> InstanceData:
    """Return random boxes, each with a random class and a mask that fills it."""
    from mmdet.structures.mask import BitmapMasks

    corners = rng.uniform(0, 0.5, (OBJECTS, 2))
    sizes = rng.uniform(0.1, 0.5, (OBJECTS, 2))
    boxes = np.hstack([corners, corners + sizes]) * (width, height, width, height)
    masks = np.zeros((OBJECTS, height, width), np.uint8)
    for mask, (x1, y1, x2, y2) in zip(masks, boxes.astype(int), strict=True):
        mask[y1:y2, x1:x2] = 1
    labels = torch.from_numpy(rng.integers(classes, size=OBJECTS))
    return InstanceData(bboxes=torch.tensor(boxes).float(), labels=labels, masks=BitmapMasks(masks, height, width))


def random_batch(images: int, height: int, width: int, classes: int) -> dict[str, Any]:
    """Return a training batch of random images and labels."""
    from mmdet.structures import DetDataSample

    rng = np.random.default_rng(0)
    samples = []
    for _ in range(images):
        objects = _random_objects(rng, height, width, classes)
        samples.append(DetDataSample(metainfo=dict(img_shape=(height, width)), gt_instances=objects))
    inputs = torch.from_numpy(rng.integers(256, size=(images, 3, height, width), dtype=np.uint8))
    return dict(inputs=list(inputs), data_samples=samples)


@contextmanager
def _quiet_in_mmdet() -> Iterator[None]:
    logger = MMLogger.get_current_instance()
    with patched([(logger, 'disabled', True)]), DefaultScope.overwrite_default_scope('mmdet'):
        yield


def initialised_model(cfg: Config) -> BaseModel:
    """Build a detector with the random weights from which training would start."""
    cfg.model.backbone.init_cfg = None
    with _quiet_in_mmdet():
        model = build_model(cfg)
        model.init_weights()
    return model


def training_job(cfg: Config, batch: dict[str, Any], device: torch.device, stock: bool = False) -> Job:
    """Return a job that takes one training step. A ``stock`` job runs without our workarounds for MMDetection."""
    cfg.optim_wrapper.optimizer.lr = 1e-9  # the weights hardly change, so each round does the same work
    if device.type == 'cuda':
        set_amp(cfg)
    model = initialised_model(cfg).to(device).train()
    with _quiet_in_mmdet():
        optim_wrapper = build_optim_wrapper(model, cfg.optim_wrapper)

    def run() -> None:
        context = nullcontext() if stock else patches_for_run('mmdet')
        with context:
            model.train_step(copy.deepcopy(batch), optim_wrapper)

    return run


def jobs(shape: tuple[int, int, int], device: torch.device) -> dict[str, Job]:
    """Return the job of each row, for a batch size, height and width."""
    batch = random_batch(*shape, classes=_COCO_CLASSES)
    rows = {BASELINE: training_job(get_config(_SWIN_CONFIG), batch, device, stock=True)}
    paths = our_paths(device)
    for name, impl in paths.items():
        rows[name] = training_job(load_config(_OUR_CONFIG, {'model.backbone.impl': impl}), batch, device)

    has_fused_adamw = device.type == 'cuda' or torch.__version__ >= '2.4'
    if has_fused_adamw:
        fastest = list(paths)[-1]
        options = {'model.backbone.impl': paths[fastest], 'optim_wrapper.optimizer.fused': True}
        rows[f'{fastest}, fused AdamW'] = training_job(load_config(_OUR_CONFIG, options), batch, device)
    return rows
