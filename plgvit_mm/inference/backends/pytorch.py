"""Runs a model in PyTorch, with the test pipeline of its config. It needs no dataset."""

import itertools
import threading
from collections.abc import Collection, Iterator, Mapping, MutableMapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from mmengine.config import Config
from mmengine.dataset import Compose, pseudo_collate
from mmengine.model import BaseModel

from ...config.loading import pipeline_for_predicting, value_range_of
from ...engine.building import in_scope
from ...errors import reraise_as_user_error
from ...patches.applying import patches_for_run
from ...tasks import task_for
from ...tasks.result import Result
from .base import Backend

# A prediction changes the model's threshold, MMEngine's default scope and our patches of upstream. The last two belong
# to the whole process, so all models take turns. PyTorch spreads each prediction over the cores by itself.
_PREDICTION_LOCK = threading.RLock()


def pipeline_input(image: np.ndarray) -> dict[str, Any]:
    """Return what the loading steps of a test pipeline would give for a BGR image without labels."""
    size = image.shape[:2]
    return dict(img=image, img_shape=size, ori_shape=size, img_path=None, img_id=0, instances=[])


class PyTorchBackend(Backend):
    """A model that is already built and has its weights.

    Args:
        cfg: The model's config.
        model: The model, in evaluation mode.
        meta: What is known about the training data. It must have ``classes``.

    Attributes:
        transforms: The configs of the test pipeline's steps, without those that load files.
        amp: Whether to compute in 16 bits.
    """

    def __init__(self, cfg: Config, model: BaseModel, meta: Mapping[str, Any]) -> None:
        meta = dict(meta, tile_size=cfg.get('tile_size'), value_range=value_range_of(cfg))
        super().__init__(task_for(cfg), meta, getattr(model, 'test_cfg', None))
        self.cfg = cfg
        self.model = model
        self.amp = False
        self.transforms = [step for step in pipeline_for_predicting(cfg) if not step['type'].startswith('Load')]
        self._pipelines: dict[tuple[tuple[str, ...], float], Compose] = {}

    @property
    def device(self) -> torch.device:
        """The device of the model's weights."""
        return next(self.model.parameters()).device

    @contextmanager
    def scope(self) -> Iterator[None]:
        """Return a context in which the model can run: with its task's registries, and our patches of upstream."""
        with _PREDICTION_LOCK, in_scope(self.cfg), patches_for_run(self.cfg.default_scope, by_name=False):
            yield

    def _test_cfgs_with_threshold(self) -> list[MutableMapping[str, Any]]:
        test_cfgs = []
        for module in self.model.modules():
            test_cfg = getattr(module, 'test_cfg', None)
            if isinstance(test_cfg, MutableMapping) and 'score_thr' in test_cfg:
                test_cfgs.append(test_cfg)
        return test_cfgs

    @contextmanager
    def using_threshold(self, threshold: float) -> Iterator[None]:
        """Return a context in which a detector drops the boxes below this score before its NMS.

        A weaker box cannot suppress a stronger one, so this changes no box above the threshold, and saves time.
        Use it inside :meth:`scope`, which keeps other threads out.
        """
        test_cfgs = self._test_cfgs_with_threshold()
        original_values = [test_cfg['score_thr'] for test_cfg in test_cfgs]
        for test_cfg in test_cfgs:
            test_cfg['score_thr'] = threshold * (1 - 1e-6)  # MMDetection drops a score that equals its threshold
        try:
            yield
        finally:
            for test_cfg, value in zip(test_cfgs, original_values, strict=True):
                test_cfg['score_thr'] = value

    def _build_pipeline(self, without: Collection[str], zoom: float) -> Compose:
        transforms = [dict(transform) for transform in self.transforms if transform['type'] not in without]
        for transform in transforms:
            if zoom != 1 and isinstance(transform.get('scale'), (list, tuple)):
                transform['scale'] = tuple(round(side * zoom) for side in transform['scale'])
        with _PREDICTION_LOCK, in_scope(self.cfg), reraise_as_user_error(f'{self.cfg.filename}: test pipeline'):
            return Compose(transforms)

    def _preprocess(self, image: np.ndarray, without: Collection[str] = (), zoom: float = 1.0) -> dict[str, Any]:
        key = (tuple(without), zoom)
        if key not in self._pipelines:
            self._pipelines[key] = self._build_pipeline(without, zoom)
        return self._pipelines[key](pipeline_input(image))

    def prepare(self, image: np.ndarray, without: Collection[str] = ()) -> dict[str, Any]:
        """Run the test pipeline on one BGR image, and return a batch. The steps named in ``without`` are skipped."""
        return pseudo_collate([self._preprocess(image, without)])

    @torch.no_grad()
    def predict(self, images: Sequence[np.ndarray], threshold: float, zoom: float = 1.0) -> list[Result]:
        items = [self._preprocess(image, zoom=zoom) for image in images]
        samples = []
        with self.scope(), self.using_threshold(threshold), torch.autocast(self.device.type, enabled=self.amp):
            # Only inputs of one size share a batch, because padding would change the results.
            for _, same_size_items in itertools.groupby(items, key=lambda item: item['inputs'].shape):
                batch = pseudo_collate(list(same_size_items))
                samples += self.kind.predict_samples(self.model, batch)

        results = []
        for sample, image in zip(samples, images, strict=True):
            results.append(self.kind.result_from_sample(sample, image, self.meta, threshold))
        return results
