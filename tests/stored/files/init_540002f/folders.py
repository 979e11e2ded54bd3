# Written by `plgvit init` for a folder a class: 8 train, 2 val images.
_base_ = 'plgvit_mm::plgvit_t_in1k.py'

# If the data moves, edit this or pass --data-root.
data_root = '/tmp/project/images/folders'
metainfo = dict(classes=('disc', 'square'))

# Remove RandomFlip if a mirrored image would have another label, as text and road signs do.
train_pipeline = [
    dict(type='LoadImageFromFile'),
    dict(type='RandomResizedCrop', scale=64, crop_ratio_range=(0.4, 1.0)),
    dict(type='RandomFlip', prob=0.5),
    dict(type='PackInputs')
]
test_pipeline = [
    dict(type='LoadImageFromFile'),
    dict(type='ResizeEdge', scale=64, edge='short'),
    dict(type='CenterCrop', crop_size=64),
    dict(type='PackInputs')
]

# batch_size is the most images in one pass. Lower it if memory runs out: a step still takes total_batch_size
# images.
train_dataloader = dict(
    batch_size=4,
    num_workers=2,
    dataset=dict(
        _delete_=True,
        type='ClassFolderDataset',
        data_root=data_root,
        metainfo=metainfo,
        data_prefix=dict(img='.'),
        share=(0.0, 0.8),
        together=True,
        pipeline=train_pipeline
    )
)
val_dataloader = dict(
    num_workers=2,
    dataset=dict(
        _delete_=True,
        type='ClassFolderDataset',
        data_root=data_root,
        metainfo=metainfo,
        data_prefix=dict(img='.'),
        share=(0.8, 1.0),
        together=True,
        pipeline=test_pipeline,
        test_mode=True
    )
)
test_dataloader = val_dataloader

# The heads follow the classes above.
model = dict(
    backbone=dict(arch='nano', drop_path_rate=0.0, init_cfg=dict(type='Pretrained', checkpoint='plgvit_mm::nano')),
    head=dict(num_classes=len(metainfo['classes']), in_channels=384),
    train_cfg=None
)
data_preprocessor = dict(num_classes=len(metainfo['classes']))
val_evaluator = dict(topk=1)
test_evaluator = val_evaluator

# 24 steps, on any number of GPUs. The cosine follows max_epochs.
total_batch_size = 4
train_cfg = dict(_delete_=True, type='EpochBasedTrainLoop', max_epochs=12, val_interval=1)
optim_wrapper = dict(
    _delete_=True,
    type='OptimWrapper',
    constructor='MergedGroupsConstructor',
    optimizer=dict(type='MuonAdamW', lr=0.003, weight_decay=0.05),
    paramwise_cfg=dict(
        backbone_lr_mult=0.25,
        norm_decay_mult=0.0,
        bias_decay_mult=0.0,
        custom_keys=dict(relative_position_bias_table=dict(decay_mult=0.0))
    ),
    clip_grad=dict(max_norm=5.0)
)
param_scheduler = [
    dict(type='LinearLR', start_factor=0.01, by_epoch=False, end=2),
    dict(type='CosineAnnealingLR', by_epoch=True, convert_to_iter_based=True)
]
default_hooks = dict(
    checkpoint=dict(by_epoch=True, interval=1, max_keep_ckpts=2, save_best='accuracy/top1', rule='greater'),
    logger=dict(interval=10, log_metric_by_epoch=True)
)
log_processor = dict(by_epoch=True)
