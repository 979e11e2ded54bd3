"""Builds a config's model and loads a checkpoint into it, for predicting."""

from collections.abc import Sequence
from typing import Any

from mmengine.config import Config
from torch import nn

from ..checkpoints import fitting
from ..config.loading import datasets_of
from ..engine.building import build_model
from ..engine.device import choose_device
from ..errors import UserError
from ..tasks.detection.settings import raise_limits_for_predicting
from .backends import is_exported
from .backends.pytorch import PyTorchBackend


def _classes_in_config(cfg: Config) -> Sequence[str] | None:
    dataset = next(datasets_of(cfg, 'test'), None) or next(datasets_of(cfg, 'val'), None)
    if not dataset or not dataset.get('metainfo'):
        return None
    return dataset['metainfo'].get('classes')


def _numbered_classes(model: nn.Module) -> list[str]:
    """Return the labels' numbers, to use as names."""
    count = max(getattr(module, 'num_classes', 0) or 0 for module in model.modules())
    return [str(label) for label in range(count)]


def Predictor(
    cfg: Config, checkpoint: str, device: str | None = None, saved: dict[str, Any] | None = None
) -> PyTorchBackend:
    """Return a backend with the config's model and the checkpoint's weights.

    A checkpoint that does not fit the config is refused, where upstream's inferencers would only warn.
    The class names are the checkpoint's, or else the config's, or else numbers. A detector's limits on
    the number of objects are raised, in ``cfg`` too.

    Args:
        cfg: The model's config.
        checkpoint: The checkpoint's file.
        device: ``'cpu'``, ``'cuda'`` or ``'cuda:N'``. By default, a GPU if there is one.
        saved: The checkpoint's content, if the caller has read it already.
    """
    if is_exported(checkpoint):
        raise UserError(f'{checkpoint}: this needs the checkpoint, not an exported model.')
    saved = saved or fitting.read_model_checkpoint(checkpoint)
    if cfg.model.get('test_cfg'):
        raise_limits_for_predicting(cfg.model.test_cfg)
    model = build_model(cfg)
    fitting.check_whole(model, saved['state_dict'], checkpoint)
    model.load_state_dict(saved['state_dict'], strict=False)

    config_classes = _classes_in_config(cfg)
    fitting.check_class_order(saved, config_classes, checkpoint)
    meta = dict(saved['meta'].get('dataset_meta', {}))
    meta['score_thr'] = saved['meta'].get('plgvit', {}).get('score_thr')
    meta['classes'] = list(fitting.saved_classes(saved) or config_classes or _numbered_classes(model))
    return PyTorchBackend(cfg, model.to(choose_device(device)), meta)
