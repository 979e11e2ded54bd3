# Table 5's last row: the whole model, on the 1× schedule with multi-scale training.
_base_ = '../_base_/mask_rcnn_multiscale.py'
