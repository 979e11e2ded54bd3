"""The README's main config, and the options that make a run of it short enough for a test."""

from ..helpers import ROOT

CONFIG = ROOT / 'configs/mask_rcnn_plgvit_t_3x.py'

# Each split has a landscape image and then a portrait image, so the memory probe's batch has both.
SHORT_RUN = [
    'total_batch_size=2',
    'train_dataloader.dataset.indices=[0,4]',
    'val_dataloader.dataset.indices=[0,6]',
    'test_dataloader.dataset.indices=[0,6]',
    'default_hooks.logger.interval=1',
    # An untrained model has no score above the usual threshold, which would leave nothing to evaluate.
    'model.test_cfg.rcnn.score_thr=0.0',
    'model.test_cfg.rcnn.max_per_img=5',
]

# For a CPU. The crops are large enough to keep each image's orientation, so a portrait image is always taller
# than `largest_input`, as it is at full size.
_AUGMENTATIONS = 'train_dataloader.dataset.pipeline.3.transforms'
LESS_WORK = [
    'model.backbone.arch=nano',
    'model.neck.in_channels=[48,96,192,384]',
    'largest_input=(96,160)',
    f'{_AUGMENTATIONS}.0.0.scales=[(96,160)]',
    f'{_AUGMENTATIONS}.1.0.scales=[(96,160)]',
    f'{_AUGMENTATIONS}.1.1.crop_size=(120,160)',
    f'{_AUGMENTATIONS}.1.2.scales=[(96,160)]',
    'val_dataloader.dataset.pipeline.1.scale=(160,96)',
    'test_dataloader.dataset.pipeline.1.scale=(160,96)',
    'model.roi_head.bbox_head.fc_out_channels=32',
    'model.train_cfg.rpn_proposal.nms_pre=50',
    'model.train_cfg.rcnn.sampler.num=8',
    'model.test_cfg.rpn.nms_pre=50',
    'model.test_cfg.rpn.max_per_img=10',
]
