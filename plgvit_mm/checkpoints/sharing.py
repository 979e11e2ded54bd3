"""Makes ``best.pth``, the checkpoint that users hand to others. It holds no local path and no secret."""

from pathlib import Path, PureWindowsPath
from typing import Any

from mmengine.dist import is_main_process

from .embedded import config_for_sharing, without_secrets
from .files import Checkpoint, read_checkpoint, write_checkpoint
from .local_paths import is_location, map_strings

_SHARED_META_KEYS = ('epoch', 'iter', 'seed', 'time', 'dataset_meta', 'plgvit')


def without_private_values(value: Any) -> Any:
    """Copy nested settings without their secrets, and shorten each absolute path or URL to the name of its file."""
    return map_strings(without_secrets(value), _file_name)


def _file_name(text: str) -> str:
    if not is_location(text):
        return text
    without_query = text.partition('?')[0]
    return PureWindowsPath(without_query).name.rpartition('@')[2]  # That class splits at both kinds of slash.


def write_shared_copy(source: str, target: Path) -> None:
    """Copy one of our checkpoints, with only what predicting, scoring and fine-tuning need. The main process writes."""
    if not is_main_process():
        return
    checkpoint = read_checkpoint(source)
    meta = without_private_values({key: value for key, value in checkpoint['meta'].items() if key in _SHARED_META_KEYS})
    config = config_for_sharing(checkpoint['meta']['cfg'], target.parent)
    if config:
        meta['cfg'] = config
    write_checkpoint(dict(meta=meta, state_dict=checkpoint['state_dict'], message_hub=_numbers_of(checkpoint)), target)


def _numbers_of(checkpoint: Checkpoint) -> dict[str, Any]:
    """Return MMEngine's message hub with only its numbers. The rest is paths, and a copy of the whole config."""
    hub = checkpoint['message_hub']
    numbers = {key: value for key, value in hub['runtime_info'].items() if isinstance(value, (int, float))}
    return dict(log_scalars={}, runtime_info=numbers, resumed_keys=dict.fromkeys(numbers, True))
