_base_ = '../init_540002f/yolo.py'

sizes = dict(_delete_=True, embed_dims=8, depths=(1, 1, 1, 1), head_dim=4)
model = dict(
    backbone=dict(arch=sizes, global_window_size=4, init_cfg=None, out_indices=(1, 2)),
    neck=dict(in_channels=[16, 32], out_channels=16, num_outs=2),
    bbox_head=dict(in_channels=16, feat_channels=16, stacked_convs=1, anchor_generator=dict(strides=[8, 16])),
    test_cfg=dict(max_per_img=4),
)
train_dataloader = dict(num_workers=0)
val_dataloader = dict(num_workers=0)
test_dataloader = dict(num_workers=0)
train_cfg = dict(val_interval=12)
optim_wrapper = dict(optimizer=dict(lr=0.02))
default_hooks = dict(logger=dict(interval=1))
randomness = dict(seed=0)
