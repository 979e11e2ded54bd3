"""Chooses the log messages that the terminal shows: a summary, warnings and scores. The log file gets them all."""

import logging
import math
import re
import sys
import time

from tqdm import tqdm

_PROGRESS_LINE = re.compile(r'(Epoch|Iter)\((?P<split>train|val|test)\)')
# MMEngine's warnings that ask nothing of the user.
_HARMLESS_WARNING = re.compile(
    'will be deprecated|is the alias of|prefix is not set|Failed to search registry|has no metainfo|'
    'No pre-trained weights|init_weights of .* has been called more than once'
)
_SECONDS_BETWEEN_PROGRESS_LINES = 30


class _SummaryFilter(logging.Filter):
    """Lets through our own messages, scores, useful warnings and, where there is no progress bar, some progress."""

    def __init__(self) -> None:
        super().__init__()
        self.last_progress_time = -math.inf

    def filter(self, record: logging.LogRecord) -> bool:
        text = str(record.msg)
        progress = _PROGRESS_LINE.match(text)
        if progress:
            has_scores = progress['split'] != 'train' and 'eta: ' not in text
            return has_scores or self._is_progress_due()
        if getattr(record, 'shown', False):  # see plgvit_mm.log
            return True
        return record.levelno >= logging.WARNING and not _HARMLESS_WARNING.search(text)

    def _is_progress_due(self) -> bool:
        has_progress_bar = sys.stderr.isatty()
        now = time.monotonic()
        if has_progress_bar or now - self.last_progress_time < _SECONDS_BETWEEN_PROGRESS_LINES:
            return False
        self.last_progress_time = now
        return True


def _is_not_about_one_parameter(record: logging.LogRecord) -> bool:
    """Filter out the line that MMEngine logs for each of a thousand parameters."""
    return 'paramwise_options' not in str(record.msg)


class _StreamAboveBars:
    """Writes to standard output without breaking a progress bar."""

    def write(self, text: str) -> None:
        tqdm.write(text, sys.stdout, end='')

    def flush(self) -> None:
        sys.stdout.flush()


def filter_terminal_output(logger: logging.Logger, verbose: bool | None) -> None:
    """Limit what a logger shows in the terminal.

    Args:
        logger: The logger of a run.
        verbose: ``True`` for nearly everything, and ``False`` for a summary. ``None`` shows only errors, which suits
            a test inside another command.
    """
    for handler in logger.handlers:
        if type(handler) is not logging.StreamHandler:  # the log file's handler is a subclass
            continue
        handler.setStream(_StreamAboveBars())
        if verbose is None:
            handler.setLevel(logging.ERROR)
        if verbose:
            handler.addFilter(_is_not_about_one_parameter)
        else:
            handler.addFilter(_SummaryFilter())
