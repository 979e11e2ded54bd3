"""Pascal VOC: one XML file per image."""

import re
from pathlib import Path

from mmengine.registry import DATASETS

from ...errors import UserError
from ..datasets.boxes import BadRecord, label_error_context, parse_number
from ..datasets.folder import FolderBoxDataset, Item
from ..discovery.dataset_files import DatasetFiles, Layout
from ..discovery.pairing import by_folder, paired_layout
from ..file_index import FileIndex, nfc
from .base import BOX_TASKS, Format
from .common import XmlElement, is_missing, peek_ascii, read_xml, stated_or_actual_size

_ROOT_TAG = re.compile(rb'<annotation[\s>]')
_REVERSED_REMARK = 'boxes have their corners reversed, and are read the right way round'


def _is_voc(path: Path) -> bool:
    """Return whether an XML file starts like a Pascal VOC file."""
    return _ROOT_TAG.search(peek_ascii(path, 400)) is not None


def _is_cvat(path: Path) -> bool:
    """Return whether an XML file starts like CVAT's one file for all images."""
    return b'<annotations' in peek_ascii(path, 400)


def _start_at_zero(box: list[float]) -> list[float]:
    """Convert a box that counts pixels from 1, and whose xmax and ymax are inside it, as Pascal VOC defines."""
    x1, y1, x2, y2 = box
    # Some tools count from 0, and their boxes must not start at -1.
    if x1 >= 1:
        x1 -= 1
    if y1 >= 1:
        y1 -= 1
    return [x1, y1, x2, y2]


def _read_object(element: XmlElement, remarks: list[str], use_difficult: bool) -> Item:
    """Convert an ``<object>`` element to an instance. Add to ``remarks`` if its box had to be corrected."""
    name = nfc(element.findtext('name', '').strip())
    if not name:
        raise BadRecord('it has no name')
    x1, y1, x2, y2 = (parse_number(element.findtext(f'bndbox/{tag}'), tag) for tag in ('xmin', 'ymin', 'xmax', 'ymax'))
    if x1 > x2 or y1 > y2:
        remarks.append(_REVERSED_REMARK)
        x1, x2 = sorted((x1, x2))
        y1, y2 = sorted((y1, y2))

    is_difficult = element.findtext('difficult', '').strip().lower() in ('1', 'true')
    return dict(bbox=[x1, y1, x2, y2], category=name, ignore_flag=int(is_difficult and not use_difficult))


def _read_item(image: Path, label_file: Path, use_difficult: bool) -> Item:
    """Read the labels of one image."""
    root = read_xml(label_file)
    with label_error_context(label_file, 'the top level'):
        if root.tag != 'annotation':
            raise BadRecord(f'it is <{root.tag}>, where Pascal VOC has <annotation>')
        height = int(parse_number(root.findtext('size/height') or 0, 'height'))
        width = int(parse_number(root.findtext('size/width') or 0, 'width'))

    instances = []
    remarks: list[str] = []
    for index, element in enumerate(root.findall('object')):
        with label_error_context(label_file, f'object {index}'):
            instances.append(_read_object(element, remarks, use_difficult))

    # Fractional corners, as CVAT writes them, are positions from 0 and not the numbers of pixels.
    if all(corner.is_integer() for instance in instances for corner in instance['bbox']):
        for instance in instances:
            instance['bbox'] = _start_at_zero(instance['bbox'])

    height, width = stated_or_actual_size(height, width, image)
    return dict(
        img_path=str(image),
        label_path=str(label_file),
        height=height,
        width=width,
        instances=instances,
        remarks=remarks,
    )


@DATASETS.register_module()
class VOCFolderDataset(FolderBoxDataset):
    """A dataset of Pascal VOC files.

    ``data_prefix`` names the folders ``img`` and ``labels``. ``ann_file`` may list the images to use.
    """

    def read(self) -> list[Item]:
        """Read every image that has a label file."""
        items = []
        for image, label_file in self.labelled_pairs('labels', {'.xml'}):
            if is_missing(image) and not _is_voc(label_file):
                continue  # an unrelated XML file
            items.append(_read_item(image, label_file, use_difficult=self.use_crowds))
        return items

    def image_of(self, images: FileIndex, name: str, label: Path) -> Path | None:
        """Find a label file's image. If two images differ only in their suffix, the file's ``<filename>`` decides."""
        try:
            return super().image_of(images, name, label)
        except UserError:
            stated_name = read_xml(label).findtext('filename', '').strip()
            return images.find(name + Path(stated_name).suffix)


class Voc(Format):
    """The Pascal VOC format."""

    name = 'voc'
    title = 'Pascal VOC'
    dataset = 'VOCFolderDataset'
    tasks = BOX_TASKS
    options = ('use_crowds',)
    sorts_classes = True

    def find(self, data_files: DatasetFiles) -> Layout | None:
        """Find the XML files that are named after an image, and pair them with their images."""
        label_files = []
        for path in data_files.label_files({'.xml'}):
            if data_files.labels_one_image(path) or (data_files.has_image(path) and not _is_cvat(path)):
                label_files.append(path)
        if not label_files:
            return None
        return paired_layout(data_files, self.name, by_folder(data_files, label_files))


FORMAT = Voc()
