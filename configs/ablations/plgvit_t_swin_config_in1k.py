_base_ = '../plgvit_t_in1k.py'

model = dict(
    backbone=dict(arch=dict(_delete_=True, embed_dims=96, depths=(2, 2, 6, 2), head_dim=(48, 32, 32, 32))),
    head=dict(in_channels=768),
)
