"""Small folders that invite a wrong reading. Images are 64 wide and 48 high."""

import json
import zlib

import numpy as np
import yaml
from PIL import Image

W = 64
H = 48
CENTRE = '0 0.5 0.5 0.5 0.5\n'  # the box 16, 12, 48, 36


def _put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, np.ndarray):
        content = Image.fromarray(content)
    if isinstance(content, Image.Image):
        content.save(path)
    else:
        path.write_text(content, encoding='utf-8')


def _noise(path, limit=256, dtype=np.uint8, shape=(H, W, 3)):
    """Return random pixels that differ from file to file, so that no two images count as copies."""
    seed = zlib.crc32('/'.join(path.parts[-2:]).encode())
    return np.random.default_rng(seed).integers(0, limit, shape).astype(dtype)


def _photo(path):
    _put(path, _noise(path))


def _mask(value=1, shift=0):
    """768 pixels of `value`, and 2,304 of 0."""
    mask = np.zeros((H, W), np.uint8)
    mask[12:36, 16 + shift : 48 + shift] = value
    return mask


def _yolo(folder, sub, count, line=CENTRE, stem=None):
    for n in range(count):
        name = f'{stem or sub}_{n}'
        _photo(folder / 'images' / sub / f'{name}.jpg')
        _put(folder / 'labels' / sub / f'{name}.txt', line)


def _yaml(folder, **keys):
    _put(folder / 'data.yaml', yaml.safe_dump({'names': ['nut'], **keys}))


def _coco(folder, sub, count, objects, file=None):
    images = [dict(id=n + 1, file_name=f'{sub}_{n}.jpg', width=W, height=H) for n in range(count)]
    annotations = []
    for image in images:
        _photo(folder / sub / image['file_name'])
        for item in objects:
            defaults = dict(id=len(annotations) + 1, image_id=image['id'], category_id=1, iscrowd=0)
            annotations.append(defaults | item)
    content = dict(images=images, annotations=annotations, categories=[dict(id=1, name='nut')])
    _put(folder / (file or f'annotations/instances_{sub}.json'), json.dumps(content))


def _coco_splits(folder, objects):
    _coco(folder, 'train', 4, objects)
    _coco(folder, 'val', 2, objects)


def _rle(mask):
    flat = mask.ravel('F')
    edges = np.flatnonzero(np.diff(flat)) + 1
    return dict(size=[H, W], counts=np.diff([0, *edges, flat.size]).tolist())


def _xml(box=(17, 13, 48, 36)):
    x1, y1, x2, y2 = box
    corners = f'<xmin>{x1}</xmin><ymin>{y1}</ymin><xmax>{x2}</xmax><ymax>{y2}</ymax>'
    size = f'<size><width>{W}</width><height>{H}</height></size>'
    return f'<annotation>{size}<object><name>nut</name><bndbox>{corners}</bndbox></object></annotation>'


def _masks(folder, mask_of, names=()):
    for split, count in (('train', 4), ('val', 2)):
        for n in range(count):
            _photo(folder / split / 'images' / f'{split}{n}.jpg')
            _put(folder / split / 'masks' / f'{split}{n}.png', mask_of(n))
    if names:
        _put(folder / 'classes.txt', '\n'.join(names))


# Folders in which the wrong images could be taken for the training images


def overlays_beside_masks(folder):
    """Photos, masks, and a folder of previews with the labels painted on."""
    for n in range(5):
        _photo(folder / f'JPEGImages/p{n}.jpg')
        _photo(folder / f'SegmentationClassVisualization/p{n}.jpg')
        _put(folder / f'SegmentationClass/p{n}.png', _mask())


def previews_beside_yolo(folder):
    """data.yaml says `train: images`, and preview/ has the same names."""
    _yolo(folder, '', 5, stem='p')
    _yaml(folder, train='images')
    for n in range(5):
        _photo(folder / f'preview/p_{n}.jpg')


def masks_taken_for_coco_images(folder):
    """The JSON names images_N.jpg, and masks/ holds images_N.png."""
    _coco(folder, 'images', 5, [dict(bbox=[16, 12, 32, 24])], 'result.json')
    for n in range(5):
        _put(folder / f'masks/images_{n}.png', _mask(255, n))


# Labels that could get the wrong class, position or weight


def two_yolo_exports(folder):
    """Two exports, each with its data.yaml: class 0 is nut in a/, and bolt in b/."""
    for name, classes in (('a', ['nut', 'bolt']), ('b', ['bolt', 'nut'])):
        _yolo(folder / name, 'train', 3, stem=f'{name}t')
        _yolo(folder / name, 'val', 2, stem=f'{name}v')
        _yaml(folder / name, names=classes, train='images/train', val='images/val')


def brush_masks_marked_crowd(folder):
    """Each image has a polygon, and a painted object exported as an RLE with iscrowd 1."""
    painted = dict(bbox=[16, 12, 32, 24], iscrowd=1, segmentation=_rle(_mask()))
    _coco_splits(folder, [painted, dict(bbox=[2, 2, 12, 8], segmentation=[[2, 2, 14, 2, 8, 10]])])


def all_masks_marked_crowd(folder):
    """Every object is painted, and so has iscrowd 1."""
    _coco_splits(folder, [dict(bbox=[16, 12, 32, 24], iscrowd=1, segmentation=_rle(_mask()))])


def rotation_attribute(folder):
    """A COCO box with attributes.rotation 90, about its centre."""
    _coco_splits(folder, [dict(bbox=[12, 20, 40, 8], segmentation=[], attributes=dict(rotation=90.0))])


def box_disagrees_with_outline(folder):
    """bbox is written as corners, and the polygon shows it."""
    _coco_splits(folder, [dict(bbox=[10, 8, 30, 22], segmentation=[[10, 8, 30, 8, 20, 22]])])


def palettes_differ(folder):
    """Masks that are all white on black, but half of them have white first in their palette."""

    def mask_of(n):
        if n % 2:
            image = Image.fromarray(_mask())
            image.putpalette([0, 0, 0, 255, 255, 255])
        else:
            image = Image.fromarray(1 - _mask())
            image.putpalette([255, 255, 255, 0, 0, 0])
        return image

    _masks(folder, mask_of)


def soft_edged_binary_masks(folder):
    """Black and white masks with a grey rim, as resizing or a soft brush leaves."""

    def mask_of(n):
        mask = _mask(255)
        mask[11, 16:48] = mask[36, 16:48] = 1 + 36 * n + np.arange(32)
        mask[12:16, 15] = 33 + 36 * n + np.arange(4)
        return mask

    _masks(folder, mask_of)


def twelve_bit_images(folder):
    """16-bit PNGs that use the values 0 to 4095, as a 12-bit camera's do."""
    for split, count in (('train', 4), ('val', 2)):
        for n in range(count):
            path = folder / f'images/{split}/{split}{n}.png'
            _put(path, _noise(path, 4096, np.uint16, (H, W)))
            _put(folder / f'labels/{split}/{split}{n}.txt', CENTRE)
    _yaml(folder)


def score_and_track_columns(folder):
    """YOLO lines of class, box, score and track number."""
    _yolo(folder, 'train', 4, '0 0.5 0.5 0.25 0.25 0.9 1\n')
    _yolo(folder, 'val', 2, '0 0.5 0.5 0.25 0.25 0.9 1\n')
    _yaml(folder)


def most_images_have_no_label_file(folder):
    """8 of 10 training images have no .txt."""
    _yolo(folder, 'train', 2)
    _yolo(folder, 'val', 2)
    _yaml(folder)
    for n in range(8):
        _photo(folder / f'images/train/later_{n}.jpg')


# Splits that could be replaced, or could leak


def lists_inside_train_folder(folder):
    """data.yaml points at three lists, and all images lie in images/train."""
    _yolo(folder, 'train', 10, stem='p')
    lists = dict(train=range(5), val=range(5, 8), test=range(8, 10))
    for split, numbers in lists.items():
        _put(folder / f'autosplit_{split}.txt', ''.join(f'./images/train/p_{n}.jpg\n' for n in numbers))
    _yaml(folder, **{split: f'autosplit_{split}.txt' for split in lists})


def two_column_lists(folder):
    """Each line of train.txt and valid.txt has an image and its XML file."""
    for n in range(10):
        _photo(folder / f'images/p{n}.jpg')
        _put(folder / f'annotations/p{n}.xml', _xml())
    for split, numbers in (('train', range(6)), ('valid', range(6, 10))):
        _put(folder / f'{split}.txt', ''.join(f'./images/p{n}.jpg ./annotations/p{n}.xml\n' for n in numbers))


def yaml_paths_of_another_machine(folder):
    """data.yaml has longer paths, from where the set was made."""
    _yolo(folder, 'day', 6)
    _yolo(folder, 'night', 4)
    _yaml(folder, train='/elsewhere/set/images/day', val='/elsewhere/set/images/night')


def background_folder_dropped(folder):
    """data.yaml lists a second training folder, whose label files are all empty."""
    _yolo(folder, 'train', 4)
    _yolo(folder, 'val', 2)
    _yolo(folder, 'empty', 3, '')
    _yaml(folder, train=['images/train', 'images/empty'], val='images/val')


def augmented_copies_held_out(folder):
    """Ten photos, each as three augmented copies NAME_jpg.rf.HASH.jpg, and no val split."""
    for n in range(10):
        for copy in range(3):
            name = f'p{n}_jpg.rf.{zlib.crc32(bytes([n, copy])):032x}'
            _photo(folder / f'train/images/{name}.jpg')
            _put(folder / f'train/labels/{name}.txt', CENTRE)
    _yaml(folder, train='../train/images')


# Segmentation datasets that could be taken for class folders


def street_scene_layout(folder):
    """Images end in _leftImg8bit, and masks in _gtFine_labelTrainIds."""
    for k, split in enumerate(('train', 'val')):
        for n in range(3):
            _photo(folder / f'leftImg8bit/{split}/town/town_{k}{n}_leftImg8bit.png')
            _put(folder / f'gtFine/{split}/town/town_{k}{n}_gtFine_labelTrainIds.png', _mask(1, 3 * k + n))


def jpeg_masks(folder):
    """Image/pN.jpg and Mask/pN.jpg."""
    for n in range(5):
        _photo(folder / f'Image/p{n}.jpg')
        _put(folder / f'Mask/p{n}.jpg', _mask(255, n))


# Ordinary files that could be refused or dropped


def names_in_classes_csv(folder):
    """NAME.jpg beside NAME_mask.png, with _classes.csv in each split."""
    for split, count in (('train', 4), ('valid', 2)):
        _put(folder / split / '_classes.csv', 'Pixel Value, Class\n0, background\n1, floor\n2, wall')
        for n in range(count):
            _photo(folder / split / f'{split}{n}.jpg')
            _put(folder / split / f'{split}{n}_mask.png', _mask(1 + n % 2))


def label_keeps_image_suffix(folder):
    """pN.jpg is labelled by pN.jpg.txt."""
    for n in range(5):
        _photo(folder / f'images/p{n}.jpg')
        _put(folder / f'labels/p{n}.jpg.txt', CENTRE)
    _yaml(folder)


def swapped_corners(folder):
    """Two of five VOC boxes have xmin and xmax exchanged."""
    for n in range(5):
        _photo(folder / f'p{n}.jpg')
        _put(folder / f'p{n}.xml', _xml((48, 13, 17, 36)) if n < 2 else _xml())


def float_tiffs(folder):
    """Valid float32 TIFFs."""
    for n in range(5):
        path = folder / f'images/p{n}.tif'
        _put(path, _noise(path, 4096, np.float32, (H, W)) / 4096)
        _put(folder / f'labels/p{n}.txt', CENTRE)
    _yaml(folder)


def names_with_a_blank_line(folder):
    """classes.txt leaves a line empty for a number that is not used."""
    _yolo(folder, 'train', 4, CENTRE + '2 0.3 0.3 0.2 0.2\n')
    _yolo(folder, 'val', 2, CENTRE + '2 0.3 0.3 0.2 0.2\n')
    _put(folder / 'classes.txt', 'cat\n\ndog\nbird\n')


def lists_without_train(folder):
    """VOC with val.txt and test.txt, and no train.txt."""
    for n in range(10):
        _photo(folder / f'JPEGImages/p{n}.jpg')
        _put(folder / f'Annotations/p{n}.xml', _xml())
    _put(folder / 'ImageSets/Main/val.txt', 'p6\np7\n')
    _put(folder / 'ImageSets/Main/test.txt', 'p8\np9\n')


def masks_number_the_objects(folder):
    """One class, and each mask numbers its objects from 1."""
    for n in range(5):
        mask = np.zeros((H, W), np.uint8)
        for k in range(n + 1):
            mask[8:40, 2 + 12 * k : 10 + 12 * k] = k + 1
        _photo(folder / f'images/p{n}.png')
        _put(folder / f'masks/p{n}_mask.png', mask)


def jfif_photos(folder):
    """One folder for each class, in which half of the JPEGs end in .jfif."""
    for name in ('cat', 'bird'):
        (folder / name).mkdir(parents=True)
        for n in range(8):
            path = folder / name / f'{name}{n}.{"jfif" if n % 2 else "jpg"}'
            Image.fromarray(_noise(path)).save(path, 'JPEG')
