_base_ = '../init_540002f/coco.py'

sizes = dict(_delete_=True, embed_dims=8, depths=(1, 1, 1, 1), head_dim=4)
model = dict(
    backbone=dict(arch=sizes, global_window_size=4, init_cfg=None, out_indices=(0, 1)),
    neck=dict(in_channels=[8, 16], out_channels=8),
    rpn_head=dict(in_channels=8, feat_channels=8),
    roi_head=dict(
        bbox_roi_extractor=dict(out_channels=8),
        bbox_head=dict(in_channels=8, fc_out_channels=16),
        mask_roi_extractor=dict(out_channels=8),
        mask_head=dict(in_channels=8, conv_out_channels=8, num_convs=1),
    ),
    train_cfg=dict(rpn_proposal=dict(max_per_img=32), rcnn=dict(sampler=dict(num=16))),
    test_cfg=dict(rpn=dict(max_per_img=32), rcnn=dict(max_per_img=4)),
)
train_dataloader = dict(num_workers=0)
val_dataloader = dict(num_workers=0)
test_dataloader = dict(num_workers=0)
train_cfg = dict(val_interval=12)
optim_wrapper = dict(optimizer=dict(lr=0.02))
default_hooks = dict(logger=dict(interval=1))
randomness = dict(seed=0)
