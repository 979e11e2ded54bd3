"""Makes a command's arguments from the options that its function declares, and calls the function with them."""

import argparse
import os
import re
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from .. import zoo
from ..api.options import Parameter, parameters_of
from ..api.values import Boolean, ConfigKeys, Duration, Integer, Kind, ListOf, Number, PathOrBoolean
from ..errors import explain_failed_import

_Result = TypeVar('_Result')
_MODEL_SUFFIXES = ('.pth', '.pt', '.onnx', '.safetensors')
_SECONDS_PER_UNIT = (24 * 3600, 3600, 60, 1)  # days, hours, minutes and seconds
_DURATION_PATTERN = r'(?:(\d+\.?\d*)d)?(?:(\d+\.?\d*)h)?(?:(\d+\.?\d*)m(?:in)?)?(?:(\d+\.?\d*)s)?'


def add_options(parser: argparse.ArgumentParser, function: Callable[..., object], *positional_names: str) -> None:
    """Add an argument to the parser for each option of the function.

    Args:
        parser: The parser of one command.
        function: A function of the API.
        positional_names: The parameters that the command takes by position, in order. All others become flags.
    """
    parameters = parameters_of(function)
    for name in positional_names:
        _add_positional(parser, parameters[name])

    groups: dict[str | None, argparse._ActionsContainer] = {None: parser}
    exclusive_groups: dict[str, argparse._ActionsContainer] = {}
    for name, parameter in parameters.items():
        if name in positional_names:
            continue
        option = parameter.option
        if option.group not in groups:
            groups[option.group] = parser.add_argument_group(option.group)
        group = exclusive_groups.get(name, groups[option.group])
        if option.excludes:
            group = group.add_mutually_exclusive_group()
            exclusive_groups[option.excludes] = group
        _add_flag(group, parameter)

    if 'launcher' in parameters:
        _accept_launchers(parser)


def call(function: Callable[..., _Result], args: argparse.Namespace, **more_arguments: object) -> _Result:
    """Call a function with the arguments that were parsed for it."""
    if 'local_rank' in args:
        os.environ.setdefault('LOCAL_RANK', str(args.local_rank))
    arguments = {}
    for name in parameters_of(function):
        value = getattr(args, name)
        if isinstance(value, list):
            value = [item for item in value if item is not None]  # the word `none` leaves the list empty
        arguments[name] = value
    return function(**arguments, **more_arguments)


def settle_model(args: argparse.Namespace) -> None:
    """Correct how ``[CONFIG] CHECKPOINT INPUT ...`` was split.

    With several inputs and no config, argparse takes the checkpoint for the config, and the first input for the
    checkpoint.
    """
    if args.config is None:
        return
    if Path(args.config).suffix.lower() in _MODEL_SUFFIXES or args.config in zoo.WEIGHTS:
        args.inputs.insert(0, args.checkpoint)
        args.checkpoint = args.config
        args.config = None


def duration(text: str) -> float:
    """Return the seconds in a time such as ``90s``, ``20m`` or ``1h30m``."""
    seconds = 0.0
    match = re.fullmatch(_DURATION_PATTERN, text.lower())
    if match:
        for amount, unit in zip(match.groups('0'), _SECONDS_PER_UNIT, strict=True):
            seconds += float(amount) * unit
    if not Duration().accepts(seconds):
        raise argparse.ArgumentTypeError(f'{text!r} is not a time from 1s to 365d with its unit, such as 20m or 1h30m')
    return seconds


def _parse_value(kind: Kind, text: str) -> object:
    """Convert one word of the command line to a value, and check it."""
    if isinstance(kind, Duration):
        return duration(text)
    if isinstance(kind, ListOf):
        if kind.takes_none and text.lower() == 'none':
            return None
        return _parse_value(kind.item, text)

    error = argparse.ArgumentTypeError(f'must be {kind.expected}, not {text!r}')
    value: object = text
    try:
        if isinstance(kind, Integer):
            value = int(text)
        elif isinstance(kind, Number):
            value = float(text)
    except ValueError:
        raise error from None
    if not kind.accepts(value):
        raise error
    return value


class _ConfigKeysAction(argparse.Action):
    """MMEngine's ``DictAction``, imported only when the flag is used. The flag may be repeated."""

    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        values: Sequence[str] | None,
        option_string: str | None = None,
    ) -> None:
        try:
            from mmengine.config import DictAction
        except ImportError as error:
            parser.error(f'{option_string}: {explain_failed_import(error) or error}')

        action = DictAction(self.option_strings, self.dest)
        for pair in values or ():
            try:
                action(parser, namespace, [pair])
            except (ValueError, AssertionError):
                parser.error(f'{option_string} takes KEY=VALUE, with balanced brackets, not {pair!r}')


def _add_positional(parser: argparse.ArgumentParser, parameter: Parameter) -> None:
    kind = parameter.option.kind
    settings: dict[str, Any] = dict(type=partial(_parse_value, kind), help=parameter.option.help)
    if isinstance(kind, ListOf):
        settings['nargs'] = '+' if parameter.is_required else '*'
    elif not parameter.is_required:
        settings['nargs'] = '?'
    parser.add_argument(parameter.name, **settings)


def _add_flag(group: argparse._ActionsContainer, parameter: Parameter) -> None:
    settings = _value_settings(parameter)
    if parameter.is_required:
        settings['required'] = True
    else:
        settings['default'] = parameter.default

    help_text = parameter.option.help
    if type(parameter.default) in (str, int, float):
        help_text += f' (default: {parameter.default})'
    group.add_argument(parameter.flag, dest=parameter.name, help=help_text, **settings)


def _value_settings(parameter: Parameter) -> dict[str, Any]:
    """Return the arguments of ``add_argument`` that say which values follow a flag."""
    kind = parameter.option.kind
    if isinstance(kind, Boolean):
        if parameter.default is None:
            return dict(action=argparse.BooleanOptionalAction)
        return dict(action='store_false' if parameter.default else 'store_true')
    if isinstance(kind, ConfigKeys):
        return dict(action=_ConfigKeysAction, nargs='+', metavar=kind.metavar)

    settings: dict[str, Any] = dict(type=partial(_parse_value, kind), metavar=kind.metavar)
    if isinstance(kind, ListOf):
        settings['nargs'] = kind.length or '+'
    elif isinstance(kind, PathOrBoolean):
        settings['nargs'] = '?'
        settings['const'] = True
    return settings


def _accept_launchers(parser: argparse.ArgumentParser) -> None:
    """Detect torchrun, and accept the flag that PyTorch's older launcher passes to each process."""
    if 'TORCHELASTIC_RUN_ID' in os.environ:
        parser.set_defaults(launcher='pytorch')
    parser.add_argument('--local-rank', '--local_rank', type=int, default=0, help=argparse.SUPPRESS)
