"""Class names, for the layouts whose labels hold only numbers."""

from collections.abc import Collection, Sequence

from ..datasets.masks import IGNORED
from ..datasets.own import read_lines
from ..errors import UserError, some
from .tree import Tree

_NAME_FILES = ('classes.txt', 'class_names.txt', 'labels.txt', 'names.txt')


def listed_names(tree: Tree) -> tuple[list[str], str]:
    """The names in the folder's ``data.yaml``, ``classes.txt`` or ``*.names``, and the file that has them."""
    if names := tree.yaml.get('names'):
        if isinstance(names, dict) and set(names) == set(map(str, range(len(names)))):
            names = [names[str(number)] for number in range(len(names))]
        if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
            raise UserError(f'{tree.yaml_path}: names must be a list, or be numbered from 0 with no gap.')
        return names, str(tree.yaml_path)
    files = [
        path for path in tree.files(('.txt', '.names')) if path.name.lower() in _NAME_FILES or path.suffix == '.names'
    ]
    lists = {tuple(read_lines(path)): path for path in files}
    if len(lists) > 1:
        raise tree.unclear(f'{some(lists.values())} name the classes differently', 'Give them with --classes NAME ...')
    return next(((list(names), str(path)) for names, path in lists.items()), ([], ''))


def mask_classes(
    tree: Tree, shares: dict[int, float], names: Sequence[str], source: str, ignored: Collection[int] | None
) -> tuple[list[str], list[int], list[int]]:
    """The classes, their values and the ignored values, from each value's share of all pixels."""
    seen = sorted(shares)
    if len(seen) > IGNORED:
        raise tree.unclear(
            f'the masks hold {len(seen):,} values', f'Index masks have a value a class, {IGNORED} at most'
        )
    if ignored is None:
        if len(seen) <= 2 or (len(names) == len(seen) and IGNORED not in seen):
            ignored = []
        elif IGNORED in seen and 2 * len(seen) > seen[-2]:  # not the white of values spread from black to white
            ignored = [IGNORED]
        elif names and seen[0] == 0 and seen[-1] < len(names):
            ignored = []
        else:
            listing = some((f'{value} ({shares[value]:.1%})' for value in seen), 20)
            raise UserError(
                f'{tree.root}: the masks hold the values {listing}. Does one of them mean "unlabelled"? '
                f'Say which, as in --ignore-value {seen[-1]}, or --ignore-value none if all are classes.'
            )
    values = [value for value in seen if value not in ignored]
    if names and len(names) != len(values):  # some class may be in no mask
        counted = [value for value in range(len(names) + len(ignored)) if value not in ignored][: len(names)]
        if not set(values) <= set(counted):
            what = f'{source} names {len(names)} classes, but the masks hold the values {some(values, 20)}'
            raise tree.unclear(what, 'Give a name for each with --classes, or leave one out with --ignore-value')
        values = counted
    return list(names) or [str(value) for value in values], values, sorted(ignored)
