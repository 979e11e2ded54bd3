"""The hook behind ``--patience``, which stops a run when its score has stopped improving."""

from mmengine.hooks import EarlyStoppingHook
from mmengine.registry import HOOKS
from mmengine.runner import Runner

_HUB_KEY = 'patience'  # in the message hub, which checkpoints keep


@HOOKS.register_module()
class PatienceHook(EarlyStoppingHook):
    """MMEngine's early stopping, with a count that survives resuming. Any gain counts as better, and a tie does not.

    Args:
        monitor: The name of the score to watch.
        patience: The number of validations without a new best score after which the run stops.
        rule: ``'greater'`` or ``'less'``. By default, MMEngine infers it from the name of the score.
    """

    best_score: float

    def __init__(self, monitor: str, patience: int, rule: str | None = None) -> None:
        super().__init__(monitor, rule, min_delta=1e-9, strict=True, check_finite=False, patience=patience)

    def before_train(self, runner: Runner) -> None:
        self.best_score, self.wait_count = runner.message_hub.get_info(_HUB_KEY, default=(self.best_score, 0))

    def after_val_epoch(self, runner: Runner, metrics: dict[str, float]) -> None:
        super().after_val_epoch(runner, metrics)
        runner.message_hub.update_info(_HUB_KEY, (self.best_score, self.wait_count))
