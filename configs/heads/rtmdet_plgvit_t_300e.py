# Ours, not the paper's, and never trained to the end: RTMDet-s's neck and head, with its augmentation and schedule.
_base_ = ['mmdet::rtmdet/rtmdet_s_8xb32-300e_coco.py', '../_base_/plugin.py']

task = 'detection'

model = dict(
    # RGB, as this backbone's weights are trained. RTMDet's own backbone takes BGR.
    data_preprocessor=dict(mean=[123.675, 116.28, 103.53], std=[58.395, 57.12, 57.375], bgr_to_rgb=True),
    backbone=dict(_delete_=True, type='PLGViT', arch='tiny', drop_path_rate=0.2, out_indices=(1, 2, 3)),
    neck=dict(in_channels=[128, 256, 512]),
)

total_batch_size = 256
train_dataloader = dict(batch_size=16)
optim_wrapper = dict(
    constructor='MergedGroupsConstructor',
    optimizer=dict(lr=1e-3),  # as MMDetection lowers it for Swin and ConvNeXt
    paramwise_cfg=dict(custom_keys=dict(relative_position_bias_table=dict(decay_mult=0.0))),
)
_base_.param_scheduler[1].eta_min = 5e-5
