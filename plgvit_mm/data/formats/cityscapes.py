"""The masks of Cityscapes and of KITTI's semantic benchmark, which score the same 19 classes."""

from ..discovery.pairing import Files

# The scored classes by their label id. A class's train id is its index in this order.
_CLASS_OF_LABEL_ID = {
    7: 'road',
    8: 'sidewalk',
    11: 'building',
    12: 'wall',
    13: 'fence',
    17: 'pole',
    19: 'traffic light',
    20: 'traffic sign',
    21: 'vegetation',
    22: 'terrain',
    23: 'sky',
    24: 'person',
    25: 'rider',
    26: 'car',
    27: 'truck',
    28: 'bus',
    31: 'train',
    32: 'motorcycle',
    33: 'bicycle',
}


def class_table(masks: Files) -> dict[int, str]:
    """Return the class name of each scored mask value. The table is empty for the masks of any other dataset."""
    if masks.tag.endswith('_labelTrainIds'):
        return dict(enumerate(_CLASS_OF_LABEL_ID.values()))
    is_kitti = masks.folder.name == 'semantic' and masks.folder.with_name('image_2').is_dir()
    if is_kitti or masks.tag.endswith('_labelIds'):
        return dict(_CLASS_OF_LABEL_ID)
    return {}


def preferred_masks(mask_sets: list[Files]) -> list[Files]:
    """Choose one of the forms in which these datasets store each mask. For other datasets, return all the sets."""
    chosen = [masks for masks in mask_sets if class_table(masks)]
    if not chosen:
        return mask_sets
    # Fine labels are better than coarse ones. labelTrainIds are made from labelIds, often for only some splits.
    for word in ('gtFine', 'labelIds'):
        with_word = [masks for masks in chosen if word in masks.tag]
        if with_word:
            chosen = with_word
    return chosen
