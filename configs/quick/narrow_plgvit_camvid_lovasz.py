# CamVid with a Lovász term, which gives the rare classes as much weight as the common ones.
_base_ = './narrow_plgvit_camvid.py'

model = dict(decode_head=dict(loss_decode=[dict(type='CrossEntropyLoss'), dict(type='LovaszLoss', reduction='none')]))
