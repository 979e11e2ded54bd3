"""Resumes a run whose config may have changed. Where the config and the checkpoint differ, the config decides."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from mmengine.runner import EpochBasedTrainLoop

from ..checkpoints.metadata import CheckpointMetadata
from ..errors import UserError
from ..log import log_to_console
from .lr_schedule import fast_forward_schedulers, lr_curve

if TYPE_CHECKING:
    from .runner import PLGViTRunner

# The keys of a recipe that decide the learning rate at each step, with their names in messages.
_SCHEDULE_SETTINGS = {
    'optimiser': 'optimiser',
    'LR curve': 'learning-rate schedule',
    'length': 'length',
    'batch': 'batch size',
}
_NEGLIGIBLE_LR = 0.02  # as a fraction of the highest learning rate


class Resumption:
    """The differences between a saved run and the config that continues it, and what follows from them.

    Attributes:
        changes: The names of the settings that differ. If there are any, the saved schedulers must not be loaded.
    """

    def __init__(self, runner: 'PLGViTRunner', saved: CheckpointMetadata) -> None:
        self.runner = runner
        self.saved = saved
        self.new_recipe: dict[str, Any] = runner.recipe()
        # MMEngine's own Runner saves no recipe, so such a run is taken to be unchanged.
        self.old_recipe = saved.run.recipe if saved.run else self.new_recipe
        self.changes = []
        for key, name in _SCHEDULE_SETTINGS.items():
            if self.old_recipe[key] != self.new_recipe[key]:
                self.changes.append(name)

    def check_added_steps(self) -> None:
        """Refuse a longer run if the schedule would leave all added steps at a final learning rate near zero."""
        old_length = self.old_recipe['length']
        new_length = self.new_recipe['length']
        if new_length <= old_length or self.runner.budget:
            return
        curve = lr_curve(self.runner)
        old_last_step = len(curve) * old_length // new_length
        added = curve[old_last_step + 1 :]
        is_constant = len(set(added)) == 1
        if is_constant and added[0] < _NEGLIGIBLE_LR * max(curve):
            raise UserError(
                f'The length of the run grows from {old_length:,} to {new_length:,}, but param_scheduler ends where it '
                f'did. The added steps would run at {added[0]:.2%} of the learning rate, and learn almost nothing. '
                'Move its milestones or its end too, as in --cfg-options param_scheduler.1.milestones="[16,22]", '
                'or start a new run with --from.'
            )

    @contextmanager
    def following_config(self) -> Iterator[None]:
        """Load the checkpoint inside this context. Afterwards, the run has the config's settings at the saved step."""
        configured_groups = []
        for group in self.runner.optim_wrapper.param_groups:
            configured_groups.append({key: value for key, value in group.items() if key != 'params'})
        yield
        self._restore_position()
        if not self.changes:
            return
        for group, settings in zip(self.runner.optim_wrapper.param_groups, configured_groups, strict=True):
            group.update(settings)
        if not self.runner.budget:  # a time budget sets the learning rate by itself
            fast_forward_schedulers(self.runner)

    def _restore_position(self) -> None:
        """Tell the loop where in the epoch the run stopped, counted in batches of the config's size."""
        loop = self.runner.train_loop
        old_batch = self.old_recipe['batch']
        new_batch = self.new_recipe['batch']
        loop.batches_done = self.saved.batches_done * old_batch // new_batch
        if old_batch != new_batch and isinstance(loop, EpochBasedTrainLoop):
            loop._iter = loop.epoch * len(loop.dataloader) + loop.batches_done

    def log(self, source: str) -> None:
        """Say where the run continues, and warn of each change."""
        runner = self.runner
        log_to_console(f'Resuming at step {runner.iter:,}, from {source}.')
        old_batch = self.old_recipe['batch']
        new_batch = self.new_recipe['batch']
        if old_batch != new_batch:
            runner.logger.warning(f'The batch size changes from {old_batch} images to {new_batch}.')
        if self.changes:
            learning_rate = runner.optim_wrapper.param_groups[-1]['lr']
            runner.logger.warning(
                f'The config differs from the saved run in its {" and ".join(self.changes)}. The run follows the '
                f'config, and continues at a learning rate of {learning_rate:.3g}.'
            )
