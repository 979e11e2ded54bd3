# Appendix B.1. The schedule has AdamW at 1e-3, with no decay on norms, biases and bias tables.
_base_ = [
    'mmpretrain::_base_/models/swin_transformer/tiny_224.py',
    'mmpretrain::_base_/datasets/imagenet_bs64_swin_224.py',
    'mmpretrain::_base_/schedules/imagenet_bs1024_adamw_swin.py',
    'mmpretrain::_base_/default_runtime.py',
    './_base_/plugin.py',
]

task = 'classification'

model = dict(
    backbone=dict(_delete_=True, type='PLGViT', arch='tiny', drop_path_rate=0.2, out_indices=(3,)),
    head=dict(in_channels=512),
)

total_batch_size = 1024
# MMPreTrain's own scripts add these three. With a list of images in place of a batch, Mixup fails on a GPU.
_loading = dict(collate_fn=dict(type='default_collate'), pin_memory=True, persistent_workers=True)
train_dataloader = dict(batch_size=128, **_loading)
val_dataloader = test_dataloader = _loading
del _loading
optim_wrapper = dict(constructor='MergedGroupsConstructor', clip_grad=dict(max_norm=1.0))
param_scheduler = [
    dict(type='LinearLR', start_factor=1e-3, end=20, convert_to_iter_based=True),
    dict(type='CosineAnnealingLR', eta_min=1e-7, begin=20, end=300, convert_to_iter_based=True),
]
default_hooks = dict(checkpoint=dict(max_keep_ckpts=3))
