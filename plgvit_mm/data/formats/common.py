"""Small functions that several label formats use."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TypeAlias, TypeVar

from lxml import etree

from ...errors import UserError
from ...files import MAX_TEXT_BYTES
from ..datasets.boxes import BadRecord
from ..datasets.folder import Item, size_or_zero
from ..discovery.dataset_files import peek
from ..file_index import nfc

T = TypeVar('T')
XmlElement: TypeAlias = etree._Element

DEFAULT_CLASS = 'object'  # the class of labels that name none
_CONTROL_CHARACTER = re.compile(r'[\x00-\x1f\x7f]')


def read_xml(path: Path) -> XmlElement:
    """Parse an XML file in the encoding that it declares, and return its root element.

    Entities are not expanded, so the file cannot make the parser read another file.
    """
    try:
        if path.stat().st_size > MAX_TEXT_BYTES:
            raise UserError(f'{path}: larger than the limit of {MAX_TEXT_BYTES >> 30} GiB for a label file.')
        parser = etree.XMLParser(resolve_entities=False)
        return etree.fromstring(path.read_bytes().lstrip(), parser)
    except OSError as error:
        raise UserError(f'{path}: cannot read: {error.strerror}.') from error
    except etree.XMLSyntaxError as error:
        raise UserError(f'{path}: not valid XML: {error.msg}.') from error


def peek_ascii(path: Path, size: int) -> bytes:
    """Return the start of a file without its zero bytes, so that an ASCII pattern also matches a UTF-16 file."""
    return peek(path, size).replace(b'\0', b'')


def sample_evenly(values: Sequence[T], limit: int = 200) -> Sequence[T]:
    """Return at most ``limit`` evenly spaced values."""
    step = len(values) // limit + 1
    return values[::step]


def is_missing(image: Path) -> bool:
    """Return whether a path is the placeholder that :meth:`FolderDataset.pairs` gives for a missing image."""
    return image.suffix == '.*'


def stated_or_actual_size(height: int, width: int, image: Path) -> tuple[int, int]:
    """Return the height and width that a label file states. If either is 0, read both from the image."""
    if height and width:
        return height, width
    return size_or_zero(image)


def new_item(image: Path, label_file: Path) -> Item:
    """Return the record of an image, with its real size and no objects yet."""
    height, width = size_or_zero(image)
    return dict(img_path=str(image), label_path=str(label_file), height=height, width=width, instances=[], remarks=[])


def class_name(value: object) -> str:
    """Return a class name from a label file, in composed Unicode and without spaces around it."""
    name = '' if value is None else nfc(str(value)).strip()
    if not name:
        raise BadRecord('it has no class')
    if _CONTROL_CHARACTER.search(name):
        raise BadRecord(f'the class {name!r} holds a line break or another control character')
    return name


def box_to_polygon(box: Sequence[float]) -> list[float]:
    """Return the four corners of the box ``(x1, y1, x2, y2)`` as a polygon."""
    x1, y1, x2, y2 = box
    return [x1, y1, x2, y1, x2, y2, x1, y2]
