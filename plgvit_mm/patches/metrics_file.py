"""After a test, ``LoggerHook`` writes the metrics to one JSON file from every rank at once, which can corrupt it."""

from mmengine.dist import master_only
from mmengine.hooks import LoggerHook

from .table import Change


def list_changes() -> list[Change]:
    """Let only the first rank write the file."""
    return [(LoggerHook, 'after_test_epoch', master_only(LoggerHook.after_test_epoch))]
