# Two narrow backbones of about equal size, and a seeded recipe that suits one CPU core, for a config to inherit.
_base_ = './plugin.py'

narrow_plgvit = dict(
    type='PLGViT',
    arch=dict(embed_dims=32, depths=(1, 1, 3, 1), head_dim=16),
    global_window_size=7,
    impl='plain',  # at this size there is no memory to save, and recomputing only costs time
)
narrow_swin = dict(
    type='mmdet.SwinTransformer', embed_dims=32, depths=(2, 2, 2, 2), num_heads=(2, 4, 8, 16), drop_path_rate=0.0
)

optim_wrapper = dict(
    constructor='MergedGroupsConstructor',
    optimizer=dict(type='AdamW', lr=1e-3, weight_decay=0.05),
    paramwise_cfg=dict(
        norm_decay_mult=0.0, bias_decay_mult=0.0, custom_keys=dict(relative_position_bias_table=dict(decay_mult=0.0))
    ),
    clip_grad=dict(max_norm=5.0),
)
param_scheduler = [
    dict(type='LinearLR', start_factor=0.01, by_epoch=False, end=50),
    dict(type='CosineAnnealingLR', by_epoch=False),
]

randomness = dict(seed=0)
default_hooks = dict(
    logger=dict(type='LoggerHook', interval=50, log_metric_by_epoch=False),
    checkpoint=dict(type='CheckpointHook', by_epoch=False, interval=500, max_keep_ckpts=1),
)
log_processor = dict(by_epoch=False)
