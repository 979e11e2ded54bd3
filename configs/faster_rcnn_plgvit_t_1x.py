_base_ = ['./_base_/faster_rcnn.py', 'mmdet::_base_/datasets/coco_detection.py']

task = 'detection'
