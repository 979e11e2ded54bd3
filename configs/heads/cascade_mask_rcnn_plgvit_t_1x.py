# Ours, not the paper's, and never trained to the end: Cascade Mask R-CNN with the paper's 1x recipe.
_base_ = [
    'mmdet::_base_/models/cascade-mask-rcnn_r50_fpn.py',
    'mmdet::_base_/datasets/coco_instance.py',
    '../_base_/detection_1x.py',
]

task = 'instances'

model = dict(
    backbone=dict(_delete_=True, type='PLGViT', arch='tiny', drop_path_rate=0.2),
    neck=dict(in_channels=[64, 128, 256, 512]),
)
