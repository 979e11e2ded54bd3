# Ours, not the paper's, and never trained to the end: MMDetection's four-scale DINO.
_base_ = ['mmdet::dino/dino-4scale_r50_8xb2-12e_coco.py', '../_base_/plugin.py']

task = 'detection'

model = dict(
    backbone=dict(_delete_=True, type='PLGViT', arch='tiny', drop_path_rate=0.2, out_indices=(1, 2, 3)),
    neck=dict(in_channels=[128, 256, 512]),
)

total_batch_size = 16
optim_wrapper = dict(
    constructor='MergedGroupsConstructor',
    paramwise_cfg=dict(
        _delete_=True, backbone_lr_mult=0.1, custom_keys=dict(relative_position_bias_table=dict(decay_mult=0.0))
    ),
)
