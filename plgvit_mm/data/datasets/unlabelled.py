"""A dataset of images without labels, for distillation."""

import logging
from pathlib import Path
from typing import Any

from mmengine.dataset import BaseDataset
from mmengine.logging import print_log
from mmengine.registry import DATASETS

from ...errors import UserError, abridged
from ..file_index import FileIndex
from ..images import IMAGE_SUFFIXES, files_below, read_image
from ..splits.read_lists import read_lines
from .folder import Item


@DATASETS.register_module()
class ImageFolderDataset(BaseDataset):
    """The images at any depth below ``data_root``, or those of them that ``ann_file`` lists.

    It reads the images itself, so its pipeline needs no loading step. A large unsorted folder usually has a few broken
    images. Each is named in the log, and the next image is used in its place.

    Args:
        **kwargs: The arguments of MMEngine's ``BaseDataset``.
    """

    def __init__(self, **kwargs: Any) -> None:
        self._broken: set[str] = set()
        kwargs.setdefault('data_prefix', {})
        super().__init__(**kwargs)

    def load_data_list(self) -> list[Item]:
        """Return a record with the ``img_path`` of each image."""
        paths = files_below(self.data_root)
        if self.ann_file:
            paths = self._select_listed(paths)
        if not paths:
            suffixes = ', '.join(sorted(IMAGE_SUFFIXES))
            raise UserError(f'{self.ann_file or self.data_root}: no images ({suffixes}).')
        return [dict(img_path=str(path)) for path in paths]

    def _select_listed(self, paths: list[Path]) -> list[Path]:
        index = FileIndex(self.data_root, paths)
        image_of_name = {name: index.find(name) for name in read_lines(self.ann_file)}
        missing = [name for name, path in image_of_name.items() if path is None]
        if missing:
            raise UserError(f'{self.ann_file}: it lists {abridged(missing)}, with no image in {self.data_root}.')
        return [path for path in image_of_name.values() if path]

    def __getitem__(self, index: int) -> Any:
        for offset in range(min(len(self), self.max_refetch)):
            item = self.get_data_info((index + offset) % len(self))
            path = item['img_path']
            try:
                image = read_image(path)
            except UserError as error:
                if path not in self._broken:
                    print_log(f'Skipped {error}', 'current', logging.WARNING)
                    self._broken.add(path)
                continue
            return self.pipeline(dict(item, img=image, img_shape=image.shape[:2], ori_shape=image.shape[:2]))
        raise UserError(f'{self.data_root}: no readable image: {abridged(sorted(self._broken))} are all damaged.')
