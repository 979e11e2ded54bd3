"""Classification: a folder a class."""

from pathlib import Path

import numpy as np
from mmengine.registry import DATASETS

from ..errors import UserError, class_mismatch
from .images import files_below
from .index import composed
from .own import Item, OwnDataset


@DATASETS.register_module()
class ClassFolderDataset(OwnDataset):
    """Each folder in ``data_prefix['img']`` has the name of its images' class. A split may lack a class."""

    def read(self) -> list[Item]:
        folder = self.data_prefix['img']
        files = {path: path.relative_to(folder).parts for path in files_below(folder)}
        self.unlabelled = [path for path, parts in files.items() if len(parts) == 1]
        return [dict(img_path=str(path), group=composed(parts[0])) for path, parts in files.items() if len(parts) > 1]

    def classes_in(self, items: list[Item]) -> list[str]:
        return sorted({item['group'] for item in items})

    def load_data_list(self) -> list[Item]:
        items, folder = self.read(), Path(self.data_prefix['img'])
        labels = {composed(name): label for label, name in enumerate(self._metainfo['classes'])}
        if unknown := [name for name in self.classes_in(items) if name not in labels]:
            raise UserError(f'{folder / unknown[0]}: unknown class. {class_mismatch(labels, self.classes_in(items))}')
        if not (items := self.take_share(items)):
            raise UserError(f'{folder}: no usable image in this split.')
        return [dict(img_path=item['img_path'], gt_label=labels[item['group']]) for item in items]

    def get_cat_ids(self, idx: int) -> list[int]:
        return [self.get_data_info(idx)['gt_label']]

    def get_gt_labels(self) -> np.ndarray:
        return np.array([self.get_cat_ids(index)[0] for index in range(len(self))])
