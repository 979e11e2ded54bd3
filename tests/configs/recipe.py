"""What a config's recipe really resolves to, from the objects that a run would build."""

from types import SimpleNamespace

import torch
from mmengine.hooks import ParamSchedulerHook
from mmengine.optim import build_optim_wrapper
from mmengine.registry import MODELS, init_default_scope
from mmengine.runner import Runner


def optimiser_groups(cfg):
    """The optimiser wrapper, and each parameter's group by the parameter's name."""
    init_default_scope(cfg.default_scope)
    with torch.device('meta'):
        model = MODELS.build(cfg.model)
    wrapper = build_optim_wrapper(model, cfg.optim_wrapper)
    by_id = {id(p): group for group in wrapper.optimizer.param_groups for p in group['params']}
    return wrapper, {name: by_id[id(p)] for name, p in model.named_parameters()}


def lr_curve(cfg, steps_per_epoch):
    init_default_scope(cfg.default_scope)
    wrapper = build_optim_wrapper(torch.nn.Linear(1, 1), dict(optimizer=cfg.optim_wrapper.optimizer))
    epochs = cfg.train_cfg.get('max_epochs', 1)
    steps = cfg.train_cfg.get('max_iters', steps_per_epoch)
    runner = SimpleNamespace(max_epochs=epochs, max_iters=epochs * steps, train_dataloader=range(steps))
    runner._train_loop = None
    scheduler_cfgs = [{'end': epochs if s.get('by_epoch', True) else steps * epochs, **s} for s in cfg.param_scheduler]
    runner.param_schedulers = Runner._build_param_scheduler(runner, scheduler_cfgs, wrapper)
    hook, curve = ParamSchedulerHook(), []
    wrapper.step()
    for _ in range(epochs):
        for index in range(steps):
            curve.append(wrapper.optimizer.param_groups[0]['lr'])
            hook.after_train_iter(runner, index)
        hook.after_train_epoch(runner)
    return curve
