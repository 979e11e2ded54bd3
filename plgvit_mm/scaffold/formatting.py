"""Writes values as the Python source of a config. Users' names and paths enter it only through :func:`to_source`."""

import textwrap

from yapf.yapflib.yapf_api import FormatCode

from ..files import escape_templates
from ..tasks.base import Name

_WIDTH = 116
_MAX_LENGTH_TO_WRAP = 3000  # yapf takes minutes to wrap a line with a thousand class names
_STYLE = dict(
    based_on_style='pep8',
    column_limit=_WIDTH,
    dedent_closing_brackets=True,
    split_all_top_level_comma_separated_values=True,
)


def to_source(value: object) -> str:
    """Return the source code of a value. A :class:`Name` is written as it is, and any other string is quoted."""
    if isinstance(value, Name):
        return value
    if isinstance(value, dict):
        arguments = ', '.join(f'{key}={to_source(item)}' for key, item in value.items())
        return f'dict({arguments})'
    if not isinstance(value, (list, tuple)):
        return escape_templates(repr(value))

    items = ', '.join(to_source(item) for item in value)
    if isinstance(value, list):
        return f'[{items}]'
    if len(value) == 1:
        return f'({items},)'
    return f'({items})'


def index_setting(index_name: str) -> str:
    """Return the line of a config that names its index, with a comment. MMEngine fills in the config's folder."""
    comment = (
        'The index records where your data is, and the split of each image. Keep it beside this file. After you add, '
        'remove or move data, run `plgvit init --update` on this file.'
    )
    # Triple quotes let the folder's name hold quotes.
    folder = '"""{{ fileDirname }}/"""'
    return section(comment, data_index=Name(f'{folder} + {to_source(index_name)}'))


def section(comment: str, **settings: object) -> str:
    """Return one part of a config: a comment, and below it an assignment for each setting."""
    lines = [f'# {line}' for line in textwrap.wrap(comment, _WIDTH - 2, break_on_hyphens=False)]
    for key, value in settings.items():
        assignment = f'{key} = {to_source(value)}\n'
        if _WIDTH < len(assignment) < _MAX_LENGTH_TO_WRAP:
            assignment, _ = FormatCode(assignment, style_config=_STYLE)
        lines.append(assignment.rstrip())
    return '\n'.join(lines)
