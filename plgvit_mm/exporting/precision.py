"""Exports a model in int8 or float16, and measures what that costs in accuracy and gains in size and speed."""

import copy
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
from mmengine.config import Config
from mmengine.registry import DATASETS

from ..config.loading import datasets_of
from ..data.images import square
from ..engine import running, testing
from ..engine.layout import check_layout
from ..errors import UserError, reraise_as_user_error
from ..files import atomic_write
from ..inference.backends.onnx_runtime import OnnxBackend
from ..inference.backends.pytorch import PyTorchBackend
from ..inference.model import Model
from ..inference.scoring import use_exported_model
from ..tables import format_table
from ..tasks import task_for
from .onnx_file import OnnxOptions, export_onnx
from .quantisation import to_float16, to_int8

_CALIBRATION_IMAGES = 32
_TIMED_IMAGES = 12


def _training_image_paths(backend: PyTorchBackend) -> list[str]:
    cfg = backend.cfg
    with backend.scope(), reraise_as_user_error(f'{cfg.filename}: train_dataloader'):
        datasets = [DATASETS.build(dict(settings, pipeline=[])) for settings in datasets_of(cfg, 'train')]
    paths = []
    for dataset in datasets:
        paths += [dataset.get_data_info(index)['img_path'] for index in range(len(dataset))]
    if not paths:
        raise UserError(f'{cfg.filename}: --precision needs the training images, and the config names none.')
    return paths


def _central_tile(image: np.ndarray, side: int) -> np.ndarray:
    height, width = image.shape[:2]
    return square(image, max(0, width - side) // 2, max(0, height - side) // 2, side)


def _calibration_inputs(paths: list[str], exported: OnnxBackend) -> list[np.ndarray]:
    """Return the model's input for some of these images, taken evenly from the whole list."""
    model = Model(exported)
    stride = len(paths) // _CALIBRATION_IMAGES + 1
    model_inputs = []
    for path in paths[::stride]:
        image = model.read(path)
        if model.tile:
            image = _central_tile(image, model.tile)
        model_inputs.append(exported.prepare(image))
    return model_inputs


def _median_milliseconds(files: dict[str, Path], model_inputs: list[np.ndarray]) -> dict[str, float]:
    """Time each file. They take turns, so that a change in the machine's load affects them alike."""
    backends = {precision: OnnxBackend(file) for precision, file in files.items()}
    seconds: dict[str, list[float]] = {precision: [] for precision in files}
    for model_input in model_inputs[:_TIMED_IMAGES]:
        for precision, backend in backends.items():
            start = time.perf_counter()
            backend.run(model_input)
            seconds[precision].append(time.perf_counter() - start)
    return {precision: 1000 * statistics.median(times) for precision, times in seconds.items()}


def _validate(model_cfg: Config, file: Path) -> dict[str, float]:
    """Return the metrics of an exported file on the validation split."""
    cfg = copy.deepcopy(model_cfg)
    testing.complete(cfg)
    cfg.test_dataloader = cfg.val_dataloader
    cfg.test_evaluator = cfg.val_evaluator
    cfg.work_dir = str(file.parent)
    testing.for_testing(cfg, str(file))
    use_exported_model(cfg, file)
    cfg.verbose = None
    return running.test(cfg)


def _main_metric(cfg: Config, metrics: dict[str, float]) -> str:
    """Return the name of the metric that chooses the best checkpoint: the config's, the task's, or else the first."""
    configured = cfg.get('default_hooks', {}).get('checkpoint', {}).get('save_best')
    for name in (configured, task_for(cfg).best):
        if isinstance(name, str) and name in metrics:
            return name
    return next(iter(metrics))


def _comparison_table(cfg: Config, files: dict[str, Path], model_inputs: list[np.ndarray]) -> str:
    milliseconds = _median_milliseconds(files, model_inputs)
    metrics = {precision: _validate(cfg, file) for precision, file in files.items()}
    metric_name = _main_metric(cfg, metrics['fp32'])
    rows = []
    for precision, file in files.items():
        score = metrics[precision][metric_name]
        megabytes = file.stat().st_size / 1e6
        rows.append([precision, f'{score:.3f}', f'{megabytes:.1f}', f'{milliseconds[precision]:.1f}'])
    return format_table(['Precision', f'{metric_name} on val', 'MB', 'ms per image'], rows)


def export_reduced(backend: PyTorchBackend, out: Path, precision: str, options: OnnxOptions) -> list[str]:
    """Write the model to ``out`` in the precision ``'int8'`` or ``'fp16'``.

    Returns:
        The lines of :func:`export_onnx`, followed by a table that compares the file with the one in float32.
    """
    cfg = backend.cfg
    if not cfg.get('val_dataloader'):
        raise UserError(
            f'{cfg.filename}: --precision needs a validation split, to show what it costs. '
            'After a run with --no-validate, give its config before the checkpoint.'
        )
    check_layout(cfg, ('train', 'val'))
    # MMEngine keeps its log file open, and Windows cannot delete an open file.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        full_file = Path(folder, 'fp32.onnx')
        reduced_file = Path(folder, f'{precision}.onnx')
        lines = export_onnx(backend, full_file, options)
        model_inputs = _calibration_inputs(_training_image_paths(backend), OnnxBackend(full_file))
        with reraise_as_user_error(f'{out}: cannot convert to {precision}'):
            if precision == 'int8':
                to_int8(full_file, reduced_file, model_inputs)
            else:
                to_float16(full_file, reduced_file)
        table = _comparison_table(cfg, {'fp32': full_file, precision: reduced_file}, model_inputs)
        with atomic_write(out) as stream:
            stream.write(reduced_file.read_bytes())
    return [*lines, '', *table.splitlines()]
