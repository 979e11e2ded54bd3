#!/usr/bin/env python3
"""Gather the photos that configs/pretrain_nano_detector.py trains on, and write their labels as COCO JSON.

plgvit_mm/pretrained/README.md says where the photos come from. Every 25th photo is held out.
"""

import argparse
import json
import shutil
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

from PIL import Image

HOLD_OUT_EVERY = 25
COCO_NAME_OF_VOC_CLASS = {
    'aeroplane': 'airplane',
    'diningtable': 'dining table',
    'motorbike': 'motorcycle',
    'pottedplant': 'potted plant',
    'sofa': 'couch',
    'tvmonitor': 'tv',
}


@dataclass(frozen=True)
class Box:
    """One object. Its position and size are in pixels."""

    label: int
    left: float
    top: float
    width: float
    height: float


@dataclass(frozen=True)
class Photo:
    """An image file and its objects."""

    path: Path
    boxes: list[Box]


def coco_classes() -> list[str]:
    """Return COCO's 80 class names, in the order that YOLO's label files number them."""
    import plgvit_mm  # noqa: F401, I001  MMDetection needs it where mmcv is not compiled
    from mmdet.datasets import CocoDataset

    return list(CocoDataset.METAINFO['classes'])


def read_voc(folder: Path, classes: list[str]) -> list[Photo]:
    """Read a Pascal VOC folder. Difficult objects are kept, because COCO labels such objects too."""
    photos = []
    for label_file in sorted(folder.glob('Annotations/*.xml')):
        boxes = []
        for element in ElementTree.parse(label_file).findall('object'):
            name = element.findtext('name', '')
            label = classes.index(COCO_NAME_OF_VOC_CLASS.get(name, name))
            # Pascal VOC counts pixels from 1.
            left = float(element.findtext('bndbox/xmin', '')) - 1
            top = float(element.findtext('bndbox/ymin', '')) - 1
            width = float(element.findtext('bndbox/xmax', '')) - left
            height = float(element.findtext('bndbox/ymax', '')) - top
            boxes.append(Box(label, left, top, width, height))
        photos.append(Photo(folder / 'JPEGImages' / f'{label_file.stem}.jpg', boxes))
    return photos


def read_yolo_boxes(label_file: Path, image_file: Path) -> list[Box]:
    """Read a YOLO label file, whose numbers are fractions of the image's size."""
    with Image.open(image_file) as image:
        image_width, image_height = image.size
    boxes = []
    for line in label_file.read_text().splitlines():
        label, centre_x, centre_y, width, height = map(float, line.split())
        left = (centre_x - width / 2) * image_width
        top = (centre_y - height / 2) * image_height
        boxes.append(Box(int(label), left, top, width * image_width, height * image_height))
    return boxes


def read_coco(image_folders: list[Path], label_folder: Path) -> list[Photo]:
    """Pair COCO's photos with YOLO label files by image id. A photo that is in several folders is taken once."""
    label_files = {path.stem: path for path in label_folder.rglob('*.txt')}
    photos = {}
    for folder in image_folders:
        for path in sorted(folder.rglob('*.jpg')):
            image_id = path.stem.rpartition('_')[2]
            if image_id in label_files and image_id not in photos:
                photos[image_id] = Photo(path, read_yolo_boxes(label_files[image_id], path))
    return [photos[image_id] for image_id in sorted(photos)]


def write_split(photos: list[Photo], classes: list[str], out: Path, name: str) -> None:
    """Copy the photos into ``out/images``, and write their labels to ``out/NAME.json``."""
    images = []
    annotations: list[dict[str, object]] = []
    for image_id, photo in enumerate(photos):
        shutil.copyfile(photo.path, out / 'images' / photo.path.name)
        with Image.open(photo.path) as image:
            images.append(dict(id=image_id, file_name=photo.path.name, width=image.width, height=image.height))
        for box in photo.boxes:
            annotation = dict(
                id=len(annotations) + 1,
                image_id=image_id,
                category_id=box.label + 1,
                bbox=[box.left, box.top, box.width, box.height],
                area=box.width * box.height,
                iscrowd=0,
            )
            annotations.append(annotation)
    categories = [dict(id=label + 1, name=class_name) for label, class_name in enumerate(classes)]
    (out / f'{name}.json').write_text(json.dumps(dict(images=images, annotations=annotations, categories=categories)))
    print(f'{name}: {len(images):,} photos with {len(annotations):,} objects')


def main() -> None:
    """Run the command."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('out', type=Path, help='the folder to create')
    parser.add_argument('--voc', type=Path, nargs='+', required=True, help='folders with JPEGImages and Annotations')
    parser.add_argument('--coco', type=Path, nargs='+', required=True, help="folders of COCO's photos, largest first")
    parser.add_argument('--coco-labels', type=Path, required=True, help="a folder of COCO's labels as YOLO text")
    args = parser.parse_args()
    if args.out.exists():
        parser.error(f'{args.out} exists. Name a new folder.')
    for folder in [*args.voc, *args.coco, args.coco_labels]:
        if not folder.is_dir():
            parser.error(f'{folder} is not a folder.')

    classes = coco_classes()
    voc_photos = []
    for folder in args.voc:
        voc_photos += read_voc(folder, classes)
    coco_photos = read_coco(args.coco, args.coco_labels)

    (args.out / 'images').mkdir(parents=True)
    for source, photos in (('voc', voc_photos), ('coco', coco_photos)):
        training = [photo for index, photo in enumerate(photos) if index % HOLD_OUT_EVERY != 0]
        write_split(training, classes, args.out, f'{source}_train')
        write_split(photos[::HOLD_OUT_EVERY], classes, args.out, f'{source}_val')


if __name__ == '__main__':
    main()
