_base_ = ['./_base_/faster_rcnn.py', './_base_/agar.py']

task = 'detection'

# A plate holds up to 300 colonies, and the inherited limits would stop at 100.
model = dict(
    roi_head=dict(bbox_head=dict(num_classes=5)),
    test_cfg=dict(rpn=dict(nms_pre=4000, max_per_img=3000), rcnn=dict(max_per_img=1000)),
)
