# A narrow Semantic FPN on CamVid's street scenes at 288×216. docs/evidence.md has the data's layout and the scores.
_base_ = ['mmseg::_base_/models/fpn_r50.py', '../_base_/quick.py']
default_scope = 'mmseg'

norm_cfg = dict(type='BN')
model = dict(
    pretrained=None,
    data_preprocessor=dict(size=(192, 256)),
    backbone=dict(_base_.narrow_plgvit, _delete_=True),
    neck=dict(in_channels=[32, 64, 128, 256], out_channels=48),
    decode_head=dict(in_channels=[48] * 4, channels=32, num_classes=11, norm_cfg=norm_cfg),
)

data_root = 'data/camvid'
load, labels, pack = dict(type='LoadImageFromFile'), dict(type='LoadIndexMask'), dict(type='PackSegInputs')
train_pipeline = [
    load,
    labels,
    dict(type='RandomResize', scale=(256, 192), ratio_range=(1.0, 1.4), keep_ratio=True),
    dict(type='RandomCrop', crop_size=(192, 256)),
    dict(type='RandomFlip', prob=0.5),
    pack,
]
test_pipeline = [load, dict(type='Resize', scale=(288, 216), keep_ratio=True), labels, pack]
classes = ('sky', 'building', 'pole', 'road', 'pavement', 'tree', 'sign', 'fence', 'car', 'pedestrian', 'bicyclist')
scenes = dict(type='MaskFolderDataset', data_root=data_root, metainfo=dict(classes=classes), ignore_values=(11,))
in_order = dict(type='DefaultSampler', shuffle=False)

total_batch_size = 2
train_dataloader = dict(
    batch_size=2,
    sampler=dict(type='InfiniteSampler'),
    dataset=dict(scenes, data_prefix=dict(img='train', masks='trainannot'), pipeline=train_pipeline),
)
val_dataloader = dict(
    sampler=in_order,
    dataset=dict(scenes, data_prefix=dict(img='val', masks='valannot'), pipeline=test_pipeline, test_mode=True),
)
test_dataloader = dict(
    sampler=in_order,
    dataset=dict(scenes, data_prefix=dict(img='test', masks='testannot'), pipeline=test_pipeline, test_mode=True),
)
val_evaluator = test_evaluator = dict(type='IoUMetric')

optim_wrapper = dict(optimizer=dict(lr=2e-3))
train_cfg = dict(by_epoch=False, max_iters=1200, val_interval=1200)
val_cfg = test_cfg = dict()
