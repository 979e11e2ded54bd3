_base_ = [
    'mmdet::_base_/models/mask-rcnn_r50_fpn.py',
    'mmdet::_base_/datasets/coco_instance.py',
    './_base_/detection_1x.py',
]

task = 'instances'

model = dict(
    backbone=dict(_delete_=True, type='PLGViT', arch='tiny', drop_path_rate=0.2),
    neck=dict(in_channels=[64, 128, 256, 512]),
)

# A pass takes up to four images. On a GPU that cannot hold as many of this height and width, it takes fewer.
train_dataloader = dict(batch_size=4)
largest_input = (800, 1344)
