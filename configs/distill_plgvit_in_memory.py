# What `plgvit distill --in-memory` trains: the images stay on the GPU, and the teacher sees each new view.
_base_ = './distill_plgvit_t.py'

model = dict(
    _delete_=True,
    type='FeatureDistiller',
    head_type='linear',
    backbone=dict(type='PLGViT', arch='nano'),
    teacher=dict(name='facebook/dinov2-small'),
    sides=(256, 128, 320, 192, 224),
)

total_batch_size = 256
train_dataloader = dict(
    batch_size=256,
    num_workers=0,
    pin_memory=False,
    dataset=dict(_delete_=True, type='ResidentImages', data_root=_base_.data_root),
)

train_cfg = dict(max_iters=10000)
optim_wrapper = dict(optimizer=dict(type='MuonAdamW', lr=4e-3))
param_scheduler = [
    dict(type='LinearLR', start_factor=0.01, by_epoch=False, end=200),
    dict(type='PolyLR', power=1.0, by_epoch=False),
]
default_hooks = dict(checkpoint=dict(interval=2000), logger=dict(interval=50))
log_processor = dict(window_size=50)
