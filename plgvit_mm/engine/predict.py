"""A trained model with its test pipeline, for single images and with no dataset."""

import copy
from collections.abc import Collection
from typing import Any

import numpy as np
import torch
from mmengine.config import Config
from mmengine.dataset import Compose, pseudo_collate
from mmengine.model import revert_sync_batchnorm
from mmengine.registry import MODELS, init_default_scope

from ..errors import UserError, blame
from . import weights
from .config import datasets_of, task_of


def build_model(cfg: Config) -> Any:
    """The config's model, with random weights, in evaluation mode on the CPU."""
    task_of(cfg)
    init_default_scope(cfg.default_scope)
    with blame(f'{cfg.filename}: model'):
        settings = copy.deepcopy(cfg.model)
        if cfg.get('data_preprocessor'):
            settings.setdefault('data_preprocessor', cfg.data_preprocessor)
        return revert_sync_batchnorm(MODELS.build(settings)).eval()


def choose_device(name: str | None) -> torch.device:
    try:
        return torch.empty(1, device=name or ('cuda' if torch.cuda.is_available() else 'cpu')).device
    except (RuntimeError, AssertionError) as error:
        raise UserError(f'--device {name}: not available: {str(error).splitlines()[0]}') from error


class Predictor:
    """Refuses a checkpoint that does not fit the config, where upstream's inferencers would only warn.

    Attributes:
        classes: The names of the labels: the checkpoint's, the config's, or else numbers.
        meta: What the checkpoint knows of its dataset, with ``classes``.
    """

    def __init__(self, cfg: Config, checkpoint: str, device: str | None = None) -> None:
        self.cfg, self.task = cfg, task_of(cfg)
        saved = weights.read_model_checkpoint(checkpoint)
        self.model = build_model(cfg)
        weights.check_whole(self.model, saved['state_dict'], checkpoint)
        self.model.load_state_dict(saved['state_dict'], strict=False)
        self.model.to(choose_device(device))
        dataset = next(datasets_of(cfg, 'test'), None) or next(datasets_of(cfg, 'val'), None)
        if dataset is None:
            raise UserError(f'{cfg.filename}: the config has no test_dataloader, so its preprocessing is unknown.')
        self.steps = [step for step in dataset.pipeline if not step['type'].startswith('Load')]
        named = (dataset.get('metainfo') or {}).get('classes')
        weights.check_class_order(saved, named, checkpoint)
        count = max(getattr(module, 'num_classes', 0) or 0 for module in self.model.modules())
        self.classes = weights.saved_classes(saved) or list(named or map(str, range(count)))
        self.meta = {**saved['meta'].get('dataset_meta', {}), 'classes': self.classes}

    def prepare(self, image: np.ndarray, without: Collection[str] = ()) -> dict[str, Any]:
        """A batch of one BGR image, through the test pipeline less the steps named."""
        size = image.shape[:2]
        item = dict(img=image, img_shape=size, ori_shape=size, img_path=None, img_id=0, instances=[])
        with blame(f'{self.cfg.filename}: test pipeline'):
            pipeline = Compose([step for step in self.steps if step['type'] not in without])
        return pseudo_collate([pipeline(item)])

    @torch.no_grad()
    def __call__(self, image: np.ndarray) -> Any:
        """Upstream's data sample, at the image's own size."""
        return self.model.test_step(self.prepare(image))[0]
