"""The kinds of value that an option can take, with their limits."""

import math
import os
from collections.abc import Collection, Iterable, Mapping, Set
from numbers import Integral, Real
from typing import Any


class Kind:
    """A kind of value.

    Attributes:
        expected: The words that complete the message "epochs must be ...".
        metavar: What stands for the value in ``--help``.
    """

    expected: str
    metavar: str | None = None

    def accepts(self, value: object) -> bool:
        """Return whether the value is of this kind and within its limits."""
        raise NotImplementedError

    def to_builtin(self, value: Any) -> object:
        """Convert an accepted value to Python's own type. NumPy's types, for example, cannot be written to a config."""
        return value


class Boolean(Kind):
    """``True`` or ``False``. On the command line it is a flag with no value."""

    expected = 'True or False'

    def accepts(self, value: object) -> bool:
        return isinstance(value, bool)


class Integer(Kind):
    """An integer from ``minimum`` to ``maximum``, or else 0 if ``or_zero`` is set."""

    metavar = 'N'

    def __init__(self, expected: str, minimum: float = -math.inf, maximum: float = math.inf, or_zero: bool = False):
        self.expected = expected
        self.minimum = minimum
        self.maximum = maximum
        self.or_zero = or_zero

    def accepts(self, value: object) -> bool:
        if isinstance(value, bool) or not isinstance(value, Integral):
            return False
        if self.or_zero and int(value) == 0:
            return True
        return self.minimum <= int(value) <= self.maximum

    def to_builtin(self, value: Any) -> int:
        return int(value)


class Number(Kind):
    """A finite number from ``minimum`` to ``maximum``."""

    metavar = 'X'

    def __init__(self, expected: str, minimum: float, maximum: float = math.inf):
        self.expected = expected
        self.minimum = minimum
        self.maximum = maximum

    def accepts(self, value: object) -> bool:
        if isinstance(value, bool) or not isinstance(value, Real):
            return False
        return math.isfinite(value) and self.minimum <= float(value) <= self.maximum

    def to_builtin(self, value: Any) -> float:
        return float(value)


class Duration(Number):
    """A number of seconds. On the command line it is written with its unit, as in ``20m``."""

    metavar = 'TIME'

    def __init__(self) -> None:
        super().__init__('a number of seconds, from 1 second to 365 days', 1, 365 * 24 * 3600)


class Text(Kind):
    """A string that is not empty."""

    metavar = 'NAME'

    def __init__(self, expected: str = 'a name'):
        self.expected = expected

    def accepts(self, value: object) -> bool:
        return isinstance(value, str) and value != ''

    def to_builtin(self, value: Any) -> str:
        return str(value)


class Choice(Text):
    """One of a few names."""

    def __init__(self, names: Iterable[str]):
        self.names = tuple(names)
        self.metavar = '{' + ','.join(self.names) + '}'
        super().__init__(f'one of {", ".join(self.names)}')

    def accepts(self, value: object) -> bool:
        return isinstance(value, str) and value in self.names


class FilePath(Kind):
    """The path of a file or a folder. Whether it has to exist is for the function to check."""

    expected = 'a path'

    def __init__(self, metavar: str):
        self.metavar = metavar

    def accepts(self, value: object) -> bool:
        if isinstance(value, os.PathLike):
            value = os.fspath(value)
        return isinstance(value, str) and value != ''


class PathOrBoolean(FilePath):
    """A path, ``True`` or ``False``. On the command line, the flag with no value means ``True``."""

    expected = 'a path, True or False'

    def accepts(self, value: object) -> bool:
        return isinstance(value, bool) or super().accepts(value)


class ConfigKeys(Kind):
    """Config keys with their new values. On the command line they are written ``KEY=VALUE``."""

    expected = "a dict of config keys and values, such as {'train_cfg.max_epochs': 1}"
    metavar = 'KEY=VALUE'

    def accepts(self, value: object) -> bool:
        return isinstance(value, Mapping) and all(isinstance(key, str) for key in value)


class ListOf(Kind):
    """Several values of one kind, in order. In place of a list of paths, one path is also accepted.

    Args:
        item: The kind of each value.
        expected: The words for the whole list.
        length: The number of values, if it is fixed.
        may_be_empty: Whether an empty list is accepted.
        takes_none: Whether the word ``none`` on the command line stands for an empty list.
    """

    def __init__(
        self, item: Kind, expected: str, length: int | None = None, may_be_empty: bool = False, takes_none: bool = False
    ):
        self.item = item
        self.expected = expected
        self.metavar = item.metavar
        self.length = length
        self.may_be_empty = may_be_empty or takes_none
        self.takes_none = takes_none

    def _is_single_path(self, value: object) -> bool:
        return isinstance(self.item, FilePath) and self.item.accepts(value)

    def accepts(self, value: object) -> bool:
        if self._is_single_path(value):
            return True
        # A string would be read letter by letter, and a set in an order that changes from run to run.
        if isinstance(value, (str, bytes, Set, Mapping)) or not isinstance(value, Collection):
            return False
        if self.length is not None and len(value) != self.length:
            return False
        if len(value) == 0:
            return self.may_be_empty
        return all(self.item.accepts(item) for item in value)

    def to_builtin(self, value: Any) -> list[object]:
        if self._is_single_path(value):
            return [value]
        return [self.item.to_builtin(item) for item in value]


_MIN_SIDE = 32
_MAX_SIDE = 16384
_SIDE_RANGE = f'from {_MIN_SIDE} to {_MAX_SIDE} pixels'

BOOLEAN = Boolean()
FILE = FilePath('FILE')
FOLDER = FilePath('DIR')
POSITIVE_INTEGER = Integer('a positive integer', minimum=1)
IMAGE_SIDE = Integer(f'an integer {_SIDE_RANGE}', _MIN_SIDE, _MAX_SIDE)
IMAGE_SHAPE = ListOf(IMAGE_SIDE, f'a height and a width, each {_SIDE_RANGE}', length=2)
TILE_SIDE = Integer(f'an integer {_SIDE_RANGE}, or 0 for no tiles', _MIN_SIDE, _MAX_SIDE, or_zero=True)
