_base_ = ['./_base_/retinanet.py', './_base_/bdd100k.py']

task = 'detection'

model = dict(bbox_head=dict(num_classes=10))
