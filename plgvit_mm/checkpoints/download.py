"""Downloads checkpoints that are given by a URL, or by a name in one of upstream's model zoos."""

import re
from pathlib import Path

import torch

from ..errors import UserError

_MAX_NAME_LENGTH = 200  # file systems allow 255 bytes


def is_remote(source: str | Path) -> bool:
    """Return whether ``source`` is a URL or a name in a model zoo, such as ``torchvision://resnet50``."""
    return '://' in str(source)


def download_checkpoint(source: str) -> Path:
    """Download a remote checkpoint to PyTorch's cache, unless it is already there, and return its path."""
    url = _url_of(source)
    filename = re.sub(r'[^\w.-]+', '_', url)[-_MAX_NAME_LENGTH:]
    path = Path(torch.hub.get_dir(), 'checkpoints', filename)
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            torch.hub.download_url_to_file(url, str(path))
        except OSError as error:
            raise UserError(f'{url}: cannot download: {error}. Fetch it yourself and give the file.') from error
    return path


def _url_of(source: str) -> str:
    """Return the address behind a URL or a name in a model zoo."""
    scheme, _, name = source.partition('://')
    if scheme in ('http', 'https'):
        return source

    from mmengine.runner import checkpoint as model_zoos

    urls = {}
    if scheme in ('open-mmlab', 'openmmlab'):
        urls = model_zoos.get_external_models()
        name = model_zoos.get_deprecated_model_names().get(name, name)
    elif scheme in ('torchvision', 'modelzoo'):
        urls = model_zoos.get_torchvision_models()
    elif scheme == 'mmcls':
        urls = model_zoos.get_mmcls_models()
    if name not in urls:
        raise UserError(f'{source}: no such checkpoint in a model zoo. Give a file, or an http(s) address.')
    return urls[name]
