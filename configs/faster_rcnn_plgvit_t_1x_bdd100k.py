_base_ = ['./_base_/faster_rcnn.py', './_base_/bdd100k.py']

task = 'detection'

model = dict(roi_head=dict(bbox_head=dict(num_classes=10)))
