"""The optimiser and schedule in a written config. docs/evidence.md has the comparisons behind them."""

from typing import Any

from ..tasks import BY_NAME, TASK_OF
from ..tasks.base import Plan, step

_PRETRAINED_SHARE = 0.25  # of the rate, for a backbone that has something to lose
_LIGHT = ('gfl', 'semantic_fpn', 'classifier')  # on Nano, these were measured to do better at three times the rate


def learning_rate(model: str, size: str) -> float:
    """Return the learning rate that ``init`` writes for a model and a size of backbone."""
    rate = BY_NAME[TASK_OF[model]].rate
    if size == 'nano' and model in _LIGHT:
        rate *= 3
    return round(rate, 6)


def backbone_lr_mult(pretrained: bool) -> float:
    """Return the backbone's share of the learning rate."""
    return _PRETRAINED_SHARE if pretrained else 1.0


def _optimiser(plan: Plan) -> dict[str, Any]:
    rules = dict(
        backbone_lr_mult=backbone_lr_mult(plan.weights is not None),
        norm_decay_mult=0.0,
        bias_decay_mult=0.0,
        custom_keys=dict(relative_position_bias_table=dict(decay_mult=0.0)),
    )
    return dict(
        _delete_=True,
        type='OptimWrapper',
        constructor='MergedGroupsConstructor',
        optimizer=dict(type='MuonAdamW', lr=learning_rate(plan.model, plan.arch), weight_decay=0.05),
        paramwise_cfg=rules,
        clip_grad=dict(max_norm=5.0),
    )


def schedule(plan: Plan) -> dict[str, Any]:
    interval = max(1, plan.epochs // 10)
    loop = dict(_delete_=True, type='EpochBasedTrainLoop', max_epochs=plan.epochs, val_interval=interval)
    checkpoint = dict(
        by_epoch=True, interval=interval, max_keep_ckpts=2, save_best=BY_NAME[plan.task].best, rule='greater'
    )
    return dict(
        total_batch_size=plan.batch,
        train_cfg=loop,
        optim_wrapper=_optimiser(plan),
        param_scheduler=[
            step('LinearLR', start_factor=0.01, by_epoch=False, end=min(500, max(2, plan.steps // 20))),
            step('CosineAnnealingLR', by_epoch=True, convert_to_iter_based=True),
        ],
        default_hooks=dict(checkpoint=checkpoint, logger=dict(interval=10, log_metric_by_epoch=True)),
        log_processor=dict(by_epoch=True),
    )
