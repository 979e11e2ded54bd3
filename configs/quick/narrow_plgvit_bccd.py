# A narrow RetinaNet on BCCD's blood cells at 256×192. docs/evidence.md has the data's layout and the scores.
_base_ = ['mmdet::_base_/models/retinanet_r50_fpn.py', '../_base_/quick.py']
default_scope = 'mmdet'

model = dict(
    backbone=dict(_base_.narrow_plgvit, _delete_=True, out_indices=(1, 2, 3)),
    neck=dict(in_channels=[64, 128, 256], out_channels=48, start_level=0, num_outs=3, add_extra_convs=False),
    bbox_head=dict(
        num_classes=3,
        in_channels=48,
        feat_channels=48,
        stacked_convs=2,
        norm_cfg=dict(type='GN', num_groups=8),
        anchor_generator=dict(octave_base_scale=1.75, ratios=[1.0], strides=[8, 16, 32]),
    ),
)

data_root = 'data/bccd'
load = dict(type='LoadImageFromFile')
labels = dict(type='LoadAnnotations', with_bbox=True)
resize = dict(type='Resize', scale=(256, 192), keep_ratio=True)
train_pipeline = [
    load,
    labels,
    dict(type='RandomResize', scale=(256, 192), ratio_range=(0.85, 1.15), keep_ratio=True),
    dict(type='RandomCrop', crop_size=(256, 192)),
    dict(type='RandomFlip', prob=0.75, direction=['horizontal', 'vertical', 'diagonal']),
    dict(type='PackDetInputs'),
]
keys = ('img_id', 'img_path', 'ori_shape', 'img_shape', 'scale_factor', 'instances')
test_pipeline = [load, resize, labels, dict(type='PackDetInputs', meta_keys=keys)]
cells = dict(
    type='VOCFolderDataset',
    data_root=data_root,
    data_prefix=dict(img='JPEGImages', labels='Annotations'),
    metainfo=dict(classes=('RBC', 'WBC', 'Platelets')),
)
in_order = dict(type='DefaultSampler', shuffle=False)

total_batch_size = 4
train_dataloader = dict(
    batch_size=4,
    sampler=dict(type='InfiniteSampler'),
    dataset=dict(cells, ann_file='ImageSets/Main/train.txt', pipeline=train_pipeline),
)
val_dataloader = dict(
    sampler=in_order, dataset=dict(cells, ann_file='ImageSets/Main/val.txt', pipeline=test_pipeline, test_mode=True)
)
test_dataloader = dict(
    sampler=in_order, dataset=dict(cells, ann_file='ImageSets/Main/test.txt', pipeline=test_pipeline, test_mode=True)
)
val_evaluator = test_evaluator = dict(type='InstanceMetric')

train_cfg = dict(by_epoch=False, max_iters=600, val_interval=600)
val_cfg = test_cfg = dict()
