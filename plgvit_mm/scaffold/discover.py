"""Which layout a folder has. Where it has two, the user chooses."""

import os
from pathlib import Path

from ..datasets.images import UNREAD_SUFFIXES
from ..errors import UserError, some
from .coco_layout import find_coco
from .paired_layout import find_masks, find_voc, find_yolo
from .tree import Layout, Part, Tree, stem_of

TITLES = {
    'coco': 'COCO JSON',
    'voc': 'Pascal VOC',
    'yolo': 'YOLO text',
    'masks': 'images with index masks',
    'folders': 'a folder a class',
}
FORMATS_OF = {
    'detection': ('coco', 'voc', 'yolo'),
    'instances': ('coco', 'yolo'),
    'segmentation': ('masks',),
    'classification': ('folders',),
}
_FINDERS = dict(coco=find_coco, voc=find_voc, yolo=find_yolo, masks=find_masks)
_NO_CLASSES = {'images', 'imgs', 'img', 'jpegimages', 'masks', 'labels', 'annotations'}


def _find_folders(tree: Tree, asked: bool) -> Layout | None:
    def subfolders(folder: Path) -> list[Path]:
        inside = (path.relative_to(folder).parts for path in tree.images if path.is_relative_to(folder))
        return sorted({folder / parts[0] for parts in inside if len(parts) > 1})

    top = Path(os.path.commonpath([path.parent for path in tree.images]))
    children = subfolders(top)
    by_split = any(tree.named_split(child) for child in children if subfolders(child))
    parts = []
    for folder in children if by_split else [top]:
        names = [path.name.lower() for path in subfolders(folder)]
        plain = asked or not (_NO_CLASSES & set(names) or {'train', 'val', 'valid', 'test'} >= set(names))
        if names and plain:
            split = tree.named_split(folder) if by_split else None
            parts.append(Part(split, dict(data_prefix=dict(img=tree.relative(folder)))))
    return Layout('folders', parts) if parts else None


def _nothing(tree: Tree, formats: tuple[str, ...]) -> UserError:
    what = f'{len(tree.images):,} images, but no labels as {" or ".join(TITLES[kind] for kind in formats)}'
    remedy = 'Give the folder that holds both the images and the labels, whose files must share their names'
    if any(stem_of(path) in tree.folders_of for path in tree.files({'.json'})):
        remedy = 'A JSON file an image, as LabelMe writes, is not read: export the labels as COCO JSON'
    elif 'masks' in formats:
        remedy += '. Masks must be PNG, BMP or TIFF files; --labels FOLDER says where they are'
    return tree.unclear(what, remedy)


def discover(tree: Tree, task: str | None, wanted: str | None) -> Layout:
    unread = tree.files(UNREAD_SUFFIXES)
    note = f'{len(unread):,} files of a kind that cannot be read, such as {unread[0]}, are left out' if unread else ''
    if not tree.images:
        raise UserError(f'{tree.root}: no JPEG, PNG, BMP, TIFF or WebP image here. {note}'.strip())
    formats = FORMATS_OF[task] if task else tuple(TITLES)
    if wanted and wanted not in formats:
        raise UserError(f'--format {wanted} does not serve the task {task}, which takes {" or ".join(formats)}.')
    formats = (wanted,) if wanted else formats
    found = [layout for kind, find in _FINDERS.items() if kind in formats and (layout := find(tree))]
    if not found and 'folders' in formats:
        # Beside label files that could not be used, folders are not taken for classes unasked.
        asked, labels = formats == ('folders',), tree.files(('.json', '.xml', '.txt'))
        if asked or not any(stem_of(path) in tree.folders_of for path in labels):
            found = list(filter(None, [_find_folders(tree, asked)]))
    if not found:
        raise _nothing(tree, formats)
    if len(found) > 1:
        flags = ' or '.join(f'--format {layout.format}' for layout in found)
        raise tree.unclear(f'it holds labels as {some(TITLES[item.format] for item in found)}', f'Choose with {flags}')
    found[0].notes += [f'{note}.'] if note else []
    return found[0]
