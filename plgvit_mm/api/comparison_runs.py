"""Trains, tests and times the backbones for :func:`plgvit_mm.compare`. This module imports PyTorch."""

import copy
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch
from mmengine.config import Config

from ..analysis.comparison import identity, output
from ..analysis.comparison.results import BackboneResult, Comparison
from ..analysis.comparison.schedule import set_steps
from ..analysis.speed.timing import hardware, times_of
from ..checkpoints.saving import BEST, latest_checkpoint
from ..config.loading import set_amp
from ..engine.building import build_model
from ..engine.device import choose_device
from ..engine.layout import check_layout
from ..errors import UserError, abridged
from ..evaluation.metric_names import METRICS, main_metric
from ..evaluation.page import FIGURES
from ..evaluation.results_file import ScoreRecord, read_results
from ..evaluation.training_log import read_logged_values
from ..files import escape_templates, read_json, write_text
from ..inference.model import Model
from ..models import TimmFeatureExtractor
from ..outputs import mark
from ..scaffold.backbones import with_backbone
from .loading import load
from .testing import test
from .training import train

_CONFIG_NAME = 'config.py'
_LATENCY_IMAGES = 4
_LATENCY_ROUNDS = 5


@dataclass(frozen=True)
class _Candidate:
    """A backbone that has passed the checks, with its config and the folder for its runs."""

    name: str
    cfg: Config
    folder: Path
    parameters: int

    def run_folder(self, seed: int) -> Path:
        return self.folder / f'seed_{seed}'

    def checkpoint(self, seed: int) -> Path:
        """Return the checkpoint that validation chose, or the last one if it chose none."""
        folder = self.run_folder(seed)
        if (folder / BEST).is_file():
            return folder / BEST
        last = latest_checkpoint(str(folder))
        if last is None or not Path(last).is_file():
            raise UserError(f'{folder}: the checkpoint is missing. Remove this folder to train the run again.')
        return Path(last)


def _check_config(cfg: Config) -> None:
    for key in ('train_dataloader', 'train_cfg', 'optim_wrapper', 'val_dataloader', 'test_dataloader'):
        if not cfg.get(key):
            raise UserError(f'{cfg.filename}: the config has no {key}. `plgvit init` writes one that compare can use.')
    check_layout(cfg, ('train', 'val', 'test'))


def _make_runs_comparable(cfg: Config) -> None:
    """Remove what would give the runs different lengths, and make sure that their step times are logged."""
    cfg.pop('time_budget', None)
    cfg.pop('work_dir', None)
    cfg.resume = False
    hooks = cfg.get('custom_hooks') or []
    cfg.custom_hooks = [hook for hook in hooks if hook['type'] not in ('PatienceHook', 'EarlyStoppingHook')]

    backends = cfg.get('visualizer', {}).get('vis_backends') or []
    if not any(backend['type'] == 'LocalVisBackend' for backend in backends):
        cfg.merge_from_dict({'visualizer.vis_backends': [*backends, dict(type='LocalVisBackend')]})
        cfg.visualizer.setdefault('type', 'Visualizer')


def _prepare(
    name: str, base_cfg: Config, splits: dict[str, identity.Split], work_dir: Path, device: torch.device
) -> _Candidate:
    """Switch a copy of the config to a backbone, and check that its model can be built and its weights fetched."""
    cfg = copy.deepcopy(base_cfg)
    with_backbone(cfg, name)
    folder = work_dir / identity.folder_name(name, cfg, splits, device.type)
    model = build_model(cfg)
    if isinstance(model.backbone, TimmFeatureExtractor) and not folder.exists():
        model.backbone.init_weights()  # so that a download fails now, rather than after hours of other runs
    parameters = sum(parameter.numel() for parameter in model.parameters())
    return _Candidate(name, cfg, folder, parameters)


def _train_and_score(candidate: _Candidate, seed: int, device: str) -> ScoreRecord:
    """Train one seed and test it. Whatever an earlier call has done is not repeated."""
    title = f'{candidate.name}, seed {seed}'
    folder = candidate.run_folder(seed)
    config = candidate.folder / _CONFIG_NAME
    is_finished = bool(read_results(folder / 'test'))
    if is_finished:
        print(f'{title}: already finished, in {folder}.', flush=True)
    else:
        print(f'{title}: training in {folder}.', flush=True)
        write_text(config, escape_templates(candidate.cfg.pretty_text))
        options = {'randomness.seed': seed}
        resume = latest_checkpoint(str(folder)) is not None
        train(config, work_dir=folder, options=options, resume=resume, device=device)
    if not is_finished or not _read_resamples(folder):
        test(candidate.checkpoint(seed), config, work_dir=folder / 'test', force=True, device=device)
    return read_results(folder / 'test')[-1]


def _read_resamples(run_folder: Path) -> dict[str, list[float]]:
    """Return the resampled figures in the report of a run's test, if there are any."""
    path = run_folder / 'test' / FIGURES
    return read_json(path).get('resamples', {}) if path.is_file() else {}


def _resampled_score(candidate: _Candidate, scores: list[float], key: str) -> list[float]:
    """Return the mean score of the seeds as a resampled figure, or an empty list if the reports lack this score."""
    name = METRICS[key].title.removeprefix('box ').replace('Top 1 Accuracy', 'accuracy')
    by_seed = []
    for seed, score in enumerate(scores):
        resamples = _read_resamples(candidate.run_folder(seed)).get(name)
        if not resamples:
            return []
        figure = 100 * np.array(resamples, float)
        by_seed.append(figure - figure[0] + score)  # The evaluator may round, or count fewer detections.
    return np.mean(by_seed, axis=0).tolist()


def _metric_key(cfg: Config, scores: dict[str, float]) -> str:
    """Return the key of the score that chooses the best checkpoint, or else of the evaluator's main score."""
    save_best = cfg.get('default_hooks', {}).get('checkpoint', {}).get('save_best')
    if isinstance(save_best, str) and save_best in METRICS and save_best in scores:
        return save_best
    key = main_metric(scores)
    if key is None:
        raise UserError(f'{cfg.filename}: the test gave no AP, mIoU or accuracy. Its scores are: {abridged(scores, 9)}')
    return key


def _score_in_percent(record: ScoreRecord, key: str, folder: Path) -> float:
    value = record.metrics.get(key, -1)
    if not value >= 0:  # an evaluator gives -1 or NaN if there are no labels
        raise UserError(f'{folder}: the test gave no {key}. Check that the test split has labels.')
    return value * METRICS[key].to_percent


def _training_seconds(folder: Path, steps: int) -> float:
    """Return the median time of a logged step, times the steps.

    Unlike the time from start to end, this leaves out validation and start-up, and it survives an interruption.
    """
    step_times = read_logged_values(folder, 'time')
    if not step_times:
        raise UserError(f'{folder}: the training log is missing. Remove this folder to train the run again.')
    return statistics.median(step_times.values()) * steps


def _measure_latencies(candidates: list[_Candidate], paths: list[str], device: torch.device) -> dict[str, float]:
    """Return each backbone's milliseconds per image. The models take turns, so other load affects them all alike."""

    def predict_one_by_one(model: Model, images: list[np.ndarray]) -> None:
        for image in images:
            model.predict(image)

    jobs = {}
    for candidate in candidates:
        model = load(candidate.checkpoint(0), device=str(device))
        images = [model.read(path) for path in paths]
        jobs[candidate.name] = partial(predict_one_by_one, model, images)
    times = times_of(jobs, device, _LATENCY_ROUNDS)
    return {name: statistics.median(rounds) / len(paths) for name, rounds in times.items()}


def _summarise(
    candidate: _Candidate, records: list[ScoreRecord], key: str, steps: int, latency: float
) -> BackboneResult:
    scores = []
    seconds = []
    for seed, record in enumerate(records):
        scores.append(_score_in_percent(record, key, candidate.run_folder(seed)))
        seconds.append(_training_seconds(candidate.run_folder(seed), steps))
    return BackboneResult(
        name=candidate.name,
        start_weights=identity.starting_weights(candidate.cfg),
        scores=scores,
        metrics=[record.metrics for record in records],
        checkpoints=[candidate.checkpoint(seed) for seed in range(len(records))],
        training_seconds=statistics.mean(seconds),
        latency_ms=latency,
        parameters=candidate.parameters,
        resamples=_resampled_score(candidate, scores, key),
    )


def run_comparison(
    cfg: Config, backbones: Sequence[str], steps: int | None, seeds: int, folder: Path, device: str | None, amp: bool
) -> Comparison:
    """Train and score each backbone in ``folder``, and print and save the results. The config is changed in place."""
    torch_device = choose_device(device)
    _check_config(cfg)
    splits = {name: identity.read_split(cfg, name) for name in ('train', 'val', 'test')}

    _make_runs_comparable(cfg)
    if amp:
        set_amp(cfg)
    if steps is not None:
        set_steps(cfg, steps, len(splits['train'].images))

    # Every backbone is checked before any is trained, so that a wrong name costs no time.
    candidates = [_prepare(name, cfg, splits, folder, torch_device) for name in backbones]
    for candidate in candidates:
        for other in identity.folders_of_other_settings(candidate.folder):
            print(f'{other} is not used: its config, steps, data, starting weights or device were different.')

    if not folder.exists():
        mark(folder)

    # Seed by seed, so that an interrupted comparison has a result for as many backbones as possible.
    records: dict[str, list[ScoreRecord]] = {name: [] for name in backbones}
    for seed in range(seeds):
        for candidate in candidates:
            records[candidate.name].append(_train_and_score(candidate, seed, str(torch_device)))

    first = records[backbones[0]][0]
    assert first.run is not None  # our own training wrote the checkpoint
    key = _metric_key(cfg, first.metrics)
    latencies = _measure_latencies(candidates, splits['test'].images[:_LATENCY_IMAGES], torch_device)
    results = []
    for candidate in candidates:
        results.append(_summarise(candidate, records[candidate.name], key, first.run.steps, latencies[candidate.name]))
    tested_on_val = set(splits['test'].images) == set(splits['val'].images)
    comparison = Comparison(
        results=results,
        metric=METRICS[key].title,
        steps=first.run.steps,
        split='val' if tested_on_val else 'test',
        images=first.images,
        chosen_on_scored_images=tested_on_val and results[0].checkpoints[0].name == BEST,
        hardware=hardware(torch_device),
        work_dir=folder,
    )

    output.write_csv(comparison, folder / output.CSV_NAME)
    output.plot_comparison(comparison, folder / output.PLOT_NAME)
    print(f'\n{output.format_comparison(comparison)}')
    print(f'Saved {output.CSV_NAME} and {output.PLOT_NAME} in {folder}')
    return comparison
