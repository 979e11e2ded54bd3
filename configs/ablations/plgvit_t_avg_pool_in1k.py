_base_ = '../plgvit_t_in1k.py'

model = dict(backbone=dict(pooling='avg'))
