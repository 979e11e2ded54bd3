_base_ = ['../retinanet_plgvit_t_1x_bdd100k.py', '../_base_/pvtv2_b2.py']

model = dict(
    backbone=dict(_base_.baseline, _delete_=True, out_indices=(1, 2, 3)), neck=dict(in_channels=[128, 320, 512])
)
