"""Scoring an ONNX file through the Runner, as a checkpoint is scored."""

from pathlib import Path
from typing import Any

from mmengine.model import BaseModel
from mmengine.registry import MODELS

from ..errors import needs_extra
from .model import Model


@MODELS.register_module()
class ExportedModel(BaseModel):
    """``options`` go to :meth:`Model.predict`."""

    def __init__(
        self, file: str, options: dict[str, Any], device: str | None = None, data_preprocessor: Any = None
    ) -> None:
        with needs_extra('export'):
            from .onnx_predictor import OnnxPredictor

        super().__init__()
        self.exported, self.options = Model(OnnxPredictor(Path(file), device)), options
        self.score_thr = self.exported.meta.get('score_thr')

    def forward(self, inputs: Any, data_samples: Any = None, mode: str = 'predict') -> Any:
        raise NotImplementedError('An exported model only predicts.')

    def test_step(self, data: Any) -> list[Any]:
        for sample in data['data_samples']:
            self.exported.backend.kind.fill(sample, self.exported.predict(sample.img_path, threshold=0, **self.options))
        return data['data_samples']


def for_exported(cfg: Any, file: Path, tile: int | None = None, tta: bool = False, device: str | None = None) -> None:
    """Make a config that is ready for testing score the file in place of its model."""
    cfg.model = dict(type='ExportedModel', file=str(file), device=device, options=dict(tile=tile, tta=tta))
    cfg.load_from = cfg.tile_size = None
