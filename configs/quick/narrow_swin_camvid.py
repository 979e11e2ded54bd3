_base_ = './narrow_plgvit_camvid.py'

model = dict(backbone=dict(_base_.narrow_swin, _delete_=True, out_indices=(0, 1, 2, 3)))
