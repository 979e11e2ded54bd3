"""Finding the layouts that have a label file an image: Pascal VOC, YOLO and index masks."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from ..datasets.index import name_parts
from ..datasets.masks import MASK_SUFFIXES
from ..datasets.own import read_lines
from ..datasets.yolo import looks_like_labels
from ..errors import some
from .tree import Layout, Part, Tree, stem_of

_MASK_FOLDER = re.compile(r'mask|label|annot|segm|truth|(?<![a-z])(gt|seg|ann)', re.IGNORECASE)
_MASK_TAG = re.compile(r'[_.-](masks?|labels?|seg(mentation)?|gt|annot(ation)?|L|P)$', re.IGNORECASE)
_LIST = re.compile(r'(train|training|trainval|val|valid|validation|test)[\d_]*', re.IGNORECASE)

Pair = tuple[Path, Path, str]  # the images' folder, the labels' folder, and the tag after a label file's stem


def _pair(tree: Tree, folder: Path, stems: Sequence[str], tag: str, avoid: Sequence[Path]) -> Pair | None:
    """The folder that holds the images of a folder of labels. Subfolders that both have are dropped from both."""
    votes = Counter(found for stem in stems for found in tree.folders_of.get(stem, ()) if found not in avoid)
    likely = [found for found, count in votes.items() if 2 * count >= len(stems)]
    if not likely:
        return None
    images = max(likely, key=lambda found: (tree.affinity(folder, found)[:2], votes[found], found))
    while images.name == folder.name and tree.root not in (images, folder) and not tree.named_split(images):
        images, folder = images.parent, folder.parent
    return images, folder, tag


def _pairs(tree: Tree, files: list[Path], masks: bool = False) -> list[Pair]:
    groups = defaultdict(list)
    for path in files:
        tag = found[0] if masks and (found := _MASK_TAG.search(path.stem)) else ''
        groups[path.parent, tag].append(stem_of(path).removesuffix(tag.casefold()))
    avoid = [folder for folder, tag in groups if masks and not tag]  # masks are image files too
    pairs = sorted({pair for (top, tag), stems in groups.items() if (pair := _pair(tree, top, stems, tag, avoid))})
    for images in {pair[0] for pair in pairs}:
        if len(rivals := [f'{tree.relative(top)}/*{tag}' for found, top, tag in pairs if found == images]) > 1:
            what = f'{some(rivals, 5)} all label the images in {tree.relative(images)}'
            raise tree.unclear(what, 'Choose with --labels FOLDER')
    return pairs


def _lists(tree: Tree, images: Path, usual_folder: str) -> dict[str, Path]:
    """The text files that list each split's images."""
    lists = {}
    candidates = [path for path in tree.files({'.txt'}) if _LIST.fullmatch(path.stem) or path.name in str(tree.yaml)]
    # The last wins: Pascal VOC has lists for each task, and trainval holds val.
    for path in sorted(candidates, key=lambda path: (path.parent.name == usual_folder, 'trainval' not in path.stem)):
        folders = (folder for line in read_lines(path) for folder in tree.folders_of.get(name_parts(line)[-1], ()))
        if (split := tree.named_split(path)) and any(folder.is_relative_to(images) for folder in folders):
            lists[split] = path
    if 'train' in lists and 'trainval' in lists['train'].stem:
        lists.pop('val', None)
    return lists if 'train' in lists else {}


def _layout(tree: Tree, kind: str, pairs: list[Pair]) -> Layout | None:
    parts = []
    for images, labels, tag in pairs:
        prefix = {'img': tree.relative(images), 'masks' if kind == 'masks' else 'labels': tree.relative(labels)}
        arguments = dict(data_prefix=prefix, **({'mask_tag': tag} if tag else {}))
        split = tree.split_of(images, labels)
        lists = {} if split else _lists(tree, images, 'Segmentation' if kind == 'masks' else 'Main')
        parts += [Part(name, dict(ann_file=tree.relative(path), **arguments)) for name, path in lists.items()]
        parts += [] if lists else [Part(split, arguments)]
    return Layout(kind, parts) if parts else None


def find_voc(tree: Tree) -> Layout | None:
    return _layout(tree, 'voc', _pairs(tree, tree.label_files({'.xml'})))


def find_yolo(tree: Tree) -> Layout | None:
    files = [path for path in tree.label_files({'.txt'}) if looks_like_labels(path)]
    if files and 'kpt_shape' in tree.yaml:
        raise tree.unclear(f'{tree.yaml_path} describes keypoints', 'Export boxes or polygons alone')
    return _layout(tree, 'yolo', _pairs(tree, files))


def find_masks(tree: Tree) -> Layout | None:
    def is_mask(path: Path) -> bool:
        folders = path.parent.relative_to(tree.root).parts
        among_images = any(re.fullmatch('(jpeg)?(images?|imgs?|img_dir)', name.lower()) for name in folders[-2:])
        named = not among_images and _MASK_FOLDER.search('/'.join(folders)) and 'SegmentationObject' not in folders
        return bool(tree.labels or named or _MASK_TAG.search(path.stem))

    return _layout(tree, 'masks', _pairs(tree, list(filter(is_mask, tree.label_files(MASK_SUFFIXES))), masks=True))
