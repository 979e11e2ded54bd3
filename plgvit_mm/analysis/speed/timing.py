"""Measures the time and memory of several jobs. The jobs take turns, so a change in load affects them all alike."""

import itertools
import platform
import re
import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import torch

from ...cpu import description

Job = Callable[[], object]
Clock = Callable[[], float]  # in seconds


@dataclass(frozen=True)
class Measurement:
    """The cost of one job.

    Attributes:
        ms: The time of each round, in milliseconds.
        peak_bytes: The peak memory above what was allocated before the job, so without weights and optimiser state.
    """

    ms: list[float]
    peak_bytes: int

    @property
    def median(self) -> float:
        """The median time, in milliseconds."""
        return statistics.median(self.ms)

    @property
    def spread(self) -> float:
        """The interquartile range of the times, as a fraction of their median."""
        lower, _, upper = statistics.quantiles(self.ms, method='inclusive')
        return (upper - lower) / self.median


def _synchronised_time(device: torch.device, clock: Clock) -> float:
    if device.type == 'cuda':
        torch.cuda.synchronize(device)
    return clock()


def _time_in_ms(job: Job, device: torch.device, clock: Clock) -> float:
    start = _synchronised_time(device, clock)
    job()
    return 1000 * (_synchronised_time(device, clock) - start)


def peak_bytes(job: Job, device: torch.device) -> int:
    """Run a job, and return the most memory that its tensors held at one time."""
    if device.type == 'cuda':
        torch.cuda.reset_peak_memory_stats(device)
        before = torch.cuda.memory_allocated(device)
        job()
        return torch.cuda.max_memory_allocated(device) - before

    with torch.autograd.profiler.profile(profile_memory=True, use_kineto=True) as profile:
        job()
    assert profile.kineto_results is not None
    events = [event for event in profile.kineto_results.events() if event.name() == '[memory]']
    # Older versions of PyTorch give the time in microseconds only.
    events.sort(key=lambda event: event.start_ns() if hasattr(event, 'start_ns') else event.start_us())
    bytes_in_use = itertools.accumulate(event.nbytes() for event in events)  # a release has a negative size
    return max(bytes_in_use, default=0)


def times_of(
    jobs: Mapping[str, Job], device: torch.device, rounds: int, clock: Clock = time.perf_counter
) -> dict[str, list[float]]:
    """Warm up each job, and return its time in each round, in milliseconds."""
    warm_up_runs = 3 if device.type == 'cuda' else 1
    for job in jobs.values():
        for _ in range(warm_up_runs):
            job()
    times: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(rounds):
        for name, job in jobs.items():
            times[name].append(_time_in_ms(job, device, clock))
    return times


def measure(
    jobs: Mapping[str, Job], device: torch.device, rounds: int, clock: Clock = time.perf_counter
) -> dict[str, Measurement]:
    """Return the times and the peak memory of each job."""
    times = times_of(jobs, device, rounds, clock)
    return {name: Measurement(times[name], peak_bytes(job, device)) for name, job in jobs.items()}


def _cpu_name() -> str:
    cpu_info = description()
    name_match = re.search(r'model name\s*: (.*)', cpu_info)
    name = name_match[1] if name_match else platform.machine()
    # In a cloud, the name often hides the CPU's generation.
    generation = re.search(r'cpu family\s*: (\d+)\nmodel\s*: (\d+)', cpu_info)
    if generation:
        name += f' (family {generation[1]}, model {generation[2]})'
    return name


def hardware(device: torch.device) -> str:
    """Describe the GPU, the CPU and the version of PyTorch in one line."""
    text = f'{_cpu_name()}, {torch.get_num_threads()} threads; PyTorch {torch.__version__}'
    if device.type == 'cuda':
        return f'{torch.cuda.get_device_name(device)}; {text}'
    return text
