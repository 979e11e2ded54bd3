"""The error that commands print as a message, with no traceback."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class UserError(ValueError):
    """Something that the user can mend. The message names the file, the cause and the remedy."""


@contextmanager
def blame(subject: object) -> Iterator[None]:
    """Report what goes wrong while a user's file is read, or built from, as a fault of that file."""
    try:
        yield
    except (UserError, MemoryError):
        raise
    except Exception as error:
        if 'out of memory' in str(error):
            raise
        raise UserError(f'{subject}: {type(error).__name__}: {error}') from error


def some(items: Iterable[object], limit: int = 3) -> str:
    """List the first few items for a message."""
    names = [str(item) for item in items]
    rest = f' and {len(names) - limit} more' if len(names) > limit else ''
    return ', '.join(names[:limit]) + rest


def class_mismatch(configured: Iterable[str], labelled: Iterable[str]) -> str:
    return (
        "The config's classes are not those of the labels.\n"
        f'  In the labels: {some(map(repr, labelled), 30)}\n'
        f'  In the config: {some(map(repr, configured), 30)}\n'
        'Mend the names in metainfo=dict(classes=...), or let `plgvit init` write the config.'
    )


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise UserError(f"{error.name} is not installed. It comes with: pip install 'plgvit-mm[{extra}]'") from error
