"""Logging to the terminal. A run shows only these messages there, while its log file also has all of MMEngine's."""

from mmengine.logging import MMLogger


def log_to_console(text: str) -> None:
    """Write a message to the log file of the current run, and show it in the terminal."""
    MMLogger.get_current_instance().info(text, extra=dict(shown=True))
