_base_ = '../init_540002f/masks.py'

sizes = dict(_delete_=True, embed_dims=8, depths=(1, 1, 1, 1), head_dim=4)
model = dict(
    backbone=dict(arch=sizes, global_window_size=4, init_cfg=None, out_indices=(0, 1)),
    neck=dict(in_channels=[8, 16], out_channels=8),
    decode_head=dict(in_channels=[8, 8], in_index=[0, 1], feature_strides=[4, 8], channels=8),
)
train_dataloader = dict(num_workers=0)
val_dataloader = dict(num_workers=0)
test_dataloader = dict(num_workers=0)
train_cfg = dict(val_interval=12)
optim_wrapper = dict(optimizer=dict(lr=0.02))
default_hooks = dict(logger=dict(interval=1))
randomness = dict(seed=0)
