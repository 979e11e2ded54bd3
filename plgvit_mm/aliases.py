"""Released module paths and names that have since moved. They keep working, through these two tables."""

import importlib
import sys
from collections.abc import Sequence
from functools import partial
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from .compat.deferred import call_after

# A module that is gone, and those that now hold its names.
_GONE = {
    'checks': '',
    'checks.audit': 'data.checks.audit',
    'checks.contents': 'data.checks.contents',
    'checks.findings': 'data.checks.findings',
    'checks.labels': 'data.checks.labels',
    'checks.samples': 'tasks.samples',
    'compat.bfloat16_rois': 'compat.half_geometry',
    'datasets': 'data.formats',
    'datasets.agar': 'data.formats.agar',
    'datasets.bdd100k': 'data.formats.bdd100k',
    'datasets.boxes': 'data.records',
    'datasets.class_folders': 'data.formats.folders',
    'datasets.coco_json': 'data.formats.coco',
    'datasets.images': 'data.images',
    'datasets.index': 'data.index',
    'datasets.masks': 'data.formats.masks',
    'datasets.own': 'data.dataset',
    'datasets.shapes': 'data.shapes',
    'datasets.unlabelled': 'data.unlabelled',
    'datasets.voc': 'data.formats.voc',
    'datasets.yolo': 'data.formats.yolo',
    'engine.api': 'engine.running',
    'engine.predict': 'inference.predictor engine.building engine.device',
    'engine.saving': 'checkpoints.saving',
    'engine.weights': 'checkpoints.fitting',
    'export': '',
    'export.detectors': 'tasks.detector_graph',
    'export.graphs': 'tasks.graphs',
    'export.onnx_file': 'inference.onnx_export inference.onnx_graph',
    'export.verify': 'inference.onnx_check tasks.graphs tasks.detector_graph',
    'inference.job': 'inference.run inference.inputs',
    'models.weights': 'checkpoints.backbone',
    'ops.launch': 'ops.triton_shared',
    'scaffold.coco_layout': 'data.formats.coco',
    'scaffold.discover': 'data.discover',
    'scaffold.names': 'data.names data.mask_survey',
    'scaffold.paired_layout': 'data.formats.voc data.formats.yolo data.formats.masks data.pairing',
    'scaffold.survey': 'data.survey',
    'scaffold.text': 'scaffold.config_file scaffold.formatting',
    'scaffold.tree': 'data.tree',
    'speed': '',
    'speed.agreement': 'analysis.speed.agreement',
    'speed.backbones': 'analysis.speed.backbones',
    'speed.benchmark': 'analysis.speed.benchmark',
    'speed.detectors': 'analysis.speed.detectors',
    'speed.timing': 'analysis.speed.timing',
}
# A module that is still there, and those that some of its names went to.
_SPLIT = {
    'analysis.study': '',
    'checkpoints': 'checkpoints.files',
    'engine.config': 'tasks',
    'errors': '',
    'evaluation': 'evaluation.agar evaluation.bdd100k evaluation.instances',
    'evaluation.coco': 'data.outlines',
    'files': '',
    'inference.onnx_export': 'inference.onnx_graph',
}
_RENAMED = {
    'Job': 'InferenceRun',
    'OwnBoxDataset': 'FolderBoxDataset',
    'OwnDataset': 'FolderDataset',
    'TRIALS': 'BUDGETS',
    'Trial': 'Budget',
    'inert': 'escape_templates',
    'some': 'abridged',
}
_PREFIX = f'{__package__}.'


def _find(old: str, name: str) -> Any:
    homes = (_GONE[old] if old in _GONE else f'{old} {_SPLIT[old]}').split()
    for home in () if name.startswith('__') and name != '__all__' else homes:
        if name == '__all__' and old in _SPLIT:
            break
        names = vars(importlib.import_module(_PREFIX + home))
        if name == '__all__':
            return names.get(name) or [key for key in names if not key.startswith('_')]
        for key in filter(names.__contains__, (name, _RENAMED.get(name, name))):
            return names[key]
    raise AttributeError(f'module {_PREFIX + old!r} has no attribute {name!r}')


class _Export(ModuleType):
    """Importing the released package ``plgvit_mm.export`` puts it where the function of that name is."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return importlib.import_module(f'{_PREFIX}api.exporting').export(*args, **kwargs)


class _Aliases(MetaPathFinder, Loader):
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        old = name.removeprefix(_PREFIX)
        return ModuleSpec(name, self, is_package='.' not in old) if old != name and old in _GONE else None

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return (_Export if spec.name == f'{_PREFIX}export' else ModuleType)(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        _forward(module.__name__)


def _forward(name: str) -> None:
    vars(sys.modules[name])['__getattr__'] = partial(_find, name.removeprefix(_PREFIX))


def install() -> None:
    sys.meta_path.insert(0, _Aliases())  # before the folders that an older checkout leaves behind
    for old in _SPLIT:
        call_after(_PREFIX + old, partial(_forward, _PREFIX + old))
