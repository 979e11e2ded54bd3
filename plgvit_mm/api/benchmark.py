"""Times backbones, or the user's own models, on this hardware."""

import json
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from ..errors import UserError
from ..files import write_text
from .common_options import Device
from .options import File, Option, validated
from .values import BOOLEAN, FILE, FOLDER, IMAGE_SHAPE, POSITIVE_INTEGER, Choice, Integer, ListOf

if TYPE_CHECKING:
    from ..analysis.speed.benchmark import Settings

_ONNX_WORKLOADS = ('onnx-backbone', 'onnx-detector', 'onnx-int8')
_PYTORCH_WORKLOADS = ('nano-train', 'infer', 'infer-batch', 'train', 'detector', 'scaling')
WORKLOADS = _ONNX_WORKLOADS + _PYTORCH_WORKLOADS
_ROUNDS = Integer('at least 2, to give a spread', minimum=2)
_Measurement = tuple[Mapping[str, object], str]  # a result, and its table as text


@validated
def benchmark(
    *,
    work: Annotated[
        Sequence[str] | None,
        Option(ListOf(Choice(WORKLOADS), 'a list of workloads'), 'the workloads to time (default: all)'),
    ] = None,
    device: Device = None,
    shape: Annotated[
        Sequence[int] | None, Option(IMAGE_SHAPE, "the input's height and width (default: the workload's)")
    ] = None,
    batch_size: Annotated[int | None, Option(POSITIVE_INTEGER, 'the batch size for --shape (default: 1)')] = None,
    rounds: Annotated[int | None, Option(_ROUNDS, 'how often to time each row (default: 20, or 5 on a CPU)')] = None,
    compile: Annotated[bool | None, Option(BOOLEAN, 'add rows that use torch.compile (default: only on a GPU)')] = None,
    cuda_graphs: Annotated[bool, Option(BOOLEAN, 'add rows with cuda_graphs=True')] = False,
    cpu_time: Annotated[
        bool, Option(BOOLEAN, 'measure the CPU time of all threads instead of elapsed time, as on a busy machine')
    ] = False,
    models: Annotated[
        Sequence[File] | None, Option(ListOf(FILE, 'a list of files'), 'time these checkpoints or ONNX files instead')
    ] = None,
    images: Annotated[File | None, Option(FOLDER, 'the folder of images for --models')] = None,
    json_file: Annotated[File | None, Option(FILE, 'also save the results in this file', flag='--json')] = None,
) -> None:
    """Print a table of timings for each workload. The JSON file is saved after each, so an interruption loses none."""
    if batch_size and not shape:
        raise UserError('--batch-size needs --shape.')
    if bool(models) != bool(images):
        raise UserError('--models and --images go together.')

    os.environ.setdefault('KINETO_LOG_LEVEL', '6')  # otherwise the profiler that measures CPU memory logs each use
    import torch

    from ..analysis.speed.benchmark import Settings
    from ..analysis.speed.timing import hardware
    from ..engine.device import choose_device

    torch_device = choose_device(device)
    on_gpu = torch_device.type == 'cuda'
    if cuda_graphs and not on_gpu:
        raise UserError('--cuda-graphs needs a GPU.')
    if cpu_time and on_gpu:
        raise UserError('--cpu-time cannot measure a GPU. Add --device cpu.')
    if on_gpu:
        torch.cuda.set_device(torch_device)
    if rounds is None:
        rounds = 20 if on_gpu else 5
    if compile is None:
        compile = on_gpu
    clock = time.process_time if cpu_time else time.perf_counter
    clock_name = 'CPU time' if cpu_time else 'elapsed time'
    print(hardware(torch_device))
    print(f"Medians of the {clock_name} of {rounds} rounds. Ratios are to a table's first row.", flush=True)
    input_shape = (batch_size or 1, shape[0], shape[1]) if shape else None
    settings = Settings(torch_device, rounds, input_shape, compile, cuda_graphs, clock)

    if models and images:
        measurements = _time_models(models, Path(images), settings)
    else:
        measurements = _time_workloads(work or _default_workloads(), settings)

    results = []
    for result, table in measurements:
        results.append(result)
        print(f'\n{table}', flush=True)
        if json_file:
            saved = dict(hardware=hardware(torch_device), clock=clock_name, results=results)
            write_text(Path(json_file), json.dumps(saved, indent=1))


def _default_workloads() -> Sequence[str]:
    if find_spec('onnx') and find_spec('onnxruntime'):
        return WORKLOADS
    print("The ONNX workloads are left out. They need: pip install 'plgvit-mm[export]'")
    return _PYTORCH_WORKLOADS


def _time_models(files: Sequence[File], images: Path, settings: 'Settings') -> Iterator[_Measurement]:
    from ..analysis.speed import deployed
    from .loading import load

    paths = deployed.find_images(images)
    models = {os.fspath(file): load(file, device=str(settings.device)) for file in files}
    result = deployed.run(models, paths, settings.device, settings.rounds, settings.clock)
    yield result, deployed.table(result)


def _time_workloads(names: Sequence[str], settings: 'Settings') -> Iterator[_Measurement]:
    from ..analysis.speed.benchmark import run, table

    for name in names:
        result = run(name, settings)
        yield result, table(result)
