# The last stage of the training of `plgvit_mm::nano-detector`. The crops are larger, which suits the sizes at which
# the detector is used, and the learning rate falls to zero.
_base_ = './pretrain_nano_detector.py'

for photo_set in _base_.train_dataloader.dataset.datasets:
    for transform in photo_set.pipeline:
        if transform.type == 'RandomResize':
            transform.scale = (432, 336)
        if transform.type == 'RandomCrop':
            transform.crop_size = (384, 288)

param_scheduler = [
    dict(type='LinearLR', start_factor=0.01, by_epoch=False, end=30),
    dict(type='PolyLR', power=1.0, eta_min=0.0, by_epoch=False),
]
