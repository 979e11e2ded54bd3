_base_ = ['mmdet::_base_/models/retinanet_r50_fpn.py', './detection_1x.py']

# RetinaNet does not use stride 4. An output that nothing reads would have a norm with no gradient, which DDP refuses.
model = dict(
    backbone=dict(_delete_=True, type='PLGViT', arch='tiny', drop_path_rate=0.2, out_indices=(1, 2, 3)),
    neck=dict(in_channels=[128, 256, 512], start_level=0),
)
