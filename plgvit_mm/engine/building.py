"""Builds from a config outside a Runner, and leaves MMEngine's global scope as it was."""

import copy
from contextlib import AbstractContextManager

from mmengine.config import Config
from mmengine.model import BaseModel, revert_sync_batchnorm
from mmengine.registry import MODELS, DefaultScope

from ..errors import reraise_as_user_error
from ..tasks import task_for


def in_scope(cfg: Config) -> AbstractContextManager[None]:
    """Return a context in which registries look up names in the config's library, such as MMDetection."""
    return DefaultScope.overwrite_default_scope(task_for(cfg).scope)


def build_model(cfg: Config) -> BaseModel:
    """Build the config's model with random weights, in evaluation mode on the CPU."""
    with in_scope(cfg), reraise_as_user_error(f'{cfg.filename}: model'):
        model_cfg = copy.deepcopy(cfg.model)
        if cfg.get('data_preprocessor'):
            model_cfg.setdefault('data_preprocessor', cfg.data_preprocessor)
        model = MODELS.build(model_cfg)
        return revert_sync_batchnorm(model).eval()
