"""The ``plgvit`` command. Each subcommand is a module with ``add_arguments`` and ``run``.

Those modules import the heavy libraries inside ``run``, so that ``--help`` answers at once.
"""

import argparse
import importlib
import os
import sys
import textwrap
import time
import warnings
from collections.abc import Sequence
from typing import Any

from ..version import __version__
from .failures import explain
from .options import settle_model

COMMAND_GROUPS = {
    'Train on your own images': ('demo', 'init', 'check', 'train', 'test', 'compare', 'distill'),
    'Use a trained model': ('infer', 'export', 'gradcam'),
    'Measure cost and speed': ('flops', 'benchmark', 'verify'),
    'Reproduce the paper': ('configs', 'report', 'score-bdd100k'),
}
_HELP_WIDTH = 100


class _CommandParser(argparse.ArgumentParser):
    """A parser that accepts flags between positional arguments, even if the first of those is optional."""

    _inside_intermixed_parse = False

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        # argparse's intermixed parsing calls this method again.
        if self._inside_intermixed_parse:
            return super().parse_known_args(args, namespace)
        self._inside_intermixed_parse = True
        try:
            parsed, unknown = self.parse_known_intermixed_args(args, namespace)
        finally:
            self._inside_intermixed_parse = False
        settle_model(parsed)
        return parsed, unknown


def _help_entry(name: str, description: str) -> str:
    """Return a command's entry in ``plgvit --help``, which shows the first paragraph of its description."""
    summary = description.partition('\n\n')[0]
    name_column = f'  {name:<15}'
    return textwrap.fill(summary, _HELP_WIDTH, initial_indent=name_column, subsequent_indent=' ' * len(name_column))


def build_parser() -> argparse.ArgumentParser:
    """Build the parser of ``plgvit`` and of all its subcommands."""
    parser = argparse.ArgumentParser(
        prog='plgvit',
        description='Train, test and use PLG-ViT models.',
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument('--version', action='version', version=f'plgvit-mm {__version__}')
    subparsers = parser.add_subparsers(
        dest='command',
        metavar='COMMAND',
        required=True,
        parser_class=_CommandParser,
        help='one of the commands below; `plgvit COMMAND --help` shows its options',
    )
    sections = []
    for title, names in COMMAND_GROUPS.items():
        lines = [f'{title}:']
        for name in names:
            module = importlib.import_module(f'{__name__}.{name.replace("-", "_")}')
            command = subparsers.add_parser(name, description=module.__doc__)
            module.add_arguments(command)
            command.add_argument('--debug', action='store_true', help='show tracebacks and library warnings')
            command.set_defaults(run=module.run)
            lines.append(_help_entry(name, module.__doc__ or ''))
        sections.append('\n'.join(lines))
    parser.epilog = '\n\n'.join(sections)
    return parser


def _hide_library_warnings() -> None:
    """Show each warning as one line, and hide those about upstream's code, which a user cannot act on."""
    warnings.formatwarning = lambda message, *_, **__: f'plgvit: warning: {message}\n'
    warnings.filterwarnings('ignore', category=FutureWarning)
    warnings.filterwarnings('ignore', category=DeprecationWarning)
    warnings.filterwarnings('ignore', 'invalid escape sequence')  # where upstream was installed without bytecode
    warnings.filterwarnings('ignore', message='pkg_resources is deprecated')
    warnings.filterwarnings('ignore', module=r'mm(engine|cv|det|seg|pretrain)\b|torch\.functional')


def _leave_process_group() -> None:
    dist = sys.modules.get('torch.distributed')
    if dist is not None and dist.is_available() and dist.is_initialized():
        dist.destroy_process_group()


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    args = build_parser().parse_args(argv)
    if not args.debug:
        _hide_library_warnings()
    try:
        status = args.run(args) or 0
    except KeyboardInterrupt:
        print('plgvit: interrupted.', file=sys.stderr)
        return 130
    except Exception as error:
        message = explain(error)
        if message is None or args.debug:
            raise
        if int(os.environ.get('RANK', 0)) > 0:
            time.sleep(5)  # if rank 0 has the same error, the launcher ends this rank first, and it shows once
        print(f'plgvit: error: {message}', file=sys.stderr)
        return 1
    _leave_process_group()
    return status
