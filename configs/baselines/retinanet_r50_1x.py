_base_ = ['../retinanet_plgvit_t_1x.py', '../_base_/r50.py']

model = dict(
    backbone=dict(_base_.baseline, _delete_=True, out_indices=(1, 2, 3)), neck=dict(in_channels=[512, 1024, 2048])
)
