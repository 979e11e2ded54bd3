"""Checks that a config's data is where the config says, and shows the expected folder tree when it is not."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from mmengine.config import Config, ConfigDict

from ..config.loading import datasets_of, evaluators_of, has_remote_data
from ..data.formats import AGARDataset, BDD100KDetDataset
from ..data.index.records import check_index_exists
from ..errors import UserError

# These datasets find their files by themselves, so their configs do not name them.
_EXPECTED_PATHS_BY_TYPE = {
    'AGARDataset': AGARDataset.expected_paths,
    'BDD100KDetDataset': BDD100KDetDataset.expected_paths,
}


class _ExpectedPath(NamedTuple):
    root: str
    name: str  # relative to the root; a folder ends in a slash, and '' is the root itself


def check_layout(cfg: Config, splits: Sequence[str]) -> None:
    """Raise a ``UserError`` with the expected folder tree if a file or a folder of these splits is missing."""
    if has_remote_data(cfg, splits):
        return
    paths = set()
    for split in splits:
        for path in _expected_paths(cfg, split):
            is_url = '://' in path.root + path.name
            if not is_url:
                paths.add(path)
    if all(Path(path.root, path.name).exists() for path in paths):
        return
    raise UserError(
        f'{cfg.filename}: the dataset was not found. This is the expected layout:\n\n{_draw_tree(sorted(paths))}\n\n'
        'Put it there, or give its folder with --data-root DIR.'
    )


def _expected_paths(cfg: Config, split: str) -> list[_ExpectedPath]:
    """List the paths that the datasets and the metrics of a split need."""
    paths = []
    root = ''
    for dataset in datasets_of(cfg, split):
        if dataset.get('type') == 'IndexedDataset':
            check_index_exists(dataset.get('index', ''))  # the dataset itself reports its missing files
            continue
        root = dataset.get('data_root') or ''
        paths += [_ExpectedPath(root, name) for name in _names_in_dataset(dataset)]
    for evaluator in evaluators_of(cfg, split):
        ann_file = evaluator.get('ann_file')
        if not ann_file:
            continue
        if Path(ann_file).is_relative_to(root):
            paths.append(_ExpectedPath(root, str(Path(ann_file).relative_to(root))))
        else:
            paths.append(_ExpectedPath('', ann_file))
    return paths


def _names_in_dataset(dataset: ConfigDict) -> list[str]:
    """List the folders and files that a dataset needs below its ``data_root``."""
    dataset_type = dataset.get('type')
    if dataset_type in _EXPECTED_PATHS_BY_TYPE:
        return list(_EXPECTED_PATHS_BY_TYPE[dataset_type](dataset))

    prefix = dataset.get('data_prefix')
    if not prefix and dataset_type == 'ImageNet':
        prefix = dataset.get('split')
    folders = list(prefix.values()) if isinstance(prefix, Mapping) else [prefix]
    names = [f'{Path(folder)}/' for folder in folders if folder]
    names.append(dataset.get('ann_file') or '')
    return names


def _draw_tree(paths: list[_ExpectedPath]) -> str:
    lines = []
    for root in sorted({path.root for path in paths}):
        lines.append(f'  {Path(root)}/{_mark_if_missing(Path(root))}')
        names = [path.name for path in paths if path.root == root and path.name]
        for name in names:
            branch = '└──' if name == names[-1] else '├──'
            lines.append(f'  {branch} {name}{_mark_if_missing(Path(root, name))}')
    return '\n'.join(lines)


def _mark_if_missing(path: Path) -> str:
    return '' if path.exists() else '  (missing)'
