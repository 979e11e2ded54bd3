_base_ = ['../faster_rcnn_plgvit_t_1x_bdd100k.py', '../_base_/pvtv2_b2.py']

model = dict(backbone=dict(_base_.baseline, _delete_=True), neck=dict(in_channels=[64, 128, 320, 512]))
