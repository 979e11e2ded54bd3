# One stage of the training of `plgvit_mm::nano-detector`. Its model card, plgvit_mm/pretrained/README.md, has the
# commands. The model is the detector that `plgvit init` writes, with COCO's 80 classes and a feature loss.
_base_ = './_base_/gfl.py'

model = dict(
    type='FeatureLossGFL',
    teacher_channels=384,
    feature_loss_weight=2.0,
    backbone=dict(init_cfg=dict(type='Pretrained', checkpoint='plgvit_mm::nano')),
    bbox_head=dict(type='PartialLabelGFLHead'),
)

# tools/prepare_photos.py and tools/cache_teacher.py write this folder.
data_root = 'data/photos'
photos = dict(type='CocoDataset', data_root=data_root, data_prefix=dict(img='images/'))
voc_labels = [0, 1, 2, 3, 4, 5, 6, 8, 14, 15, 16, 17, 18, 19, 39, 56, 57, 58, 60, 62]

# The crop has the shape of most photos, so little time is spent on padding.
augmentation = [
    dict(type='LoadImageFromFile'),
    dict(type='LoadAnnotations', with_bbox=True),
    dict(type='RandomResize', scale=(288, 224), ratio_range=(0.7, 1.25), keep_ratio=True),
    dict(type='RandomCrop', crop_size=(256, 192), allow_negative_crop=True),
    dict(type='FilterAnnotations', min_gt_bbox_wh=(3, 3), keep_empty=False),
    dict(type='RandomFlip', prob=0.5),
    dict(type='LoadTeacherFeatures'),
]
meta_keys = ('img_path', 'ori_shape', 'img_shape', 'teacher_features')
coco_pipeline = [*augmentation, dict(type='PackDetInputs', meta_keys=meta_keys)]
voc_pipeline = [
    *augmentation,
    dict(type='MarkLabelledClasses', labels=voc_labels),
    dict(type='PackDetInputs', meta_keys=(*meta_keys, 'labelled_classes')),
]
test_pipeline = [
    dict(type='LoadImageFromFile'),
    dict(type='Resize', scale=(320, 320), keep_ratio=True),
    dict(type='LoadAnnotations', with_bbox=True),
    dict(type='PackDetInputs', meta_keys=('img_id', 'img_path', 'ori_shape', 'img_shape', 'scale_factor', 'instances')),
]

total_batch_size = 32
train_dataloader = dict(
    batch_size=8,
    dataset=dict(
        _delete_=True,
        type='ConcatDataset',
        datasets=[
            dict(photos, ann_file='voc_train.json', pipeline=voc_pipeline),
            dict(photos, ann_file='coco_train.json', pipeline=coco_pipeline),
        ],
    ),
)
val_dataloader = dict(
    dataset=dict(photos, _delete_=True, ann_file='coco_val.json', pipeline=test_pipeline, test_mode=True)
)
test_dataloader = dict(
    dataset=dict(photos, _delete_=True, ann_file='voc_val.json', pipeline=test_pipeline, test_mode=True)
)
val_evaluator = dict(_delete_=True, type='InstanceMetric', metric='bbox')
test_evaluator = val_evaluator

# The learning rate stays level, so that another stage can follow. Averaging the weights gives much of what a decay
# would. `--time` sets the length of a stage.
train_cfg = dict(_delete_=True, type='IterBasedTrainLoop', max_iters=3000, val_interval=1000)
optim_wrapper = dict(
    optimizer=dict(type='MuonAdamW', lr=0.004),
    paramwise_cfg=dict(backbone_lr_mult=0.4, bias_decay_mult=0.0),
    clip_grad=dict(max_norm=5.0),
)
param_scheduler = [dict(type='LinearLR', start_factor=0.01, by_epoch=False, end=30)]
custom_hooks = [dict(type='EMAHook', momentum=0.005, priority=49)]
default_hooks = dict(checkpoint=dict(by_epoch=False, interval=250, max_keep_ckpts=3))
log_processor = dict(by_epoch=False)
