"""The errors that a command prints as a message without a traceback, and helpers for writing those messages."""

import sysconfig
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from types import FrameType

# The libraries that setup.py installs, and that requirements/runtime.txt leaves out.
_FULL_INSTALL_MODULES = frozenset(
    (
        *('torch', 'torchvision', 'safetensors'),
        *('mmengine', 'mmcv', 'mmdet', 'mmseg', 'mmpretrain'),
        *('ftfy', 'jinja2', 'regex', 'rich', 'scipy', 'yapf'),
    )
)


class UserError(ValueError):
    """A problem that the user can fix. The message names the file, the cause and the remedy."""


class ResumableError(UserError):
    """A problem that does not harm the model, so a training run saves a checkpoint before it stops."""


class UnreadableImage(ResumableError):
    """An image file that is missing, damaged or in an unsupported format."""


def _module_name(frame: FrameType) -> str:
    return str(frame.f_globals.get('__name__'))


def _is_in_general_library(frame: FrameType) -> bool:
    """Return whether a frame belongs to PyTorch, NumPy or Python's standard library."""
    package = _module_name(frame).partition('.')[0]
    if package in ('torch', 'numpy'):
        return True
    filename = frame.f_code.co_filename
    if '-packages' in filename:  # site-packages can lie inside the folder of the standard library
        return False
    return filename.startswith((sysconfig.get_path('stdlib'), '<frozen'))


def _is_raised_by_our_code(error: Exception) -> bool:
    """Return whether this package raised the error, directly or by calling PyTorch, NumPy or the standard library."""
    if isinstance(error, TypeError) and '__init__() got an unexpected keyword' in str(error):
        return False  # an unknown key in the user's config, which one of our classes passed on to its parent class
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    for frame in reversed(frames):
        if not _is_in_general_library(frame):
            return _module_name(frame).startswith('plgvit_mm.')
    return False


@contextmanager
def reraise_as_user_error(subject: object, *expected: type[Exception]) -> Iterator[None]:
    """Turn an error that another library raises, while it reads or uses a user's file, into a :class:`UserError`.

    Running out of memory is passed on unchanged. So is an error of our own code, which is a bug and needs its
    traceback, unless it is an ``OSError`` or has one of the ``expected`` types.

    Args:
        subject: What the message names as the cause, usually the path of the file.
        expected: The types of error that a bad file can cause in our own code.
    """
    try:
        yield
    except (UserError, MemoryError):
        raise
    except Exception as error:
        if 'out of memory' in str(error):
            raise
        is_expected = isinstance(error, (OSError, *expected))
        if not is_expected and _is_raised_by_our_code(error):
            raise
        raise UserError(f'{subject}: {type(error).__name__}: {error}') from error


def abridged(items: Iterable[object], limit: int = 3) -> str:
    """List the first few items for a message, as in ``a, b, c and 2 more``."""
    names = [str(item) for item in items]
    text = ', '.join(names[:limit])
    if len(names) > limit:
        text += f' and {len(names) - limit} more'
    return text


def counted(count: int, noun: str) -> str:
    """Write a number with its noun, such as ``1 image`` or ``2 false boxes``."""
    if count == 1:
        return f'1 {noun}'
    ending = 'es' if noun.endswith(('x', 's', 'ch')) else 's'
    return f'{count:,} {noun}{ending}'


def class_mismatch(configured: Iterable[str], labelled: Iterable[str]) -> str:
    """Write the message for a config whose class names differ from those in the label files."""
    return (
        "The config's classes are not those of the labels.\n"
        f'  In the labels: {abridged(map(repr, labelled), 30)}\n'
        f'  In the config: {abridged(map(repr, configured), 30)}\n'
        'Correct the names in metainfo=dict(classes=...), or let `plgvit init` write the config.'
    )


def explain_failed_import(error: ImportError) -> str | None:
    """Say what to install if the error is about a library of the full install. Otherwise, return ``None``."""
    if 'libGL.so' in str(error):
        return 'OpenCV needs the library libGL. On Debian or Ubuntu, install it with: apt install libgl1 libglib2.0-0'
    if isinstance(error, ModuleNotFoundError) and error.name in _FULL_INSTALL_MODULES:
        return (
            'This needs PyTorch and OpenMMLab. Without them, only infer, serve and load work, and only on an exported '
            f'.onnx file. {error.name} is not installed. To install all that is missing: pip install plgvit-mm'
        )
    return None


@contextmanager
def needs_full_install() -> Iterator[None]:
    """Turn a failed import of PyTorch, OpenMMLab or their companions into a message that says what to install."""
    try:
        yield
    except ImportError as error:
        message = explain_failed_import(error)
        if message is None:
            raise
        raise UserError(message) from error


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Turn a failed import into a message that names the extra of this package to install."""
    try:
        with needs_full_install():
            yield
    except ModuleNotFoundError as error:
        if find_spec('torch') is None:  # installing the extra would install PyTorch too
            raise UserError(f'{error.name} is not installed. Install it with: pip install {error.name}') from error
        raise UserError(f"{error.name} is not installed. It comes with: pip install 'plgvit-mm[{extra}]'") from error
