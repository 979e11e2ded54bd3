_base_ = ['./_base_/retinanet.py', 'mmdet::_base_/datasets/coco_detection.py']

task = 'detection'
