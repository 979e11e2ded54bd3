"""Finding COCO JSON files, and the folder of each one's images."""

import os
from collections import Counter
from pathlib import Path
from typing import Any

from ..datasets.boxes import record
from ..datasets.index import name_parts
from ..errors import UserError, some
from ..files import read_json
from .tree import Layout, Part, Tree, split_in, stem_of

_OTHER_TASKS = ('captions_', 'person_keypoints_', 'panoptic_', 'stuff_', 'image_info_')  # in COCO's own download


def _image_folder(tree: Tree, path: Path, images: list[Any]) -> Path:
    with record(path, 'images'):
        names = [name_parts(image['file_name']) for image in images]
    tops = []
    for parts in names:
        found = set()
        for folder in tree.folders_of.get(parts[-1], ()):
            for part in parts[-2::-1]:  # the folders in file_name lie below the one that is sought
                if folder == tree.root or name_parts(folder.name, ()) != (part,):
                    break
                folder = folder.parent
            found.add(folder)
        tops.append(found)
    votes = Counter(folder for found in tops for folder in found)
    if not votes:
        raise UserError(f'{path}: none of its images is below {tree.root}. The first is {images[0]["file_name"]!r}.')
    # Splits often number their images alike, so a folder of the right split comes before a fuller one.
    split = tree.split_of(path)
    best = max(votes, key=lambda top: (tree.split_of(top) in (split, None), votes[top], tree.affinity(path, top), top))
    elsewhere = [
        top for found in tops if best not in found for top in found if tree.split_of(top) == tree.split_of(best)
    ]
    return Path(os.path.commonpath([best, *elsewhere]))


def find_coco(tree: Tree) -> Layout | None:
    files = [path for path in tree.label_files({'.json'}) if stem_of(path) not in tree.folders_of]
    if any(path.name.startswith('instances_') for path in files):
        files = [path for path in files if not path.name.startswith(_OTHER_TASKS)]
    layout, seen = Layout('coco', []), {}
    for path in files:
        content = read_json(path)
        if not isinstance(content, dict) or not {'images', 'annotations'} & set(content):
            continue
        if not content.get('annotations') or not content.get('images'):
            layout.notes.append(f'{tree.relative(path)} has no labels, and is left out.')
            continue
        folder = _image_folder(tree, path, content['images'])
        split = split_in(path.stem) or tree.split_of(path, folder)
        seen[path] = split, {(folder, image['file_name']) for image in content['images']}
        layout.parts.append(
            Part(split, dict(ann_file=tree.relative(path), data_prefix=dict(img=tree.relative(folder))))
        )
    for path, (split, images) in seen.items():
        if len(rivals := [tree.relative(p) for p, (s, others) in seen.items() if s == split and images & others]) > 1:
            raise tree.unclear(f'{some(rivals, 5)} label the same images', f'Choose with --labels {path} ...')
    return layout if layout.parts else None
