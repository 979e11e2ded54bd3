"""Each family of models, cut down so that it takes a step and is scored in seconds."""

from pathlib import Path

from plgvit_mm.config.loading import datasets_of, load_config

WIDTHS = [16, 32, 64, 128]
DETECTORS = (
    *('mask_rcnn_plgvit_t_1x', 'retinanet_plgvit_t_1x', 'cascade_mask_rcnn_plgvit_t_1x', 'dino_plgvit_t_12e'),
    *('rtmdet_plgvit_t_300e', 'mask2former_plgvit_t_50e'),
)
_SMALLER = dict(
    num_layers=1, num_queries=20, num_dn_queries=4, feedforward_channels=32, fc_out_channels=32,
    num=16, max_per_img=20, max_per_image=20, nms_pre=50, num_convs=1, stacked_convs=1, score_thr=0.0,
)  # fmt: skip


def _cut_down(node):
    for key, value in node.items() if isinstance(node, dict) else enumerate(node) if isinstance(node, list) else ():
        if key in _SMALLER:
            node[key] = _SMALLER[key]
        elif key in ('scale', 'size', 'crop_size', 'img_scale', 'largest_input') and isinstance(value, (tuple, list)):
            node[key] = (96, 96)
        elif key == 'scales' and isinstance(value[0], (tuple, list)):
            node[key] = [(96, 96)]
        elif key == 'ratio_range':
            node[key] = (1.0, 1.2)
        else:
            _cut_down(value)


def small_detector(name, shapes):
    """Write a config of that shipped one, for the `shapes` fixture, and return its path."""
    cfg = load_config(name, data_root=shapes)
    _cut_down(cfg._cfg_dict)
    cfg.model.backbone.arch = dict(embed_dims=16, depths=(1, 1, 1, 1), head_dim=8)
    reader = cfg.model.get('neck') or cfg.model.panoptic_head
    reader.in_channels = WIDTHS[-len(reader.in_channels) :]
    for split in ('train', 'val', 'test'):
        cfg[f'{split}_dataloader'].update(num_workers=0, pin_memory=False, batch_size=2)
        for dataset in datasets_of(cfg, split):
            dataset.update(metainfo=dict(classes=('disc', 'square', 'triangle')), indices=2)
    cfg.update(total_batch_size=2, param_scheduler=[], custom_hooks=[], randomness=dict(seed=0))
    cfg.train_cfg = dict(type='EpochBasedTrainLoop', max_epochs=1)
    cfg.default_hooks.checkpoint = dict(type='CheckpointHook', interval=1)
    cfg.log_processor.by_epoch = True
    text = cfg.pretty_text
    for key in ('num_classes', 'num_things_classes'):
        text = text.replace(f'{key}=80', f'{key}=3')
    if 'panoptic_head' in cfg.model:
        text += 'model["panoptic_head"]["loss_cls"]["class_weight"] = [1, 1, 1, 0.1]\n'
    Path(f'small_{name}.py').write_text(text)
    return Path(f'small_{name}.py')
