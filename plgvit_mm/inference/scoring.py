"""Lets the Runner test an exported model, with the same loop, metrics and report as a checkpoint."""

from pathlib import Path
from typing import Any

from mmengine.config import Config
from mmengine.model import BaseModel
from mmengine.registry import MODELS
from mmengine.structures import BaseDataElement

from ..tasks import task_for
from .backends import open_exported
from .backends.base import Backend
from .model import Model
from .predicting import predict_with_every_class


def predict_from_files(
    backend: Backend, samples: list[BaseDataElement], tile: int = 0, tta: bool = False
) -> list[BaseDataElement]:
    """Add a prediction to each sample of a data loader, and return the samples.

    The samples bring the labels. Their images are read again, because the loader has resized them.
    """
    model = Model(backend)
    threshold = backend.scoring_threshold()
    for sample in samples:
        [result] = predict_with_every_class(backend, [model.read(sample.img_path)], threshold, tile, tta)
        backend.kind.set_prediction(sample, result)
    return samples


@MODELS.register_module()
class ExportedModel(BaseModel):
    """Stands in for a config's model, and predicts with an exported file.

    Args:
        file: The exported model.
        device: The device for its runtime.
        data_preprocessor: Not used. The Runner passes it if the config has one.
    """

    def __init__(self, file: str, device: str | None = None, data_preprocessor: object = None) -> None:
        super().__init__()
        self.backend = open_exported(file, device)
        self.score_thr = self.backend.meta.get('score_thr')
        self.trained_on = self.backend.meta.get('trained_on', ())
        self.validated_on = self.backend.meta.get('validated_on', ())

    def forward(self, inputs: object, data_samples: object = None, mode: str = 'predict') -> None:
        raise NotImplementedError('An exported model can only be tested.')

    def test_step(self, data: dict[str, Any]) -> list[BaseDataElement]:
        return predict_from_files(self.backend, data['data_samples'])


def use_exported_model(cfg: Config, file: Path, device: str | None = None) -> None:
    """Change a config that is ready for testing, so that it tests the exported file in place of its model."""
    cfg.task = task_for(cfg).name  # a config without this key has its task from the model, which is replaced here
    cfg.model = dict(type='ExportedModel', file=str(file), device=device)
    cfg.load_from = None
