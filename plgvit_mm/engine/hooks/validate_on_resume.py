"""Repeats a validation that was cut off."""

from pathlib import Path
from typing import TYPE_CHECKING

from mmengine.hooks import Hook
from mmengine.runner import EpochBasedTrainLoop

from ...errors import UserError
from ...evaluation.results_file import read_results
from ...log import log_to_console
from ..distributed import reduce_over_ranks
from ..loops import batches_done_in_epoch
from ..start import Mode

if TYPE_CHECKING:
    from ..runner import PLGViTRunner


class ValidateOnResumeHook(Hook):
    """Validates before the first step if the resumed run stopped between saving a step and scoring it."""

    def before_train(self, runner: 'PLGViTRunner') -> None:
        start = runner.start
        if start.mode is not Mode.RESUME or start.source is None or runner.val_loop is None:
            return
        is_missing = _is_validation_due(runner) and not _was_validated(runner, Path(start.source).parent)
        if reduce_over_ranks(is_missing, 'max'):
            log_to_console(f'Step {runner.iter:,} was saved but never validated.')
            runner.val_loop.run()


def _is_validation_due(runner: 'PLGViTRunner') -> bool:
    """Return whether an unbroken run would have validated at the current step."""
    loop = runner.train_loop
    if runner.iter == 0 or batches_done_in_epoch(loop) > 0:
        return False
    if runner.iter >= runner.max_iters:
        return True
    if runner.budget:
        return False  # its validations follow the clock
    position = runner.epoch if isinstance(loop, EpochBasedTrainLoop) else runner.iter
    return position >= loop.val_begin and position % loop.val_interval == 0


def _was_validated(runner: 'PLGViTRunner', folder: Path) -> bool:
    """Return whether the results file in this folder has a validation of the current step."""
    try:
        records = read_results(folder)
    except UserError as error:  # a damaged list of scores must not keep a run from resuming
        runner.logger.warning(str(error))
        return False
    return any(record.step == runner.iter and record.split != 'test' for record in records)
