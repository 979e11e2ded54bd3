"""Checks and holds the arguments that decide the backbone's layers: its size, and the choices of Tables 5 and 6."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ..errors import UserError
from ..zoo import PAPER_GLOBAL_WINDOW_SIZE, PAPER_WINDOW_SIZE, SIZES

NUM_STAGES = 4

# Each named size, as the dict that the backbone also accepts for its ``arch``.
ARCHS: dict[str, dict[str, Any]] = {
    name: dict(embed_dims=size.embed_dims, depths=size.depths, head_dim=size.head_dim) for name, size in SIZES.items()
}
_DEFAULT_HEAD_DIM = 32
_SIZE_NAMES = ', '.join(repr(name) for name in SIZES)
_VALID_ARCH = f'{_SIZE_NAMES} or a dict of embed_dims, depths and (optionally) head_dim'
_CHOICES: dict[str, tuple[object, ...]] = {
    'global_branch': ('attention', 'ppm', 'none'),
    'pooling': ('max+avg', 'max', 'avg'),
    'ffn': ('ccf', 'mlp'),
    'downsample': ('conv', 'patch'),
    'channel_split': (True, False),
    'rel_pos_bias': (True, False),
}


def require(condition: bool, name: str, value: object, expected: str) -> None:
    """Unless ``condition`` holds, raise an error that says what the backbone's argument ``name`` must be."""
    if not condition:
        raise UserError(f'PLGViT: {name} must be {expected}, not {value!r}')


def is_count(value: object) -> bool:
    """Say whether a value is a positive integer."""
    return isinstance(value, int) and not isinstance(value, bool) and value > 0


def resolve_arch(arch: str | Mapping[str, Any]) -> dict[str, Any]:
    """Turn a size's name, its initial or a dict into a dict of ``embed_dims``, ``depths`` and ``head_dim``."""
    if isinstance(arch, str):
        return ARCHS[_size_name(arch)]
    require(isinstance(arch, Mapping), 'arch', arch, _VALID_ARCH)
    resolved = {'head_dim': _DEFAULT_HEAD_DIM, **arch}
    resolved.pop('_delete_', None)  # MMEngine leaves it in if there was nothing to delete
    require(set(resolved) == {'embed_dims', 'depths', 'head_dim'}, 'arch', arch, _VALID_ARCH)
    return resolved


def default_windows(arch: str | Mapping[str, Any]) -> tuple[int, int]:
    """Return the default local and global window sizes. A dict gets the paper's, even if it equals a named size."""
    if isinstance(arch, str):
        size = SIZES[_size_name(arch)]
        return size.window_size, size.global_window_size
    return PAPER_WINDOW_SIZE, PAPER_GLOBAL_WINDOW_SIZE


def _size_name(arch: str) -> str:
    """Return the full name of a size. An initial means the first size in the table that starts with it."""
    matches = [name for name in SIZES if arch.lower() in (name, name[0])]
    require(bool(matches), 'arch', arch, _VALID_ARCH)
    return matches[0]


@dataclass(frozen=True)
class Design:
    """Everything that decides the layers. :class:`PLGViT` documents the fields. Stages count from 0."""

    embed_dims: int
    depths: tuple[int, ...]
    head_dim: int | tuple[int, ...]
    window_size: int
    global_window_size: int
    global_branch: str
    pooling: str
    channel_split: bool
    rel_pos_bias: bool
    ffn: str
    downsample: str

    def __post_init__(self) -> None:
        for name in ('embed_dims', 'window_size', 'global_window_size'):
            value = getattr(self, name)
            require(is_count(value), name, value, 'a positive integer')
        for name, choices in _CHOICES.items():
            value = getattr(self, name)
            require(value in choices, name, value, f'one of {choices}')
        require(_is_count_per_stage(self.depths), 'depths', self.depths, 'four positive integers')
        head_dim_is_valid = is_count(self.head_dim) or _is_count_per_stage(self.head_dim)
        require(head_dim_is_valid, 'head_dim', self.head_dim, 'a positive integer, or one for each stage')
        require(self.embed_dims >= 8, 'embed_dims', self.embed_dims, 'at least 8')
        for stage, head_dim in enumerate(self.head_dims):
            divides_evenly = self.embed_dims % 2 == 0 and self.branch_dim(stage) % head_dim == 0
            expected = f'even, and give each branch of stage {stage + 1} whole heads of {head_dim} channels'
            require(divides_evenly, 'embed_dims', self.embed_dims, expected)

    @property
    def head_dims(self) -> tuple[int, ...]:
        """The channels of an attention head in each stage."""
        if isinstance(self.head_dim, int):
            return (self.head_dim,) * NUM_STAGES
        return tuple(self.head_dim)

    def dim(self, stage: int) -> int:
        """Return the channels of a stage."""
        return self.embed_dims * 2**stage

    def local_only(self, stage: int) -> bool:
        """Say whether a stage has no global branch. The last stage never has one."""
        return stage == NUM_STAGES - 1 or self.global_branch == 'none'

    def branch_dim(self, stage: int) -> int:
        """Return the channels of each attention branch of a stage."""
        if self.channel_split and not self.local_only(stage):
            return self.dim(stage) // 2
        return self.dim(stage)


def _is_count_per_stage(value: object) -> bool:
    return isinstance(value, (list, tuple)) and len(value) == NUM_STAGES and all(is_count(item) for item in value)
