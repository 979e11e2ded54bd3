"""Finds the configs and the weights that come with the package."""

import difflib
from pathlib import Path

from .errors import UserError
from .zoo import WEIGHTS

_PACKAGE = Path(__file__).resolve().parent
# The configs are inside an installed package, and beside the package in a checkout.
CONFIG_DIR = _PACKAGE / 'configs' if (_PACKAGE / 'configs').is_dir() else _PACKAGE.parent / 'configs'
PREFIX = 'plgvit_mm::'


def is_shipped_weights(source: str | Path | None) -> bool:
    """Return whether ``source`` names weights in the package, as ``plgvit_mm::nano`` does, rather than a file."""
    return str(source).startswith(PREFIX)


def find_weights(source: str | Path) -> Path:
    """Return the file that a name such as ``plgvit_mm::nano`` stands for, or else the user's file."""
    if not is_shipped_weights(source):
        return Path(source).expanduser()
    if str(source) not in WEIGHTS:
        raise UserError(f'{source}: no such weights. The package has {", ".join(WEIGHTS)}.')
    return WEIGHTS[str(source)].path


def config_names() -> list[str]:
    """Return the name of each shipped config that can be run: its path below the config folder, without ``.py``."""
    names = []
    for path in CONFIG_DIR.rglob('*.py'):
        relative = path.relative_to(CONFIG_DIR)
        if relative.parts[0] != '_base_':
            names.append(relative.with_suffix('').as_posix())
    return sorted(names)


def shipped_config(name: str) -> Path:
    """Find a shipped config by its name, with or without its folder and ``.py``."""
    wanted = name.removeprefix(PREFIX).removeprefix('configs/').removesuffix('.py')
    path = CONFIG_DIR / f'{wanted}.py'
    if path.is_file():
        return path

    names = config_names()
    for known in names:
        if Path(known).name == wanted:
            return CONFIG_DIR / f'{known}.py'

    similar = difflib.get_close_matches(Path(wanted).name, names)
    hint = f'Did you mean {" or ".join(similar)}?' if similar else '`plgvit configs` lists them.'
    raise UserError(f'{name}: no such file, and no shipped config has that name. {hint}')


def find_config(name: str | Path) -> Path:
    """Return the user's config file if it exists, and otherwise the shipped config of that name."""
    if Path(name).is_file():
        return Path(name)
    return shipped_config(str(name))
