"""Progress bars for training, validation and testing."""

import time
from typing import Any

from mmengine.hooks import Hook
from mmengine.runner import Runner
from tqdm import tqdm

from ...log import log_to_console

_LOSS_WINDOW = 20  # the bar shows the mean loss of this many steps
_SECONDS_BETWEEN_LINES = 10  # of a validation's progress, where there is no terminal for a bar


class ProgressHook(Hook):
    """Shows a bar for each loop that is running, if this is the main process and it has a terminal."""

    def __init__(self) -> None:
        self.bars: list[tqdm] = []  # a validation's bar comes after the training's
        self.last_line_time = 0.0

    def _open_bar(self, runner: Runner, title: str, total: int, unit: str, initial: int = 0) -> None:
        disable = None if runner.rank == 0 else True  # with None, tqdm draws only on a terminal
        self.bars.append(tqdm(desc=title, total=total, unit=unit, initial=initial, leave=False, disable=disable))

    def close(self) -> None:
        """Close all bars that are open."""
        while self.bars:
            self.bars.pop().close()

    def before_train(self, runner: Runner) -> None:
        self._open_bar(runner, 'Training', runner.max_iters, unit='step', initial=runner.iter)

    def after_train_iter(self, runner: Runner, *args: Any, **kwargs: Any) -> None:
        bar = self.bars[0]
        if bar.disable:
            return
        bar.total = runner.max_iters  # a time budget keeps changing it
        if 'train/loss' in runner.message_hub.log_scalars:
            loss = runner.message_hub.get_scalar('train/loss').mean(_LOSS_WINDOW)
            bar.set_postfix_str(f'loss {loss:.3f}', refresh=False)
        bar.update()

    def after_train(self, runner: Runner) -> None:
        self.bars.pop().close()

    def before_val_epoch(self, runner: Runner) -> None:
        self._open_bar(runner, 'Validating', len(runner.val_dataloader), unit='batch')
        self.last_line_time = time.monotonic()

    def after_val_iter(self, runner: Runner, batch_idx: int, *args: Any, **kwargs: Any) -> None:
        bar = self.bars[-1]
        bar.update()
        if bar.disable and time.monotonic() - self.last_line_time >= _SECONDS_BETWEEN_LINES:
            log_to_console(f'Validating: {batch_idx + 1:,} of {len(runner.val_dataloader):,} batches are done.')
            self.last_line_time = time.monotonic()

    def after_val(self, runner: Runner) -> None:
        self.bars.pop().close()

    def before_test_epoch(self, runner: Runner) -> None:
        self._open_bar(runner, 'Testing', len(runner.test_dataloader), unit='batch')

    def after_test_iter(self, runner: Runner, *args: Any, **kwargs: Any) -> None:
        self.bars[-1].update()

    def after_test(self, runner: Runner) -> None:
        self.bars.pop().close()
