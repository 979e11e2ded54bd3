_base_ = './narrow_plgvit_bccd.py'

model = dict(backbone=dict(_base_.narrow_swin, _delete_=True, out_indices=(1, 2, 3)))
