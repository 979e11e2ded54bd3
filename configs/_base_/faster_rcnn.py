_base_ = ['mmdet::_base_/models/faster-rcnn_r50_fpn.py', './detection_1x.py']

model = dict(
    backbone=dict(_delete_=True, type='PLGViT', arch='tiny', drop_path_rate=0.2),
    neck=dict(in_channels=[64, 128, 256, 512]),
)
