"""The AGAR dataset: photos of agar plates, each with a JSON file that lists its colonies."""

import hashlib
import re
from collections import Counter
from collections.abc import Mapping
from itertools import islice
from pathlib import Path
from typing import Any

from mmengine.logging import print_log
from mmengine.registry import DATASETS

from ...errors import UserError, abridged
from ...files import read_json, read_text
from ..datasets.boxes import BadRecord, BoxDataset, class_index, label_error_context, parse_number
from ..datasets.folder import Item
from ..discovery.dataset_files import DatasetFiles, DataSource, Layout, peek
from ..images import IMAGE_SUFFIXES, files_below, image_size
from .base import BOX_TASKS, Format

CLASSES = ('S.aureus', 'B.subtilis', 'P.aeruginosa', 'E.coli', 'C.albicans')
NOT_COLONIES = ('Contamination', 'Defect')
_SPLITS = ('train', 'val')
_DEFAULT_LISTS = 'higher_resolution'
_FILES_TO_INSPECT = 20  # when deciding whether a folder holds AGAR


def _index_by_plate(paths: list[Path]) -> dict[str, Path]:
    """Map each plate's id to its file. The id is the file's name, because the ``sample_id`` inside can be wrong."""
    plates: dict[str, Path] = {}
    for path in paths:
        if not path.stem.isdecimal():
            continue
        if path.stem in plates:
            raise UserError(f'{path}: plate {path.stem} is also at {plates[path.stem]}. Keep one copy.')
        plates[path.stem] = path
    return plates


def _read_plate_ids(path: Path) -> list[str]:
    """Read a split's list, which is a JSON array of ids or has one id per line."""
    plate_ids = re.findall(r"""[^\s,"'\[\]]+""", read_text(path))
    for index, plate_id in enumerate(plate_ids):
        if not plate_id.isdecimal():
            raise UserError(f'{path}: entry {index}: {plate_id!r} is not the number of a plate.')
    return list(dict.fromkeys(plate_ids))


def _find_lists(root: Path, files: list[Path], name: str) -> dict[str, Path]:
    """Return the official list of each split, from ``files`` or from beside ``root``. There may be none."""
    beside_root = root.absolute().parent.glob('training_lists/*.txt')
    official_lists = {}
    for path in [*files, *beside_root]:
        for split in _SPLITS:
            if path.name == f'{name}_{split}.txt':
                official_lists[split] = path
    if len(official_lists) == 1:
        [path] = official_lists.values()
        raise UserError(f'{path}: the list of the other split is not beside it.')
    return official_lists


@DATASETS.register_module()
class AGARDataset(BoxDataset):
    """The AGAR plates at any depth below ``data_root``, as in the full download or in the demo.

    Args:
        split: ``'train'`` or ``'val'``.
        lists: Which official lists to use. The files are ``{lists}_train.txt`` and ``{lists}_val.txt``.
        val_fraction: The fraction of the plates to validate on, if there are no official lists.
        seed: The seed that chooses those plates.
    """

    METAINFO = dict(classes=CLASSES)

    def __init__(
        self,
        split: str = 'train',
        lists: str = _DEFAULT_LISTS,
        val_fraction: float = 0.25,
        seed: int = 0,
        **kwargs: Any,
    ) -> None:
        if split not in _SPLITS:
            raise UserError(f"AGAR's split must be 'train' or 'val', not {split!r}.")
        self.split = split
        self.lists = lists
        self.val_fraction = val_fraction
        self.seed = seed
        super().__init__(**kwargs)

    @staticmethod
    def expected_paths(cfg: Mapping[str, Any]) -> list[str]:
        """Return the paths below ``data_root`` that a dataset with this config needs."""
        if Path(cfg.get('data_root') or '').is_dir():
            return []  # The plates may lie at any depth.
        return ['dataset/ID.jpg', 'dataset/ID.json', 'training_lists/ (optional)']

    def read(self) -> list[Item]:
        """Read the plates of this split, and log what was left out."""
        files = files_below(self.data_root, {'.json', '.txt', *IMAGE_SUFFIXES})
        label_files = _index_by_plate([path for path in files if path.suffix.lower() == '.json'])
        photos = _index_by_plate([path for path in files if path.suffix.lower() in IMAGE_SUFFIXES])
        if not label_files:
            raise UserError(f'{self.data_root}: no AGAR plates here. They are files such as 349.json beside 349.jpg.')

        official_lists = _find_lists(Path(self.data_root), files, self.lists)
        if official_lists:
            plate_ids = self._listed_plates(label_files, official_lists)
            source = f'listed in {official_lists[self.split]}'
        else:
            plate_ids = self._random_plates(label_files)
            source = 'no official lists'
            if self.val_fraction:
                source += f', so {self.val_fraction:.0%} of all plates are val, by seed {self.seed}'

        items = []
        left_out = Counter({'uncountable plates': 0})
        for plate_id in plate_ids:
            instances = self._read_colonies(label_files[plate_id], left_out)
            if instances is None:
                continue
            if plate_id not in photos:
                raise UserError(f'{label_files[plate_id]}: its photo, {plate_id}.jpg, is missing.')
            height, width = image_size(photos[plate_id])
            items.append(dict(img_path=str(photos[plate_id]), height=height, width=width, instances=instances))

        counts = ', '.join(f'{count} {reason}' for reason, count in left_out.items())
        print_log(f'AGAR {self.split}: {len(items):,} plates ({source}). Left out: {counts}.', 'current')
        return items

    def _labels_to_balance(self, items: list[Item]) -> list[set[int]]:
        """Return the classes on each plate, for the draw of ``plgvit init``."""
        return [{instance['bbox_label'] for instance in item['instances']} for item in items]

    def _listed_plates(self, label_files: Mapping[str, Path], official_lists: Mapping[str, Path]) -> list[str]:
        """Return the ids in this split's official list."""
        plate_ids = {split: _read_plate_ids(official_lists[split]) for split in _SPLITS}
        in_both = sorted(set(plate_ids['train']) & set(plate_ids['val']))
        if in_both:
            raise UserError(f'{official_lists["val"]}: the plates {abridged(in_both)} are in the training list too.')
        missing = [plate_id for plate_id in plate_ids[self.split] if plate_id not in label_files]
        if missing:
            raise UserError(
                f'{official_lists[self.split]}: the plates {abridged(missing)} have no JSON file in {self.data_root}.'
            )
        return plate_ids[self.split]

    def _random_plates(self, label_files: Mapping[str, Path]) -> list[str]:
        """Return the ids in this split of a random division, which depends only on the seed and the ids."""
        shuffled = sorted(label_files, key=lambda plate_id: hashlib.sha256(f'{self.seed}:{plate_id}'.encode()).digest())
        val_count = round(len(shuffled) * self.val_fraction)
        chosen = shuffled[:val_count] if self.split == 'val' else shuffled[val_count:]
        return sorted(chosen, key=int)

    def _read_colonies(self, path: Path, left_out: Counter[str]) -> list[Item] | None:
        """Return a plate's instances, or ``None`` if it is uncountable. Count what is skipped in ``left_out``."""
        plate = read_json(path)
        with label_error_context(path, 'the plate'):
            colony_count = parse_number(plate['colonies_number'], 'colonies_number')
            entries = list(plate['labels'])
        if colony_count < 0:
            # The colonies of such a plate are not labelled, so it must not serve as a negative example.
            left_out['uncountable plates'] += 1
            return None

        labels = self.labels
        instances = []
        for index, entry in enumerate(entries):
            with label_error_context(path, f'label {index}'):
                name = entry['class']
                if name in NOT_COLONIES and name not in labels:
                    left_out[f'{name} boxes'] += 1
                    continue
                x, y, width, height = (parse_number(entry[key], key) for key in ('x', 'y', 'width', 'height'))
                if width < 0 or height < 0:
                    raise BadRecord(f'the box has a negative size, {width:g}×{height:g}')
                box = [x, y, x + width, y + height]
                instances.append(dict(bbox=box, bbox_label=class_index(name, labels), ignore_flag=0))
        return instances


class Agar(Format):
    """The AGAR format."""

    name = 'agar'
    title = 'AGAR'
    dataset = 'AGARDataset'
    tasks = BOX_TASKS
    splittable = False

    def find(self, data_files: DatasetFiles) -> Layout | None:
        """Look for numbered JSON files that count colonies."""
        numbered = (path for path in data_files.label_files({'.json'}) if path.stem.isdecimal())
        if not any(b'"colonies_number"' in peek(path, 10**6) for path in islice(numbered, _FILES_TO_INSPECT)):
            return None
        if _find_lists(data_files.root, data_files.files({'.txt'}), _DEFAULT_LISTS):
            sources = [DataSource(split, dict(split=split)) for split in _SPLITS]
        else:  # One source has all plates, so that `init` draws a validation split that has every class.
            sources = [DataSource(None, dict(split='train', val_fraction=0.0))]
        return Layout(
            self.name, sources, classes=list(CLASSES), classes_from="AGAR's definition", splits_from="AGAR's lists"
        )


FORMAT = Agar()
