"""What a run is: said in the log at its start, kept in its checkpoints, and written beside each of its scores."""

import json
from numbers import Real
from pathlib import Path
from typing import Any

from mmengine.dist import is_main_process
from mmengine.hooks import Hook
from mmengine.model import BaseTTAModel

from ..checkpoints import FORMAT
from .recipe import experiment_of, recipe_of

RESULTS = 'results.jsonl'


class RecordHook(Hook):
    priority = 'LOWEST'  # the last lines before the first step, where they are seen

    def __init__(self) -> None:
        self.run: dict[str, Any] | None = None
        self.loaded_step: int | None = None

    def before_train(self, runner: Any) -> None:
        self.run = dict(
            experiment=experiment_of(runner.cfg),
            recipe={**recipe_of(runner.cfg), 'batch': runner.plan.total},
            start_weights=runner.start_weights,
            images=len(runner.train_dataloader.dataset),
            steps=runner.max_iters,
        )
        runner.logger.info(f'Batch: {runner.plan}.')
        if runner.start_weights:
            runner.logger.info(f'Starting weights: {runner.start_weights}.')
        elif runner.cfg.get('default_scope') not in ('mmdet', 'mmseg'):
            runner.logger.info('Training from scratch.')
        else:
            runner.logger.warning(
                "Training FROM SCRATCH: this run will not reach the paper's figure, which starts from ImageNet "
                'weights. None are published. Give your own with --pretrained FILE.'
            )
        if runner.iter >= runner.max_iters:
            runner.logger.warning('This run has already finished. Raise train_cfg.max_epochs or max_iters to go on.')

    def before_save_checkpoint(self, runner: Any, checkpoint: dict[str, Any]) -> None:
        checkpoint['meta']['plgvit']['run'] = self.run

    def after_load_checkpoint(self, runner: Any, checkpoint: dict[str, Any]) -> None:
        self.run = checkpoint['meta'].get('plgvit', {}).get('run')
        self.loaded_step = checkpoint['meta'].get('iter')

    def after_val_epoch(self, runner: Any, metrics: dict[str, float] | None = None) -> None:
        self._write(runner, runner.iter, len(runner.val_dataloader.dataset), metrics)

    def after_test_epoch(self, runner: Any, metrics: dict[str, float] | None = None) -> None:
        self._write(runner, self.loaded_step, len(runner.test_dataloader.dataset), metrics)

    def _write(self, runner: Any, step: int | None, images: int, metrics: dict[str, float] | None) -> None:
        if not is_main_process():
            return
        line = dict(
            format=FORMAT,
            experiment=self.run['experiment'] if self.run else experiment_of(runner.cfg),
            run=self.run,
            step=step,
            images=images,
            tta=any(isinstance(module, BaseTTAModel) for module in runner.model.modules()),
            metrics={key: float(value) for key, value in (metrics or {}).items() if isinstance(value, Real)},
        )
        with Path(runner.work_dir, RESULTS).open('a') as stream:
            print(json.dumps(line), file=stream)
