# A narrow classifier on five classes of EuroSAT at 64×64. docs/evidence.md has the data's layout and the scores.
_base_ = '../_base_/quick.py'
default_scope = 'mmpretrain'

model = dict(
    type='ImageClassifier',
    backbone=dict(_base_.narrow_plgvit, out_indices=(3,)),
    neck=dict(type='GlobalAveragePooling'),
    head=dict(
        type='LinearClsHead',
        num_classes=5,
        in_channels=256,
        loss=dict(type='LabelSmoothLoss', label_smooth_val=0.1, mode='original'),
    ),
)
data_preprocessor = dict(num_classes=5, mean=[123.675, 116.28, 103.53], std=[58.395, 57.12, 57.375], to_rgb=True)

data_root = 'data/eurosat5'
load, pack = dict(type='LoadImageFromFile'), dict(type='PackInputs')
train_pipeline = [
    load,
    dict(type='RandomResizedCrop', scale=64, crop_ratio_range=(0.5, 1.0)),
    dict(type='RandomFlip', prob=0.75, direction=['horizontal', 'vertical', 'diagonal']),
    pack,
]
classes = ('Forest', 'Industrial', 'Pasture', 'Residential', 'River')
tiles = dict(type='ClassFolderDataset', data_root=data_root, metainfo=dict(classes=classes))

total_batch_size = 16
train_dataloader = dict(
    batch_size=16,
    sampler=dict(type='InfiniteSampler'),
    dataset=dict(tiles, data_prefix=dict(img='train'), pipeline=train_pipeline),
)
val_dataloader = test_dataloader = dict(
    batch_size=16,
    sampler=dict(type='DefaultSampler', shuffle=False),
    dataset=dict(tiles, data_prefix=dict(img='val'), pipeline=[load, pack], test_mode=True),
)
val_evaluator = test_evaluator = dict(type='Accuracy')

optim_wrapper = dict(optimizer=dict(lr=5e-4))
train_cfg = dict(by_epoch=False, max_iters=800, val_interval=800)
val_cfg = test_cfg = dict()
