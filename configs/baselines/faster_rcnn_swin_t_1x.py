_base_ = ['../faster_rcnn_plgvit_t_1x.py', '../_base_/swin_t.py']

model = dict(backbone=dict(_base_.baseline, _delete_=True), neck=dict(in_channels=[96, 192, 384, 768]))
