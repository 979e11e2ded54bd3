# tiny.pth is one epoch of this config at 7a4abcf, on the `shapes` fixture, and tiny.json is what it predicted there.
# The classes are not in the label file's order.
_base_ = 'plgvit_mm::demo_shapes.py'

model = dict(
    backbone=dict(arch=dict(embed_dims=8, depths=(1, 1, 1, 1), head_dim=4), global_window_size=4, out_indices=(0, 1)),
    neck=dict(in_channels=[8, 16], out_channels=8),
    rpn_head=dict(in_channels=8, feat_channels=8),
    roi_head=dict(
        bbox_roi_extractor=dict(out_channels=8),
        bbox_head=dict(in_channels=8, fc_out_channels=8),
        mask_roi_extractor=dict(out_channels=8),
        mask_head=dict(in_channels=8, conv_out_channels=8, num_convs=1),
    ),
    test_cfg=dict(rcnn=dict(max_per_img=5)),
)
classes = dict(dataset=dict(metainfo=dict(classes=('triangle', 'disc', 'square'))))
train_dataloader = val_dataloader = test_dataloader = classes
