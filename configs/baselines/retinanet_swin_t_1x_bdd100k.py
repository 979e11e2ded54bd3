_base_ = ['../retinanet_plgvit_t_1x_bdd100k.py', '../_base_/swin_t.py']

model = dict(
    backbone=dict(_base_.baseline, _delete_=True, out_indices=(1, 2, 3)), neck=dict(in_channels=[192, 384, 768])
)
