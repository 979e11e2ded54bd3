"""Serve a model as a web page for dropping photos on, and as an HTTP API."""

import argparse
import getpass
import os
import signal
import sys

from ..api.serving import serve
from ..serving.address import PASSWORD_VARIABLE, is_loopback
from .options import add_options, call

_STOP_SIGNALS = ('SIGTERM', 'SIGHUP')  # from a service manager, and from closing the terminal


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to its parser."""
    add_options(parser, serve, 'config', 'checkpoint')


def _ask_for_password(host: str) -> str | None:
    """Ask in the terminal if the server needs a password, and the environment has none."""
    if is_loopback(host) or os.environ.get(PASSWORD_VARIABLE) or not sys.stdin.isatty():
        return None
    return getpass.getpass(f'Other computers can reach {host}. Choose a password for them: ')


def _treat_stop_signals_as_interrupts() -> None:
    """Let these signals end the server as Ctrl-C does, so that it deletes its uploads. ``nohup`` still works."""
    for number in signal.Signals:
        if number.name in _STOP_SIGNALS and signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)


def run(args: argparse.Namespace) -> None:
    """Serve until the user stops the server."""
    password = _ask_for_password(args.host)
    _treat_stop_signals_as_interrupts()
    try:
        call(serve, args, password=password)
    except KeyboardInterrupt:
        print('Stopped. All uploads are deleted.')
