"""Telling masks from photos in a data folder, and pairing the two. Semantic and instance masks share this code."""

import re
from collections import defaultdict
from pathlib import Path

from ..discovery.dataset_files import DatasetFiles, Layout, stem_of
from ..discovery.pairing import Files, paired_layout, tag_of
from ..discovery.path_words import IMAGE_WORD, is_only
from ..file_index import name_parts, untagged
from ..mask_files import MASK_SUFFIXES, looks_like_mask
from . import cityscapes

SCALED_REMARK = 'masks are smaller or larger than their images, and are scaled to fit'

_MASK_FOLDER = re.compile(r'mask|label|annot|segm|truth|semantic|instance|(?<![a-z])(gt|seg|ann)', re.IGNORECASE)
_PREVIEW_FOLDER = re.compile('visuali[sz]|overlay|preview', re.IGNORECASE)
_INSTANCE_WORD = re.compile('SegmentationObject|instance', re.IGNORECASE)
# A tag is what a mask's name adds to its image's name.
_MASK_TAG = re.compile(
    r'_gt(Fine|Coarse)_\w+$'  # Cityscapes
    r'|[_.-](masks?|labels?|seg(mentation)?|gt|annot(ation)?|L|P)$'  # a suffix
    r'|^(mask|label|gt|seg)(?=[_.\d-])',  # a prefix
    re.IGNORECASE,
)


def find_mask_layout(data_files: DatasetFiles, format_name: str, instance_masks: bool) -> Layout | None:
    """Find the masks of a data folder, and pair them with their images.

    Args:
        data_files: The files of the data folder.
        format_name: The name of the format that will read the layout.
        instance_masks: Which kind to use if the folder has both: instance masks, or else semantic masks.

    Returns:
        The layout, or ``None`` if there are no masks that have images.
    """
    mask_sets = _find_mask_sets(data_files)
    if not mask_sets:
        return None
    if instance_masks and any(cityscapes.class_table(masks) for masks in mask_sets):
        raise data_files.ambiguity_error(
            'the instance masks of Cityscapes and KITTI are not supported', 'Use --task segmentation'
        )

    of_wanted_kind = [masks for masks in mask_sets if _named_as_instances(data_files, masks) == instance_masks]
    image_stems = {}
    for masks in cityscapes.preferred_masks(of_wanted_kind or list(mask_sets)):
        image_stems[masks] = {name_parts(untagged(path.stem, masks.tag))[-1] for path in mask_sets[masks]}

    # Even the masks that are not chosen must not be taken for photos.
    all_mask_files: set[Path] = set()
    for paths in mask_sets.values():
        all_mask_files.update(paths)
    layout = paired_layout(data_files, format_name, image_stems, 'masks', all_mask_files)
    if layout:
        layout.list_folder = 'Segmentation'
    return layout


def _find_mask_sets(data_files: DatasetFiles) -> dict[Files, list[Path]]:
    """Group the lossless image files by folder and tag, and return the groups that seem to be masks."""
    groups = defaultdict(list)
    for path in data_files.label_files(MASK_SUFFIXES):
        groups[Files(path.parent, tag_of(path.stem, _MASK_TAG))].append(path)
    return {group: paths for group, paths in groups.items() if _are_masks(data_files, group, paths)}


def _are_masks(data_files: DatasetFiles, group: Files, paths: list[Path]) -> bool:
    """Return whether a group of image files seems to be masks."""
    if data_files.labels:  # The user chose these files with --labels.
        return True
    if _PREVIEW_FOLDER.search(group.folder.name):
        return False
    if group.tag:
        return True
    folder_names = group.folder.relative_to(data_files.root).parts
    is_image_folder = any(is_only(IMAGE_WORD, name) for name in folder_names[-2:])
    if _MASK_FOLDER.search('/'.join(folder_names)) and not is_image_folder:
        return True
    return _are_masks_beside_photos(data_files, paths)


def _are_masks_beside_photos(data_files: DatasetFiles, paths: list[Path]) -> bool:
    """Return whether most of the first few files look like masks and lie beside a JPEG, as ``a.png`` by ``a.jpg``."""
    sample = paths[:5]
    beside_photo = [path for path in sample if path.parent / f'{stem_of(path)}.jpg' in data_files.spelled]
    if len(beside_photo) <= len(sample) / 2:
        return False
    mask_count = sum(looks_like_mask(path) for path in beside_photo)
    return mask_count > len(beside_photo) / 2


def _named_as_instances(data_files: DatasetFiles, masks: Files) -> bool:
    """Return whether the folder or the tag of some masks says that they are instance masks."""
    return _INSTANCE_WORD.search(data_files.relative(masks.folder) + masks.tag) is not None
