"""Recognises files that hold labels in a format that cannot be read, so that a message can say what to do."""

import re
from pathlib import Path

from ..file_index import name_parts
from .dataset_files import UNREAD_LABEL_SUFFIXES, DatasetFiles, peek

DOTA_LINE = re.compile(rb'^\W*([-\d.]+[ \t]+){8}[A-Za-z][\w-]+', re.MULTILINE)  # four corners and a class name

_IMAGE_FILE_NAME = re.compile(r'[^\s,;"\'<>/\\]{1,255}\.(?:jpe?g|png|bmp|tiff?|webp)', re.IGNORECASE)
_PEEK_BYTES = 20_000
_MAX_FILES_TO_OPEN = 200
_CONVERT = 'Export or convert the labels to COCO JSON, YOLO text or Pascal VOC'
_TABLE_COLUMNS = (
    'A CSV file needs a header row, with the columns filename and label for classes, '
    'or filename, class, xmin, ymin, xmax and ymax for boxes'
)

# What the start of a file holds, the name of its format, and the way out.
_KNOWN_FORMATS = (
    (re.compile(rb'"classTitle"'), "Supervisely's format", 'Download the project from Supervisely as COCO'),
    (DOTA_LINE, "DOTA's format", "Convert the labels to COCO JSON, as DOTA_devkit's DOTA2COCO.py does"),
    (re.compile(rb'region_shape_attributes'), "VIA's CSV format", 'Export the annotations from VIA as JSON'),
    (re.compile(rb'"vid_list"'), 'the format of VIA 3', _CONVERT),
    (
        re.compile(rb'\bannotation_id\b.*\blead_time\b', re.DOTALL),
        "one of Label Studio's short forms",
        'Export the project as JSON',
    ),
)


def mentions_images(data_files: DatasetFiles, path: Path) -> bool:
    """Return whether the start of a text file names several of the folder's images."""
    text = peek(path, _PEEK_BYTES).replace(b'\0', b'').decode(errors='replace')
    names = [name for name in _IMAGE_FILE_NAME.findall(text) if name_parts(name)[-1] in data_files.folders_of]
    return len(names) > 2


def describe_unread_labels(data_files: DatasetFiles) -> str | None:
    """Name a file that seems to hold labels, and say how to go on. Call it when no format fits the folder."""
    paths = data_files.label_files(('.json', '.xml', '.txt', '.csv', '.tsv'))
    paths = paths[:: len(paths) // _MAX_FILES_TO_OPEN + 1]
    for path in paths:
        start = peek(path, _PEEK_BYTES)
        for signature, title, way_out in _KNOWN_FORMATS:
            if signature.search(start):
                return f'{data_files.relative(path)} is in {title}, which is not read. {way_out}'

    for path in paths:
        if data_files.has_image(path) or mentions_images(data_files, path):
            way_out = _TABLE_COLUMNS if path.suffix.lower() in ('.csv', '.tsv') else _CONVERT
            return f'{data_files.relative(path)} may hold labels, in a form that is not read. {way_out}'

    for path in paths:
        if not path.stat().st_size:
            return f'{data_files.relative(path)} is empty. If it should hold the labels, export it again'

    for path in data_files.label_files(('.csv', '.tsv', *UNREAD_LABEL_SUFFIXES)):
        way_out = _CONVERT
        if path.suffix.lower() in ('.csv', '.tsv'):
            way_out = _TABLE_COLUMNS
        elif path.suffix.lower() in ('.xlsx', '.xls', '.ods'):
            way_out = f'Save it as CSV. {_TABLE_COLUMNS}'
        return f'{data_files.relative(path)} may hold labels, in a form that is not read. {way_out}'
    return None
