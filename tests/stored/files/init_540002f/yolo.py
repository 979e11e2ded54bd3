# Written by `plgvit init` for YOLO text: 8 train, 2 val images.
_base_ = 'plgvit_mm::_base_/gfl.py'

# If the data moves, edit this or pass --data-root.
data_root = '/tmp/project/images/yolo'
metainfo = dict(classes=('disc', 'square'))

# Remove RandomFlip if a mirrored image would have another label, as text and road signs do.
largest_input = (64, 64)
train_pipeline = [
    dict(type='LoadImageFromFile'),
    dict(type='LoadAnnotations', with_bbox=True),
    dict(type='RandomResize', scale=(64, 64), ratio_range=(0.75, 1.25), keep_ratio=True),
    dict(type='RandomCrop', crop_size=(64, 64), allow_negative_crop=True),
    dict(type='RandomFlip', prob=0.5),
    dict(type='PackDetInputs')
]
test_pipeline = [
    dict(type='LoadImageFromFile'),
    dict(type='Resize', scale=(64, 64), keep_ratio=True),
    dict(type='LoadAnnotations', with_bbox=True),
    dict(
        type='PackDetInputs',
        meta_keys=('img_id', 'img_path', 'ori_shape', 'img_shape', 'scale_factor', 'instances')
    )
]

# batch_size is the most images in one pass. Lower it if memory runs out: a step still takes total_batch_size
# images.
train_dataloader = dict(
    batch_size=4,
    num_workers=2,
    dataset=dict(
        _delete_=True,
        type='YOLOFolderDataset',
        data_root=data_root,
        metainfo=metainfo,
        data_prefix=dict(img='images', labels='labels'),
        share=(0.0, 0.8),
        together=True,
        pipeline=train_pipeline
    )
)
val_dataloader = dict(
    num_workers=2,
    dataset=dict(
        _delete_=True,
        type='YOLOFolderDataset',
        data_root=data_root,
        metainfo=metainfo,
        data_prefix=dict(img='images', labels='labels'),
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
    neck=dict(in_channels=[96, 192, 384], out_channels=64),
    bbox_head=dict(
        num_classes=len(metainfo['classes']),
        in_channels=64,
        feat_channels=64,
        stacked_convs=2,
        norm_cfg=dict(type='GN', num_groups=8)
    )
)
val_evaluator = dict(_delete_=True, type='InstanceMetric', metric='bbox')
test_evaluator = val_evaluator

# 24 steps, on any number of GPUs. The cosine follows max_epochs.
total_batch_size = 4
train_cfg = dict(_delete_=True, type='EpochBasedTrainLoop', max_epochs=12, val_interval=1)
optim_wrapper = dict(
    _delete_=True,
    type='OptimWrapper',
    constructor='MergedGroupsConstructor',
    optimizer=dict(type='MuonAdamW', lr=0.006, weight_decay=0.05),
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
    checkpoint=dict(by_epoch=True, interval=1, max_keep_ckpts=2, save_best='coco/bbox_mAP', rule='greater'),
    logger=dict(interval=10, log_metric_by_epoch=True)
)
log_processor = dict(by_epoch=True)
