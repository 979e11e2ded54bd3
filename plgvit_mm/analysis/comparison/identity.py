"""Names a backbone's folder after all that decides its results, so that runs of other settings are never reused."""

import hashlib
import json
import re
from dataclasses import dataclass
from pathlib import Path

from mmengine.config import Config
from mmengine.registry import DATASETS

from ...config.loading import pretrained_cfg
from ...engine.building import in_scope
from ...errors import UserError, reraise_as_user_error
from ...shipped import find_weights

_FILE_KEYS = ('img_path', 'seg_map_path')
_HASH_LENGTH = 10


@dataclass(frozen=True)
class Split:
    """The contents of one split of the dataset.

    Attributes:
        images: The path of each sample's image.
        checksum: A hash of the samples' paths, labels and file sizes.
    """

    images: list[str]
    checksum: str


def read_split(cfg: Config, split: str) -> Split:
    """Read the labels of a config's ``'train'``, ``'val'`` or ``'test'`` split. No image is decoded."""
    key = f'{split}_dataloader'
    with in_scope(cfg), reraise_as_user_error(f'{cfg.filename}: {key}'):
        dataset = DATASETS.build(cfg[key].dataset)
        samples = [dataset.get_data_info(index) for index in range(len(dataset))]
    if not samples:
        raise UserError(f'{cfg.filename}: the {split} split has no images.')

    digest = hashlib.sha256()
    for sample in samples:
        paths = [Path(sample[name]) for name in _FILE_KEYS if sample.get(name)]
        sizes = [path.stat().st_size for path in paths if path.is_file()]
        digest.update(json.dumps([sample, sizes], sort_keys=True, default=str).encode())
    return Split([sample['img_path'] for sample in samples], digest.hexdigest())


def starting_weights(cfg: Config) -> str | None:
    """Return the name of the weights that a config starts from, or ``None`` if it trains from scratch."""
    if cfg.get('load_from'):
        return cfg.load_from
    init_cfg = pretrained_cfg(cfg)
    if init_cfg:
        return init_cfg['checkpoint']
    return None


def folder_name(backbone: str, cfg: Config, splits: dict[str, Split], device: str) -> str:
    """Return the backbone's name, followed by a hash of its config, data, starting weights and device."""
    checksums = [split.checksum for split in splits.values()]
    settings = json.dumps([cfg.to_dict(), checksums, device], sort_keys=True, default=str)
    digest = hashlib.sha256(settings.encode())
    weights = starting_weights(cfg)
    if weights and find_weights(weights).is_file():
        digest.update(find_weights(weights).read_bytes())
    safe_name = re.sub(r'[^\w.-]', '_', backbone)
    return f'{safe_name}-{digest.hexdigest()[:_HASH_LENGTH]}'


def folders_of_other_settings(folder: Path) -> list[Path]:
    """Return the folders beside ``folder`` that hold the same backbone's runs with other settings."""
    pattern = folder.name[:-_HASH_LENGTH] + '?' * _HASH_LENGTH
    return sorted(path for path in folder.parent.glob(pattern) if path != folder)
