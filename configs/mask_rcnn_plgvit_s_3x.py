_base_ = './mask_rcnn_plgvit_t_3x.py'

model = dict(backbone=dict(arch='small'), neck=dict(in_channels=[96, 192, 384, 768]))
