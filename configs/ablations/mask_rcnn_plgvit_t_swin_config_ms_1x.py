_base_ = './mask_rcnn_plgvit_t_ms_1x.py'

model = dict(
    backbone=dict(arch=dict(_delete_=True, embed_dims=96, depths=(2, 2, 6, 2), head_dim=(48, 32, 32, 32))),
    neck=dict(in_channels=[96, 192, 384, 768]),
)
