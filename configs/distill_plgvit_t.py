# What `plgvit distill` trains. tools/dist_train.sh runs it too, with --data-root IMAGES.
_base_ = ['mmpretrain::_base_/default_runtime.py', './_base_/plugin.py']

model = dict(
    type='FeatureDistiller',
    backbone=dict(type='PLGViT', arch='tiny'),
    teacher=dict(name='facebook/dinov2-small'),
    data_preprocessor=dict(
        type='ClsDataPreprocessor', mean=[123.675, 116.28, 103.53], std=[58.395, 57.12, 57.375], to_rgb=True
    ),
)

data_root = 'data/images'
check_data = False  # there are no labels, and the dataset skips broken images
total_batch_size = 64
train_dataloader = dict(
    batch_size=64,
    num_workers=4,
    persistent_workers=True,
    sampler=dict(type='InfiniteSampler'),
    collate_fn=dict(type='default_collate'),
    dataset=dict(
        type='ImageFolderDataset',
        data_root=data_root,
        pipeline=[
            dict(type='RandomResizedCrop', scale=224, crop_ratio_range=(0.15, 1.0)),
            dict(type='RandomFlip', prob=0.5),
            dict(type='ColorJitter', brightness=0.3, contrast=0.3, saturation=0.3, hue=0.0),
            dict(type='PackInputs'),
        ],
    ),
)

train_cfg = dict(by_epoch=False, max_iters=20000)
optim_wrapper = dict(
    constructor='MergedGroupsConstructor',
    optimizer=dict(type='AdamW', lr=1e-3, betas=(0.9, 0.95), weight_decay=0.05),
    paramwise_cfg=dict(
        norm_decay_mult=0.0, bias_decay_mult=0.0, custom_keys=dict(relative_position_bias_table=dict(decay_mult=0.0))
    ),
    clip_grad=dict(max_norm=3.0),
)
param_scheduler = [
    dict(type='LinearLR', start_factor=0.01, by_epoch=False, end=500),
    dict(type='CosineAnnealingLR', by_epoch=False),
]

default_hooks = dict(
    checkpoint=dict(by_epoch=False, interval=1000, max_keep_ckpts=2),
    logger=dict(interval=20, log_metric_by_epoch=False),
    output=dict(type='BackboneOutputHook'),
)
log_processor = dict(by_epoch=False)
