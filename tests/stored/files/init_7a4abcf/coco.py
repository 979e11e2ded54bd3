# Written by `plgvit init` for COCO JSON: 4 train, 2 val images.
_base_ = 'plgvit_mm::mask_rcnn_plgvit_t_1x.py'

# If the data moves, edit this or pass --data-root.
data_root = '/tmp/project/images/coco'
metainfo = dict(classes=('disc', 'square'))

# Remove RandomFlip if a mirrored image would have another label, as text and road signs do.
train_pipeline = [
    dict(type='LoadImageFromFile'),
    dict(type='LoadAnnotations', with_bbox=True, with_mask=True),
    dict(type='RandomResize', scale=(64, 64), ratio_range=(0.7, 1.1), keep_ratio=True),
    dict(type='RandomFlip', prob=0.5),
    dict(type='PackDetInputs'),
]
test_pipeline = [
    dict(type='LoadImageFromFile'),
    dict(type='Resize', scale=(64, 64), keep_ratio=True),
    dict(type='LoadAnnotations', with_bbox=True, with_mask=True),
    dict(
        type='PackDetInputs',
        meta_keys=('img_id', 'img_path', 'ori_shape', 'img_shape', 'scale_factor', 'instances'),
    ),
]

# batch_size is the most images in one pass. Lower it if memory runs out: the result stays the same.
train_dataloader = dict(
    batch_size=4,
    num_workers=2,
    dataset=dict(
        _delete_=True,
        type='COCOJsonDataset',
        data_root=data_root,
        metainfo=metainfo,
        with_mask=True,
        ann_file='annotations/train.json',
        data_prefix=dict(img='train'),
        pipeline=train_pipeline,
    ),
)
val_dataloader = dict(
    num_workers=2,
    dataset=dict(
        _delete_=True,
        type='COCOJsonDataset',
        data_root=data_root,
        metainfo=metainfo,
        with_mask=True,
        ann_file='annotations/val.json',
        data_prefix=dict(img='val'),
        pipeline=test_pipeline,
        test_mode=True,
    ),
)
test_dataloader = val_dataloader

# The heads follow the classes above.
model = dict(
    roi_head=dict(
        bbox_head=dict(num_classes=len(metainfo['classes'])),
        mask_head=dict(num_classes=len(metainfo['classes'])),
    ),
)
val_evaluator = dict(_delete_=True, type='InstanceMetric', metric=['bbox', 'segm'])
test_evaluator = val_evaluator

# 12 steps, on any number of GPUs. The cosine follows max_epochs.
total_batch_size = 4
train_cfg = dict(_delete_=True, type='EpochBasedTrainLoop', max_epochs=12, val_interval=1)
optim_wrapper = dict(optimizer=dict(lr=0.0002))
param_scheduler = [
    dict(type='LinearLR', start_factor=0.01, by_epoch=False, end=2),
    dict(type='CosineAnnealingLR', by_epoch=True, convert_to_iter_based=True),
]
default_hooks = dict(
    checkpoint=dict(by_epoch=True, interval=1, max_keep_ckpts=2, save_best='coco/segm_mAP', rule='greater'),
    logger=dict(interval=10, log_metric_by_epoch=True),
)
