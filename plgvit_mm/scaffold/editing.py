"""Changes single values in the source of a config. All else stays as the user wrote it, with its comments."""

import ast
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from ..config.loading import SPLITS
from ..errors import UserError
from .formatting import index_setting, to_source

# The arguments of a dataset that still apply once an index says where the images and labels are.
_KEPT_ARGUMENTS = ('_delete_', 'metainfo', 'with_mask', 'skip_classes', 'filter_cfg', 'pipeline', 'test_mode')


class ConfigEditor:
    """Holds the source of a config while it is changed. Nothing is written to the disk.

    Attributes:
        source: The source, as bytes, because Python's parser counts columns in bytes.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self.source = path.read_bytes().removeprefix(b'\xef\xbb\xbf')

    def set_metainfo(self, values: Mapping[str, object]) -> bool:
        """Replace these keys of the top-level ``metainfo``. Return ``False`` if this file does not spell them out."""
        for key, value in values.items():
            assignment = self._assignment('metainfo')
            node = _keywords(assignment.value).get(key) if assignment else None
            if node is None:
                return False
            self._replace(node, to_source(value))
        return True

    def use_index(self, index_name: str, splits: Collection[str], dataset_types: Collection[str]) -> None:
        """Make each loader read an index, in place of the datasets that name their own files.

        Args:
            index_name: The file name of the index, which lies beside the config.
            splits: The splits whose loaders the config has.
            dataset_types: The registry names of the datasets to replace.
        """
        for split in SPLITS:
            loader = self._assignment(f'{split}_dataloader')
            is_val_loader_again = split == 'test' and loader and ast.unparse(loader.value) == 'val_dataloader'
            if split not in splits or is_val_loader_again:
                continue
            datasets = list(_datasets_in(loader.value, {*dataset_types, 'ConcatDataset'})) if loader else []
            sources = list(_datasets_in(loader.value, dataset_types)) if loader else []
            if not sources:
                raise UserError(
                    f'{self._path}: {split}_dataloader does not spell out its dataset, as `plgvit init` does. '
                    'Run --update on the config that `plgvit init` wrote.'
                )
            arguments = {**_keywords(sources[0]), **_keywords(datasets[0])}
            lines = ["type='IndexedDataset'", 'index=data_index', f'split={split!r}']
            lines += [f'{key}={self._text(arguments[key])}' for key in _KEPT_ARGUMENTS if key in arguments]
            self._replace(datasets[0], 'dict(\n' + ''.join(f'        {line},\n' for line in lines) + '    )')
        self._define_index(index_name)

    def _define_index(self, index_name: str) -> None:
        """Add ``data_index`` at the top, in place of ``data_root`` if nothing uses that any more."""
        lines = self.source.splitlines(keepends=True)
        tree = ast.parse(self.source)
        names = [node for node in ast.walk(tree) if isinstance(node, ast.Name) and node.id == 'data_root']
        data_root = self._assignment('data_root')
        start = stop = tree.body[0].lineno - 1
        if data_root and len(names) == 1:
            start = data_root.lineno - 1
            stop = data_root.end_lineno or data_root.lineno
            if start and lines[start - 1].startswith(b'#') and b'--data-root' in lines[start - 1]:
                start -= 1  # our own comment on data_root
        lines[start:stop] = [f'{index_setting(index_name)}\n'.encode()]
        self.source = b''.join(lines)

    def _assignment(self, name: str) -> ast.Assign | None:
        """Return the last top-level statement that assigns to a name."""
        for statement in reversed(ast.parse(self.source).body):
            if isinstance(statement, ast.Assign) and [ast.unparse(target) for target in statement.targets] == [name]:
                return statement
        return None

    def _span(self, node: ast.expr) -> slice:
        lines = self.source.splitlines(keepends=True)
        start = sum(map(len, lines[: node.lineno - 1])) + node.col_offset
        stop = sum(map(len, lines[: (node.end_lineno or node.lineno) - 1])) + (node.end_col_offset or 0)
        return slice(start, stop)

    def _text(self, node: ast.expr) -> str:
        return self.source[self._span(node)].decode()

    def _replace(self, node: ast.expr, text: str) -> None:
        span = self._span(node)
        self.source = self.source[: span.start] + text.encode() + self.source[span.stop :]


def _keywords(node: ast.AST) -> dict[str, ast.expr]:
    """Return the values in ``dict(a=...)`` or ``{'a': ...}``, by key. Any other expression has none."""
    if isinstance(node, ast.Call):
        return {keyword.arg: keyword.value for keyword in node.keywords if keyword.arg}
    if isinstance(node, ast.Dict):
        pairs = zip(node.keys, node.values, strict=True)
        return {str(key.value): value for key, value in pairs if isinstance(key, ast.Constant)}
    return {}


def _datasets_in(loader: ast.expr, types: Collection[str]) -> Iterator[ast.expr]:
    """Yield the dicts that have one of these types, the outermost first."""
    for node in ast.walk(loader):
        dataset_type = _keywords(node).get('type')
        if isinstance(node, ast.expr) and isinstance(dataset_type, ast.Constant) and dataset_type.value in types:
            yield node
