# Ours, not the paper's, and never trained to the end: MMDetection's Mask2Former, for COCO's instances.
_base_ = ['mmdet::mask2former/mask2former_r50_8xb2-lsj-50e_coco.py', '../_base_/plugin.py']

task = 'instances'

model = dict(
    backbone=dict(_delete_=True, type='PLGViT', arch='tiny', drop_path_rate=0.3),
    panoptic_head=dict(in_channels=[64, 128, 256, 512]),
)

total_batch_size = 16
optim_wrapper = dict(
    constructor='MergedGroupsConstructor',
    paramwise_cfg=dict(
        _delete_=True,
        backbone_lr_mult=0.1,
        norm_decay_mult=0.0,
        custom_keys={
            name: dict(decay_mult=0.0)
            for name in ('relative_position_bias_table', 'query_embed', 'query_feat', 'level_embed')
        },
    ),
)

# The inherited prefixes also name the panoptic masks, which this model does not read.
train_dataloader = dict(dataset=dict(data_prefix=dict(_delete_=True, img='train2017/')))
val_dataloader = test_dataloader = dict(dataset=dict(data_prefix=dict(_delete_=True, img='val2017/')))
