"""Trains and scores a small model on synthetic shapes, to show that the install works."""

from typing import Annotated

from .. import zoo
from ..outputs import OutputFolder
from .options import File, Option, validated
from .values import BOOLEAN, FOLDER

_TRAIN_IMAGES = 400
_VAL_IMAGES = 40


@validated
def demo(
    work_dir: Annotated[
        File | None,
        Option(FOLDER, 'the folder for the data, the model and the pictures (default: a new work_dirs/demo)'),
    ] = None,
    *,
    force: Annotated[bool, Option(BOOLEAN, 'replace an earlier demo in the folder')] = False,
) -> None:
    """Draw a synthetic dataset, train a small Mask R-CNN on it, and print its scores. Nothing is downloaded."""
    from ..config.loading import load_config
    from ..data.synthetic import draw_dataset
    from ..engine import running, testing

    work_dir = OutputFolder(work_dir, 'work_dirs/demo', ['data/', 'predictions/'], force).create()
    data_root = work_dir / 'data'
    print(f'Drawing synthetic shapes into {data_root}.', flush=True)
    draw_dataset(data_root, 'train', _TRAIN_IMAGES, seed=0)
    draw_dataset(data_root, 'val', _VAL_IMAGES, seed=1)

    cfg = load_config(zoo.DEMO_CONFIG, dict(work_dir=str(work_dir), restart=True), data_root)
    cfg.val_cfg = cfg.val_dataloader = cfg.val_evaluator = None
    running.train(cfg)

    checkpoint = work_dir / f'epoch_{cfg.train_cfg.max_epochs}.pth'
    pictures = work_dir / 'predictions'
    cfg.restart = False
    testing.for_testing(cfg, str(checkpoint))
    testing.set_pictures(cfg, False, str(pictures), 0)
    metrics = running.test(cfg)

    box_ap = metrics['coco/bbox_mAP_50']
    mask_ap = metrics['coco/segm_mAP_50']
    print('\nThe data is synthetic: these figures show that the install works, and say nothing about real photos.')
    print(f'On {_VAL_IMAGES} unseen images: box AP50 {box_ap:.3f}, mask AP50 {mask_ap:.3f}')
    print(f'Pictures (labels left, predictions right): {pictures}')
    print(f'Checkpoint: {checkpoint}')
