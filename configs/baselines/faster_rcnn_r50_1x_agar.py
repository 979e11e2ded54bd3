_base_ = ['../faster_rcnn_plgvit_t_1x_agar.py', '../_base_/r50.py']

model = dict(backbone=dict(_base_.baseline, _delete_=True), neck=dict(in_channels=[256, 512, 1024, 2048]))
