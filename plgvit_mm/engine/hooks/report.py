"""Collects a split's predictions, to choose a detector's score threshold and to write a test's report."""

import json
from collections.abc import Sequence
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mmengine.config import Config
from mmengine.dataset import BaseDataset
from mmengine.dist import all_gather_object, is_main_process
from mmengine.hooks import Hook
from mmengine.structures import BaseDataElement

from ...checkpoints.download import is_remote
from ...config.loading import evaluators_of, value_range_of
from ...config.wrappers import unwrap_datasets
from ...errors import UserError, counted
from ...evaluation.against import compare_reports
from ...evaluation.coco import coco_results
from ...evaluation.instances import enough_detections
from ...evaluation.page import FIGURES, PAGE, write_figures, write_report
from ...evaluation.report import Report
from ...evaluation.report_text import format_report
from ...files import read_json, write_text
from ...log import log_to_console
from ...outputs import OutputFolder
from ...tasks import task_for
from ..report_context import ReportSettings, add_context
from ..scored_data import data_root_of
from .counting import choose_threshold, counting_rule_of

if TYPE_CHECKING:
    from ..runner import PLGViTRunner

# The predictions and the labels of one image. Each task has its own class for them, which has the image's `path`.
ImageSummary = Any

_DEFAULT_MAX_DETECTIONS = 100  # as in COCO's evaluation


class ReportHook(Hook):
    """Keeps a small summary of each predicted image.

    After a validation, the summaries give a detector's score threshold. After a test, they give the report and, if
    the config has the key ``coco_results``, COCO's results file.
    """

    def __init__(self, cfg: Config) -> None:
        self.task = task_for(cfg)
        self.coco_results_path: str | None = cfg.get('coco_results')
        self.dataset: BaseDataset = None
        self.index_by_path: dict[str, int] = {}
        self.summaries: dict[str, ImageSummary] = {}  # by the path of the image
        self.message = ''

    def before_val_epoch(self, runner: 'PLGViTRunner') -> None:
        if self.task.thresholded:
            self._start_collecting(runner.val_dataloader.dataset)

    def after_val_iter(
        self, runner: 'PLGViTRunner', batch_idx: int, data_batch: object, outputs: Sequence[BaseDataElement]
    ) -> None:
        self._collect(outputs, with_masks=False)

    def after_val_epoch(self, runner: 'PLGViTRunner', metrics: dict[str, float] | None = None) -> None:
        summaries = self._gather()
        if summaries:
            choose_threshold(runner, summaries, metrics)

    def before_test_epoch(self, runner: 'PLGViTRunner') -> None:
        self._start_collecting(runner.test_dataloader.dataset)

    def after_test_iter(
        self, runner: 'PLGViTRunner', batch_idx: int, data_batch: object, outputs: Sequence[BaseDataElement]
    ) -> None:
        self._collect(outputs, with_masks=bool(self.coco_results_path) or _scores_masks(runner.cfg))

    def after_test_epoch(self, runner: 'PLGViTRunner', metrics: dict[str, float] | None = None) -> None:
        summaries = self._gather()
        if self.coco_results_path and not summaries:
            raise UserError(f'{self.coco_results_path}: not written, because it needs a detector and detection data.')
        if not summaries or not is_main_process():
            return
        if self.coco_results_path:
            self._write_coco_results(self.coco_results_path, summaries)
        if not is_remote(summaries[0].path):  # the report shows some of the images, so it must open them
            self._write_report(runner, summaries, metrics or {})

    def _start_collecting(self, dataset: BaseDataset) -> None:
        self.summaries = {}
        if dataset is self.dataset or not hasattr(dataset, 'get_data_info'):
            return
        self.dataset = dataset
        self.index_by_path = {dataset.get_data_info(index).get('img_path'): index for index in range(len(dataset))}

    def _collect(self, samples: Sequence[BaseDataElement], with_masks: bool) -> None:
        if self.dataset is None:
            return
        classes = self.dataset.metainfo.get('classes')
        if not classes:
            return
        for sample in samples:
            path = sample.get('img_path')
            if not path or path not in self.index_by_path:
                continue
            data_info = self.dataset.get_data_info(self.index_by_path[path])
            summary = self.task.observe(sample, data_info, classes, with_masks)
            if summary is not None:
                self.summaries[path] = summary

    def _gather(self) -> list[ImageSummary]:
        """Return the summaries of all ranks, in the order of the dataset."""
        # They are merged by path, because a sampler repeats images to give every rank the same number.
        merged = {}
        for summaries_of_rank in all_gather_object(self.summaries):
            merged.update(summaries_of_rank)
        self.summaries = {}
        paths = sorted(merged, key=lambda path: self.index_by_path[path])
        return [merged[path] for path in paths]

    def _write_coco_results(self, path: str, summaries: list[ImageSummary]) -> None:
        category_ids = getattr(unwrap_datasets(self.dataset)[0], 'cat_ids', None)
        if not category_ids:
            category_ids = range(1, len(self.dataset.metainfo['classes']) + 1)
        # A class that the annotation file lacks has no id.
        category_ids = [-1 if category_id is None else category_id for category_id in category_ids]
        write_text(path, json.dumps(coco_results(summaries, category_ids)))
        log_to_console(f"COCO's results file: {path}")

    def _build_report(self, runner: 'PLGViTRunner', summaries: list[ImageSummary], settings: ReportSettings) -> Report:
        classes = list(self.dataset.metainfo['classes'])
        meta: dict[str, Any] = dict(classes=classes, value_range=value_range_of(runner.cfg))
        meta['data_root'] = data_root_of(self.dataset)
        if settings.only_classes:
            meta['scored_labels'] = [classes.index(name) for name in settings.only_classes]
        if self.task.thresholded:
            meta['score_thr'] = runner.score_thr
            meta['max_dets'] = _max_detections(runner.cfg, summaries)
            meta['counting_rule'] = counting_rule_of(runner)
        report = self.task.report(summaries, meta)
        add_context(report, runner)
        return report

    def _write_report(self, runner: 'PLGViTRunner', summaries: list[ImageSummary], metrics: dict[str, float]) -> None:
        settings = ReportSettings.of(runner.cfg)
        report = self._build_report(runner, summaries, settings)
        report.metrics = {name: float(value) for name, value in metrics.items() if isinstance(value, Real)}
        if settings.against:
            old = read_json(settings.against)
            report.against = compare_reports(report, old)
            for note in old['notes']:
                if note not in report.notes:
                    report.notes.append(f'For {report.against["model"]}: {note}')

        folder = Path(runner.work_dir)
        if not settings.in_work_dir:
            folder = OutputFolder(None, folder / 'report', [PAGE, FIGURES]).create()
        if settings.figures_only:
            write_figures(report, folder)
            return
        title = f'{report.about["model"]} on {counted(len(report.images), "image")} of {report.about["dataset"]}'
        page = write_report(report, title, folder)
        self.message = f'{title}\n\n{format_report(report)}\n\nReport: {page}'

    def after_test(self, runner: 'PLGViTRunner') -> None:
        if self.message:  # It comes after the evaluator's line, as the last thing that the user reads.
            log_to_console(self.message)


def _scores_masks(cfg: Config) -> bool:
    """Return whether a metric of the test compares the masks of objects."""
    return any('segm' in (metric.get('metric') or ()) for metric in evaluators_of(cfg, 'test'))


def _max_detections(cfg: Config, summaries: list[ImageSummary]) -> int:
    """Return the largest number of detections per image that a metric of the test counts."""
    limits = []
    for metric in evaluators_of(cfg, 'test'):
        if metric.get('limits'):
            limits += metric['limits']
        elif metric.get('type') == 'InstanceMetric':
            limits.append(enough_detections(summaries, metric.get('max_dets', _DEFAULT_MAX_DETECTIONS)))
        else:
            limits.append(metric.get('max_dets', _DEFAULT_MAX_DETECTIONS))
    return max(limits, default=_DEFAULT_MAX_DETECTIONS)
