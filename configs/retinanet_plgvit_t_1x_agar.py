_base_ = ['./_base_/retinanet.py', './_base_/agar.py']

task = 'detection'

# A plate holds up to 300 colonies, and the inherited limits would stop at 100.
model = dict(bbox_head=dict(num_classes=5), test_cfg=dict(nms_pre=10000, max_per_img=1000))
