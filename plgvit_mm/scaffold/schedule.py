"""The optimiser and the schedule that ``init`` writes. docs/evidence.md has the measurements behind them."""

from .. import zoo
from ..tasks.base import Plan, Settings
from .plan import task_of_model

_PRETRAINED_LR_MULT = 0.25  # a pretrained backbone learns more slowly, so that it keeps what it knows
_MAX_WARMUP_STEPS = 500


def learning_rate(model: str, size: str) -> float:
    """Return the learning rate that ``init`` writes for a model and a size of backbone."""
    lr = task_of_model(model).rate
    if zoo.SIZES[size].lightweight:
        lr *= zoo.MODELS[model].lightweight_lr_factor
    return round(lr, 6)


def backbone_lr_mult(pretrained: bool) -> float:
    """Return the factor by which the backbone's learning rate differs from that of the heads."""
    return _PRETRAINED_LR_MULT if pretrained else 1.0


def _optim_wrapper(plan: Plan) -> Settings:
    paramwise_cfg = dict(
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
        paramwise_cfg=paramwise_cfg,
        clip_grad=dict(max_norm=5.0),
    )


def schedule_settings(plan: Plan) -> Settings:
    """Return the config keys for the training loop, the optimiser, the learning rate, checkpoints and logging."""
    val_interval = max(1, plan.epochs // 10)
    warmup_steps = min(max(2, plan.steps // 20), _MAX_WARMUP_STEPS)
    checkpoint_hook = dict(
        by_epoch=True,
        interval=val_interval,
        max_keep_ckpts=2,
        save_best=task_of_model(plan.model).best,
        rule='greater',
    )
    return dict(
        total_batch_size=plan.batch,
        train_cfg=dict(_delete_=True, type='EpochBasedTrainLoop', max_epochs=plan.epochs, val_interval=val_interval),
        optim_wrapper=_optim_wrapper(plan),
        param_scheduler=[
            dict(type='LinearLR', start_factor=0.01, by_epoch=False, end=warmup_steps),
            dict(type='CosineAnnealingLR', by_epoch=True, convert_to_iter_based=True),
        ],
        default_hooks=dict(checkpoint=checkpoint_hook, logger=dict(interval=10, log_metric_by_epoch=True)),
        log_processor=dict(by_epoch=True),
    )
