"""Declares an option once, for both the Python function and the command.

A parameter becomes an option through its annotation::

    @validated
    def train(epochs: Annotated[int | None, Option(POSITIVE_INTEGER, 'the number of epochs')] = None): ...

:func:`validated` checks each argument of a call. The command line makes the flag ``--epochs`` from the same
:class:`Option`, with the same limits and help text.
"""

import functools
import inspect
import os
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, ParamSpec, TypeVar, get_args

from ..errors import UserError, needs_full_install
from .values import Kind

File = str | os.PathLike[str]
_Parameters = ParamSpec('_Parameters')
_Result = TypeVar('_Result')


class Option(NamedTuple):
    """The declaration of one option.

    Attributes:
        kind: The type of its value, with the limits or choices.
        help: The text for ``--help`` and for the function's docstring.
        flag: Its flag, if that is not the parameter's name with hyphens.
        group: The title under which ``--help`` lists it.
        excludes: The name of a later parameter that cannot be given together with this one.
    """

    kind: Kind
    help: str
    flag: str | None = None
    group: str | None = None
    excludes: str | None = None


class Parameter(NamedTuple):
    """A function's parameter, with the option that its annotation declares."""

    name: str
    default: object
    option: Option

    @property
    def is_required(self) -> bool:
        """Whether the parameter has no default."""
        return self.default is inspect.Parameter.empty

    @property
    def flag(self) -> str:
        """Its flag on the command line."""
        return self.option.flag or '--' + self.name.replace('_', '-')


def parameters_of(function: Callable[..., object]) -> dict[str, Parameter]:
    """Return, by name, those parameters of a function that declare an option."""
    parameters = {}
    for name, parameter in inspect.signature(function).parameters.items():
        for annotation in get_args(parameter.annotation):
            if isinstance(annotation, Option):
                parameters[name] = Parameter(name, parameter.default, annotation)
    return parameters


def validated(function: Callable[_Parameters, _Result]) -> Callable[_Parameters, _Result]:
    """Make a function check its arguments against their options, and add their help to its docstring as ``Args``."""
    signature = inspect.signature(function)
    parameters = parameters_of(function)

    @functools.wraps(function)
    def checked_function(*args: _Parameters.args, **kwargs: _Parameters.kwargs) -> _Result:
        call = signature.bind(*args, **kwargs)
        for name, value in call.arguments.items():
            if name in parameters:
                call.arguments[name] = _checked_value(parameters[name], value)
        _check_exclusions(parameters, call.arguments)
        with needs_full_install():
            return function(*call.args, **call.kwargs)

    checked_function.__doc__ = _docstring_with_args(function, parameters)
    return checked_function


def name_of(file: File | None) -> str | None:
    """Return an optional path as a string."""
    return os.fspath(file) if file else None


def _checked_value(parameter: Parameter, value: object) -> object:
    if value is None and parameter.default is None:
        return None
    kind = parameter.option.kind
    if not kind.accepts(value):
        raise UserError(f'{parameter.name} must be {kind.expected}, not {value!r}.')
    return kind.to_builtin(value)


def _check_exclusions(parameters: Mapping[str, Parameter], arguments: Mapping[str, Any]) -> None:
    for name, parameter in parameters.items():
        other = parameter.option.excludes
        if other and arguments.get(name) and arguments.get(other):
            raise UserError(f'Give either {parameter.flag} or {parameters[other].flag}, not both.')


def _docstring_with_args(function: Callable[..., object], parameters: Mapping[str, Parameter]) -> str:
    lines = ['Args:']
    for name, parameter in parameters.items():
        lines.append(f'    {name}: {parameter.option.help}')
    args_section = '\n'.join(lines)
    description, returns_title, rest = (inspect.getdoc(function) or '').partition('\n\nReturns:')
    return f'{description}\n\n{args_section}{returns_title}{rest}'
