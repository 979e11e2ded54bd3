check_data = False
custom_imports = dict(imports=[
    'plgvit_mm',
])
data_root = '/tmp/project/images/folders'
default_hooks = dict(
    checkpoint=dict(
        _scope_='mmpretrain',
        by_epoch=False,
        interval=2,
        max_keep_ckpts=2,
        type='CheckpointHook'),
    logger=dict(
        _scope_='mmpretrain',
        interval=1,
        log_metric_by_epoch=False,
        type='LoggerHook'),
    output=dict(out='/tmp/project/runs/cache.pth', type='BackboneOutputHook'),
    param_scheduler=dict(_scope_='mmpretrain', type='ParamSchedulerHook'),
    sampler_seed=dict(_scope_='mmpretrain', type='DistSamplerSeedHook'),
    timer=dict(_scope_='mmpretrain', type='IterTimerHook'),
    visualization=dict(
        _scope_='mmpretrain', enable=False, type='VisualizationHook'))
default_scope = 'mmpretrain'
env_cfg = dict(
    cudnn_benchmark=False,
    dist_cfg=dict(backend='nccl'),
    mp_cfg=dict(mp_start_method='fork', opencv_num_threads=0))
launcher = 'none'
load_from = None
log_level = 'INFO'
log_processor = dict(by_epoch=False)
model = dict(
    backbone=dict(
        arch=dict(depths=(
            1,
            1,
            1,
            1,
        ), embed_dims=8, head_dim=4),
        global_window_size=4,
        type='PLGViT'),
    channels=[
        8,
        8,
        8,
    ],
    type='CachedDistiller')
optim_wrapper = dict(
    clip_grad=dict(max_norm=3.0),
    constructor='MergedGroupsConstructor',
    optimizer=dict(
        betas=(
            0.9,
            0.95,
        ), lr=0.004, type='MuonAdamW', weight_decay=0.05),
    paramwise_cfg=dict(
        bias_decay_mult=0.0,
        custom_keys=dict(relative_position_bias_table=dict(decay_mult=0.0)),
        norm_decay_mult=0.0))
param_scheduler = [
    dict(by_epoch=False, end=2, start_factor=0.01, type='LinearLR'),
    dict(by_epoch=False, power=1.0, type='PolyLR'),
]
randomness = dict(deterministic=False, seed=0)
resume = False
runner_type = 'PLGViTRunner'
total_batch_size = 8
train_cfg = dict(by_epoch=False, max_iters=4)
train_dataloader = dict(
    batch_size=16,
    collate_fn=dict(type='default_collate'),
    dataset=dict(
        cache='/tmp/project/runs/cache/cache',
        crop=32,
        data_root='/tmp/project/images/folders',
        teacher=dict(name='teacher'),
        type='CachedViews',
        views=8),
    num_workers=0,
    persistent_workers=True,
    sampler=dict(type='InfiniteSampler'))
vis_backends = [
    dict(_scope_='mmpretrain', type='LocalVisBackend'),
]
visualizer = dict(
    _scope_='mmpretrain',
    type='UniversalVisualizer',
    vis_backends=[
        dict(type='LocalVisBackend'),
    ])
work_dir = '/tmp/project/runs/cache'
