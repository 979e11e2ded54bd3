"""Pascal VOC: an XML file an image."""

from pathlib import Path
from xml.etree import ElementTree

from mmengine.registry import DATASETS

from ..errors import UserError
from ..files import read_text
from .boxes import BadRecord, number, record
from .index import composed
from .own import Item, OwnBoxDataset, size_or_zero


def read_xml(path: Path) -> ElementTree.Element:
    try:
        return ElementTree.fromstring(read_text(path).lstrip())
    except ElementTree.ParseError as error:
        raise UserError(f'{path}: not valid XML: {error}.') from error


def _instance(node: ElementTree.Element) -> Item:
    name = composed(node.findtext('name', '').strip())
    if not name:
        raise BadRecord('it has no name')
    x1, y1, x2, y2 = (number(node.findtext(f'bndbox/{key}'), key) for key in ('xmin', 'ymin', 'xmax', 'ymax'))
    difficult = node.findtext('difficult', '').strip().lower() in ('1', 'true')
    # Pixels count from 1 and the far ones are inside. Tools that count from 0 must not get a box at -1.
    return dict(bbox=[x1 - (x1 >= 1), y1 - (y1 >= 1), x2, y2], category=name, ignore_flag=int(difficult))


def _item(image: Path, path: Path) -> Item:
    root, instances = read_xml(path), []
    with record(path, 'the top level'):
        if root.tag != 'annotation':
            raise BadRecord(f'it is <{root.tag}>, where Pascal VOC has <annotation>')
        height, width = (int(number(root.findtext(f'size/{key}') or 0, key)) for key in ('height', 'width'))
    for index, node in enumerate(root.findall('object')):
        with record(path, f'object {index}'):
            instances.append(_instance(node))
    height, width = (height, width) if height and width else size_or_zero(image)
    return dict(img_path=str(image), label_path=str(path), height=height, width=width, instances=instances)


@DATASETS.register_module()
class VOCFolderDataset(OwnBoxDataset):
    """``data_prefix`` has the folders ``img`` and ``labels``. ``ann_file`` may list the images to use."""

    def read(self) -> list[Item]:
        return [_item(image, path) for image, path in self.labelled_pairs('labels', {'.xml'})]
