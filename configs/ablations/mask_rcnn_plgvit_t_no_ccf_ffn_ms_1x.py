_base_ = './mask_rcnn_plgvit_t_ms_1x.py'

model = dict(backbone=dict(ffn='mlp'))
