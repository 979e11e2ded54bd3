# Written by `plgvit init` for images with index masks: 8 train, 2 val images.
_base_ = 'plgvit_mm::upernet_plgvit_t_160k.py'

# If the data moves, edit this or pass --data-root.
data_root = '/tmp/project/images/masks'
metainfo = dict(classes=('ground', 'disc', 'square'), mask_values=(0, 1, 2))

# Remove RandomFlip if a mirrored image would have another label, as text and road signs do.
train_pipeline = [
    dict(type='LoadImageFromFile'),
    dict(type='LoadIndexMask'),
    dict(type='RandomResize', scale=(64, 64), ratio_range=(0.75, 1.5), keep_ratio=True),
    dict(type='RandomCrop', crop_size=(64, 64)),
    dict(type='RandomFlip', prob=0.5),
    dict(type='PhotoMetricDistortion'),
    dict(type='PackSegInputs'),
]
test_pipeline = [
    dict(type='LoadImageFromFile'),
    dict(type='Resize', scale=(64, 64), keep_ratio=True),
    dict(type='LoadIndexMask'),
    dict(type='PackSegInputs'),
]
tta_pipeline = None

# batch_size is the most images in one pass. Lower it if memory runs out, but not below 2.
train_dataloader = dict(
    batch_size=4,
    num_workers=2,
    sampler=dict(type='DefaultSampler'),
    drop_last=True,
    dataset=dict(
        _delete_=True,
        type='MaskFolderDataset',
        data_root=data_root,
        metainfo=metainfo,
        ignore_values=(),
        data_prefix=dict(img='images', masks='masks'),
        share=(0.0, 0.8),
        pipeline=train_pipeline,
    ),
)
val_dataloader = dict(
    num_workers=2,
    dataset=dict(
        _delete_=True,
        type='MaskFolderDataset',
        data_root=data_root,
        metainfo=metainfo,
        ignore_values=(),
        data_prefix=dict(img='images', masks='masks'),
        share=(0.8, 1.0),
        pipeline=test_pipeline,
        test_mode=True,
    ),
)
test_dataloader = val_dataloader

# The heads follow the classes above.
model = dict(
    data_preprocessor=dict(size=(64, 64)),
    decode_head=dict(num_classes=len(metainfo['classes'])),
    auxiliary_head=dict(num_classes=len(metainfo['classes'])),
)
val_evaluator = dict(type='IoUMetric')
test_evaluator = val_evaluator

# 24 steps, on any number of GPUs. The cosine follows max_epochs.
total_batch_size = 4
train_cfg = dict(_delete_=True, type='EpochBasedTrainLoop', max_epochs=12, val_interval=1)
optim_wrapper = dict(optimizer=dict(lr=0.0002))
param_scheduler = [
    dict(type='LinearLR', start_factor=0.01, by_epoch=False, end=2),
    dict(type='CosineAnnealingLR', by_epoch=True, convert_to_iter_based=True),
]
default_hooks = dict(
    checkpoint=dict(by_epoch=True, interval=1, max_keep_ckpts=2, save_best='mIoU', rule='greater'),
    logger=dict(interval=10, log_metric_by_epoch=True),
)
log_processor = dict(by_epoch=True)
