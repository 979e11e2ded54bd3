"""What a run is, said in the log at its start."""

from typing import Any

from mmengine.hooks import Hook

from .weights import bare


class RecordHook(Hook):
    priority = 'LOWEST'  # the last lines before the first step, where they are seen

    def before_train(self, runner: Any) -> None:
        runner.logger.info(f'Batch: {runner.plan}.')
        if runner.start_weights:
            runner.logger.info(f'Starting weights: {runner.start_weights}.')
        elif type(bare(runner.model)).__name__ == 'ImageClassifier':
            runner.logger.info('Training from scratch, as the ImageNet recipe does.')
        else:
            runner.logger.warning(
                "Training FROM SCRATCH: this run will not reach the paper's figure, which starts from ImageNet "
                'weights. None are published. Give your own with --pretrained FILE.'
            )
        if runner.iter >= runner.max_iters:
            runner.logger.warning('This run has already finished. Raise train_cfg.max_epochs or max_iters to go on.')
