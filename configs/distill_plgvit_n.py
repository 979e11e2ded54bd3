# What `plgvit distill --arch nano` trains: the recipe of the shipped weights, from a cache of the teacher's features.
_base_ = './distill_plgvit_t.py'

model = dict(
    _delete_=True,
    type='FeatureDistiller',
    head_type='linear',
    backbone=dict(type='PLGViT', arch='nano'),
    channels=(384, 384, 384),
)

total_batch_size = 32
train_dataloader = dict(
    batch_size=16,  # a larger micro-batch is no faster on a CPU
    num_workers=1,
    dataset=dict(
        _delete_=True,
        type='CachedViews',
        data_root=_base_.data_root,
        cache='work_dirs/teacher_cache',
        teacher=dict(name='facebook/dinov2-small'),
        views=12000,
        crop=128,
    ),
)

train_cfg = dict(max_iters=10000)
optim_wrapper = dict(optimizer=dict(type='MuonAdamW', lr=4e-3))
param_scheduler = [
    dict(type='LinearLR', start_factor=0.01, by_epoch=False, end=100),
    dict(type='PolyLR', power=1.0, by_epoch=False),
]
default_hooks = dict(checkpoint=dict(interval=500))
