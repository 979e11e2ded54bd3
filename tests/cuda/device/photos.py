"""Small datasets with landscape and portrait images: from the real samples, or drawn where there are none."""

import json

import numpy as np
from PIL import Image, ImageDraw

# The widths and heights of coco_tiny's first images, so that an index has the same orientation in both datasets.
COCO_SIZES = dict(
    train=[(640, 360), (640, 480), (500, 336), (556, 640), (426, 640), (480, 640)],
    val=[(640, 427), (352, 230), (640, 428), (640, 480), (640, 388), (640, 511), (427, 640)],
)


def _polygon(width, height):
    """Return the corners of the one object of a drawn image, as x, y, x, y and so on."""
    left = width // 4
    right = 3 * width // 4
    top = height // 4
    bottom = 3 * height // 4
    return [left, top, right, top, width // 2, bottom]


def _draw_image(width, height):
    noise = np.random.default_rng(width + height).integers(0, 128, (8, 8, 3), np.uint8)
    image = Image.fromarray(noise).resize((width, height))
    ImageDraw.Draw(image).polygon(_polygon(width, height), fill=(250, 200, 150))
    return image


def draw_coco(root):
    """Write a dataset in COCO's layout, with COCO's classes and one object in each image."""
    from mmdet.datasets import CocoDataset

    categories = []
    for index, name in enumerate(CocoDataset.METAINFO['classes']):
        categories.append(dict(id=index + 1, name=name))

    (root / 'annotations').mkdir()
    for split, sizes in COCO_SIZES.items():
        (root / f'{split}2017').mkdir()
        images = []
        annotations = []
        for image_id, (width, height) in enumerate(sizes, start=1):
            file_name = f'{split}_{image_id}.jpg'
            _draw_image(width, height).save(root / f'{split}2017' / file_name)
            images.append(dict(id=image_id, file_name=file_name, width=width, height=height))
            annotation = dict(
                id=image_id,
                image_id=image_id,
                category_id=1,
                bbox=[width // 4, height // 4, width // 2, height // 2],
                segmentation=[_polygon(width, height)],
                area=width * height // 8,
                iscrowd=0,
            )
            annotations.append(annotation)
        labels = dict(info={}, images=images, annotations=annotations, categories=categories)
        (root / f'annotations/instances_{split}2017.json').write_text(json.dumps(labels))


def draw_segmented_image():
    """Return a landscape image and its mask of classes."""
    size = (500, 364)
    mask = Image.new('L', size, color=1)
    ImageDraw.Draw(mask).polygon(_polygon(*size), fill=2)
    return _draw_image(*size), mask


def write_ade20k(root, image, mask):
    """Write a dataset in ADE20K's layout. Each split has the image, and the image turned by 90 degrees."""
    for split in ('training', 'validation'):
        for folder, picture, suffix in (('images', image, 'jpg'), ('annotations', mask, 'png')):
            target = root / folder / split
            target.mkdir(parents=True)
            picture.save(target / f'landscape.{suffix}')
            picture.transpose(Image.Transpose.ROTATE_90).save(target / f'portrait.{suffix}')
