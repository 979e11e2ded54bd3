"""Defines the benchmark's workloads, runs them and formats their tables."""

import time
from dataclasses import dataclass, replace
from typing import TypedDict

import torch

from ...errors import needs_extra
from ...models import PLGViT
from ...tables import format_table
from . import backbones, detectors, nano
from .timing import Clock, Job, measure

Shape = tuple[int, int, int]  # batch size, height and width


@dataclass(frozen=True)
class Workload:
    """The title of one table, and its default input on each kind of device."""

    title: str
    gpu_shape: Shape
    cpu_shape: Shape


WORKLOADS = {
    'onnx-backbone': Workload('Backbone in ONNX Runtime on the CPU', (1, 320, 320), (1, 320, 320)),
    'onnx-detector': Workload('GFL detector in ONNX Runtime on the CPU', (1, 320, 320), (1, 320, 320)),
    'onnx-int8': Workload("Nano's GFL detector in ONNX Runtime on the CPU", (1, 320, 320), (1, 320, 320)),
    'nano-train': Workload("GFL's whole training step, with Muon", (4, 320, 320), (4, 320, 320)),
    'infer': Workload('Backbone, inference on one image', (1, 800, 1344), (1, 800, 1344)),
    'infer-batch': Workload('Backbone, inference on a batch', (128, 224, 224), (16, 224, 224)),
    'train': Workload('Backbone, forward and backward', (4, 800, 1344), (1, 512, 672)),
    'detector': Workload("Mask R-CNN's whole training step", (4, 800, 1344), (1, 512, 672)),
    'scaling': Workload('Backbone, inference on ten times the pixels', (1, 800, 1344), (1, 448, 672)),
}


@dataclass(frozen=True)
class Settings:
    """How to run the workloads.

    Attributes:
        device: The device to time.
        rounds: The number of timings of each row.
        shape: The input, in place of each workload's default.
        compiled: Whether to add rows whose blocks go through ``torch.compile``.
        graphs: Whether to add rows that replay CUDA graphs.
        clock: The clock to read.
    """

    device: torch.device
    rounds: int
    shape: Shape | None = None
    compiled: bool = False
    graphs: bool = False
    clock: Clock = time.perf_counter


class Row(TypedDict):
    """One row of a table, as ``--json`` saves it. The ratios are to the table's first row."""

    name: str
    median_ms: float
    spread: float
    speed_ratio: float
    peak_bytes: int | None
    memory_ratio: float | None
    ms: list[float]


class Result(TypedDict):
    """One table, as ``--json`` saves it."""

    work: str
    title: str
    shape: Shape
    precision: str
    rows: list[Row]


def _scaling_jobs(images: torch.Tensor) -> dict[str, Job]:
    """Return jobs that run the fastest path on the images, and on images with ten times their pixels."""
    name, impl = list(backbones.our_paths(images.device).items())[-1]
    model = PLGViT(impl=impl)
    large_images = images.repeat(1, 1, 2, 5)
    height, width = large_images.shape[2:]
    return {
        name: backbones.job(model, images, training=False),
        f'{name}, {height}×{width}': backbones.job(model, large_images, training=False),
    }


def _onnx_jobs(work: str, shape: Shape) -> dict[str, Job]:
    with needs_extra('export'):
        from . import nano_onnx
    if work == 'onnx-backbone':
        return nano_onnx.backbone_jobs(shape)
    if work == 'onnx-detector':
        return nano_onnx.detector_jobs(shape)
    return nano_onnx.int8_jobs(shape)


def _jobs(work: str, shape: Shape, settings: Settings) -> dict[str, Job]:
    if work.startswith('onnx'):
        return _onnx_jobs(work, shape)
    if work == 'nano-train':
        return nano.training_jobs(shape, settings.device)
    if work == 'detector':
        return detectors.jobs(shape, settings.device)
    batch_size, height, width = shape
    images = torch.randn(batch_size, 3, height, width, device=settings.device)
    images = images.contiguous(memory_format=torch.channels_last)
    if work == 'scaling':
        return _scaling_jobs(images)
    return backbones.jobs(images, training=work == 'train', compiled=settings.compiled, graphs=settings.graphs)


def _precision(work: str, device: torch.device) -> str:
    if work == 'onnx-int8':
        return 'float32 and int8'
    if device.type != 'cuda':
        return 'float32'
    return 'float16' if work in ('detector', 'nano-train') else 'bfloat16'


def run(work: str, settings: Settings) -> Result:
    """Measure the workload that ``work`` names in :data:`WORKLOADS`."""
    workload = WORKLOADS[work]
    if work.startswith('onnx'):
        settings = replace(settings, device=torch.device('cpu'))
    default_shape = workload.gpu_shape if settings.device.type == 'cuda' else workload.cpu_shape
    shape = settings.shape or default_shape
    torch.manual_seed(0)
    measurements = measure(_jobs(work, shape, settings), settings.device, settings.rounds, settings.clock)

    first = next(iter(measurements.values()))
    rows = []
    for name, measurement in measurements.items():
        row = Row(
            name=name,
            median_ms=measurement.median,
            spread=measurement.spread,
            speed_ratio=first.median / measurement.median,
            peak_bytes=None,
            memory_ratio=None,
            ms=measurement.ms,
        )
        # PyTorch cannot see ONNX Runtime's memory. A CUDA graph reserves its own before the measurement.
        if not work.startswith('onnx') and 'CUDA graph' not in name:
            row['peak_bytes'] = measurement.peak_bytes
            row['memory_ratio'] = measurement.peak_bytes / first.peak_bytes
        rows.append(row)
    return Result(work=work, title=workload.title, shape=shape, precision=_precision(work, settings.device), rows=rows)


def table(result: Result) -> str:
    """Format a result of :func:`run` for the terminal."""
    rows = []
    for row in result['rows']:
        speed = row['speed_ratio']
        cells = [row['name'], f'{row["median_ms"]:.1f}', f'{row["spread"]:.0%}', f'{speed:.2f}×', f'{1 / speed:.2f}×']
        if row['peak_bytes']:
            cells += [f'{row["peak_bytes"] / 2**20:.0f}', f'{row["memory_ratio"]:.2f}×']
        rows.append(cells)
    shape = '×'.join(map(str, result['shape']))
    headers = ['', 'ms', 'spread', 'speed', 'time']
    if result['rows'][0]['peak_bytes']:
        headers += ['peak MiB', 'memory']
    text = format_table(headers, rows)
    return f'{result["title"]}: {shape}, {result["precision"]}\n{text}'
