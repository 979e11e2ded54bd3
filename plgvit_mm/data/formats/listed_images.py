"""Code for the formats in which one label file lists many images by name."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

from ...errors import abridged
from ..datasets.folder import Item
from ..discovery.dataset_files import DatasetFiles, DataSource, Layout
from ..discovery.pairing import image_folder
from ..discovery.path_words import split_in
from ..file_index import FileIndex, name_parts
from ..images import files_below

REPEATED_REMARK = 'images are listed more than once with different labels, of which the last are used'
ROTATED_REMARK = 'rotated boxes are read as the upright box around them'
NO_AREA_REMARK = 'shapes are points or lines, which are left out'

_LOCAL_FILE_ADDRESS = re.compile(r'.*/data/local-files/\?d=(.*)')
_UPLOAD_ADDRESS = re.compile(r'.*/data/upload/(?:\d+/)?(.*)')
_UPLOAD_PREFIX = re.compile('^[0-9a-f]{8}-')


def spellings_of(name: str) -> list[str]:
    """Return the paths that a listed image may have on the disk, the most likely first.

    The name may be a web address. Label Studio also puts eight random characters before the name of an upload.
    """
    local_file = _LOCAL_FILE_ADDRESS.fullmatch(name)
    if local_file:
        return [unquote(local_file[1])]
    upload = _UPLOAD_ADDRESS.fullmatch(name)
    if upload:
        file_name = unquote(upload[1])
        return [file_name, _UPLOAD_PREFIX.sub('', file_name)]
    if '://' in name:
        return [unquote(name.partition('://')[2].partition('?')[0])]
    return [name]


def spelling_on_disk(data_files: DatasetFiles, name: str) -> str | None:
    """Return the spelling of a listed image under which the data folder has a file, or ``None``."""
    for spelling in spellings_of(name):
        if name_parts(spelling)[-1] in data_files.folders_of:
            return spelling
    return None


class ImageLookup:
    """Finds the images that a label file lists, at any depth below one folder."""

    def __init__(self, folder: str) -> None:
        self._folder = Path(folder)
        self._files = FileIndex(folder, files_below(folder))

    def find(self, name: str) -> Path | None:
        """Return the path of a listed image, or ``None`` if it is missing."""
        for spelling in spellings_of(name):
            path = self._files.find(spelling)
            if path:
                return path
        return None

    def path_of(self, name: str) -> Path:
        """Return the path of a listed image. A missing one gets a path in the folder, so that it can be reported."""
        parts = spellings_of(name)[0].replace('\\', '/').split('/')
        below_folder = [part for part in parts if part != '..' and ':' not in part and len(part.encode()) < 256]
        return self.find(name) or self._folder.joinpath(*below_folder[-8:])


def without_repeats(items: Iterable[Item]) -> list[Item]:
    """Keep the last record of each image, with a remark if an earlier one has other objects."""
    by_path: dict[str, Item] = {}
    for item in items:
        earlier = by_path.get(item['img_path'])
        if earlier and (earlier['instances'] != item['instances'] or REPEATED_REMARK in earlier['remarks']):
            item['remarks'].append(REPEATED_REMARK)
        by_path[item['img_path']] = item
    return list(by_path.values())


class Listing(NamedTuple):
    """The images that one label file lists, or those of one of its splits.

    Attributes:
        path: The label file.
        names: The images, as the file spells them.
        subset: The split, if the file itself says which images are in which.
    """

    path: Path
    names: list[str]
    subset: str | None = None


def layout_of_listings(data_files: DatasetFiles, format_name: str, listings: Sequence[Listing]) -> Layout | None:
    """Make one part of each listing that names any image. Two files must not label the same image in one split.

    The dataset gets the arguments ``ann_file`` and ``data_prefix``, and ``subset`` if the listing has one.
    """
    parts = []
    first_label_file: dict[tuple[str | None, Path, str], Path] = {}  # by split, image folder and image name
    for path, listed_names, subset in listings:
        if not listed_names:
            continue
        names = [spelling_on_disk(data_files, name) or name for name in listed_names]
        folder = image_folder(data_files, path, names, subset or data_files.split_of(path))
        split = subset or split_in(path.stem) or data_files.split_of(path, folder)

        overlapping_files = {path}
        for name in names:
            overlapping_files.add(first_label_file.setdefault((split, folder, name), path))
        if len(overlapping_files) > 1:
            files = abridged(map(data_files.relative, sorted(overlapping_files)), 5)
            remedy = f'Choose with --labels {data_files.relative(path)} ...'
            raise data_files.ambiguity_error(f'{files} label the same images', remedy)

        arguments: dict[str, Any] = dict(
            ann_file=data_files.relative(path), data_prefix=dict(img=data_files.relative(folder))
        )
        if subset:
            arguments['subset'] = subset
        parts.append(DataSource(split, arguments))
    return Layout(format_name, parts) if parts else None
