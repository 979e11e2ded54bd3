"""Distributed training on the CPU.

MMEngine's distributed start-up selects a CUDA device, and its DDP wrapper and SyncBN need one. Where there is no
accelerator, our Runner calls these functions instead.
"""

import os
import subprocess
from datetime import timedelta
from typing import Any, NamedTuple

import torch.distributed as dist
from mmengine.model import revert_sync_batchnorm
from mmengine.registry import MODEL_WRAPPERS
from torch import nn

from ..errors import UserError


class _LauncherVariables(NamedTuple):
    """The names of the environment variables that a launcher sets."""

    rank: str
    world_size: str
    local_rank: str


_VARIABLES = {
    'pytorch': _LauncherVariables('RANK', 'WORLD_SIZE', 'LOCAL_RANK'),
    'slurm': _LauncherVariables('SLURM_PROCID', 'SLURM_NTASKS', 'SLURM_LOCALID'),
    'mpi': _LauncherVariables('OMPI_COMM_WORLD_RANK', 'OMPI_COMM_WORLD_SIZE', 'OMPI_COMM_WORLD_LOCAL_RANK'),
}


def check_launcher(launcher: str) -> None:
    """Check that the launcher started this process, and copy its local rank to ``LOCAL_RANK``."""
    variables = _VARIABLES[launcher]
    if variables.rank not in os.environ:
        raise UserError(f'--launcher {launcher}: {variables.rank} is not set. Start the run with a script in tools/.')
    # MMEngine selects the GPU by the launcher's variable, but wraps the model for the GPU in LOCAL_RANK.
    local_rank = os.environ.get(variables.local_rank)
    if local_rank:
        os.environ['LOCAL_RANK'] = local_rank


def init_gloo(launcher: str, dist_cfg: dict[str, Any]) -> None:
    """Join the process group with PyTorch's Gloo backend. ``dist_cfg`` may give a ``port`` and a ``timeout``."""
    variables = _VARIABLES[launcher]
    os.environ['RANK'] = os.environ.get(variables.rank, '0')
    os.environ['WORLD_SIZE'] = os.environ.get(variables.world_size, '0')
    os.environ['LOCAL_RANK'] = os.environ.get(variables.local_rank, '0')
    if launcher == 'slurm':
        if 'MASTER_ADDR' not in os.environ:
            hosts = subprocess.check_output(['scontrol', 'show', 'hostname', os.environ['SLURM_NODELIST']], text=True)
            os.environ['MASTER_ADDR'] = hosts.split()[0]
        if 'port' in dist_cfg:
            os.environ['MASTER_PORT'] = str(dist_cfg['port'])
    os.environ.setdefault('MASTER_PORT', '29500')
    dist.init_process_group('gloo', timeout=timedelta(seconds=dist_cfg.get('timeout', 1800)))


def wrap_on_cpu(model: nn.Module, wrapper_cfg: dict[str, Any] | None, find_unused_parameters: bool) -> nn.Module:
    """Wrap a model for distributed training, with ordinary batch norm in place of SyncBN."""
    if not wrapper_cfg:
        wrapper_cfg = dict(broadcast_buffers=False, find_unused_parameters=find_unused_parameters)
    wrapper_cfg = {'type': 'MMDistributedDataParallel', **wrapper_cfg}
    model = revert_sync_batchnorm(model)
    return MODEL_WRAPPERS.build(wrapper_cfg, default_args=dict(module=model))
