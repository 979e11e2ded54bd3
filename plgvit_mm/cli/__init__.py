"""The ``plgvit`` command. It only parses arguments and prints: the work is done by the functions of ``api``.

Each subcommand is a module with ``add_arguments`` and ``run``. Only the module of the chosen command is imported, and
it imports no heavy library before ``run``, so that ``--help`` answers at once.
"""

import argparse
import importlib
import os
import sys
import time
import warnings
from collections.abc import Sequence
from typing import Any

from ..version import __version__
from .failures import explain

# The commands by job, each with its line in `plgvit --help`.
COMMAND_GROUPS = {
    'Train on your own images': {
        'demo': 'train a small model on synthetic shapes, to test the install',
        'init': 'write a config for a folder of labelled images',
        'check': 'look for problems in the data, and draw training samples',
        'train': 'train a detector, a segmenter or a classifier',
        'test': 'score a model, and write a report of its mistakes',
        'compare': 'train several backbones on your data, and compare them',
        'distill': 'make starting weights from unlabelled images',
    },
    'Use a trained model': {
        'infer': 'predict on images, folders or videos',
        'serve': 'offer a model as a web page and an HTTP API',
        'export': 'save a model as ONNX, or its backbone as safetensors',
        'gradcam': 'show which parts of an image a prediction relies on',
    },
    'Measure cost and speed': {
        'flops': "count a model's parameters and operations",
        'benchmark': 'time backbones, or your own models, on this hardware',
        'verify': 'check that the fast implementations are right on this hardware',
    },
    'Reproduce the paper': {
        'configs': 'list the configs that come with the package',
        'report': "show finished runs beside the paper's results",
        'score-bdd100k': 'score BDD100K predictions as the official toolkit does',
    },
}


class _CommandParser(argparse.ArgumentParser):
    """The parser of one command. It adds its arguments when it is first used.

    It also accepts flags between positional arguments, even if the first of those is optional.
    """

    _is_parsing = False

    def __init__(self, command: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._command = command

    def _add_command_arguments(self) -> None:
        module_name = self._command.replace('-', '_')
        module = importlib.import_module(f'{__name__}.{module_name}')
        self.description = module.__doc__
        module.add_arguments(self)
        self.add_argument('--debug', action='store_true', help='show tracebacks and library warnings')
        self.set_defaults(run=module.run)

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        if self._is_parsing:  # argparse's intermixed parsing calls this method again
            return super().parse_known_args(args, namespace)
        if self.get_default('run') is None:
            self._add_command_arguments()
        self._is_parsing = True
        try:
            return self.parse_known_intermixed_args(args, namespace)
        finally:
            self._is_parsing = False


def build_parser() -> argparse.ArgumentParser:
    """Build the parser of ``plgvit`` and its subcommands."""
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
    for title, summaries in COMMAND_GROUPS.items():
        lines = [f'{title}:']
        for command, summary in summaries.items():
            subparsers.add_parser(command, command=command)
            lines.append(f'  {command:<15}{summary}')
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
