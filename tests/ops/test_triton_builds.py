"""The Triton kernels compile for real GPUs, which need not be present."""

import json
import sys

import pytest

from ..helpers import shell

pytest.importorskip('triton', minversion='3.4')
pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    'capability, dtype, arch, stage',
    [(80, 'float16', 'tiny', 0), (80, 'float32', 'small', 1), (80, 'bfloat16', 'base', 3), (90, 'float32', 'tiny', 3)],
)
def test_kernels_compile_for_ampere_and_hopper_once_for_all_sizes(capability, dtype, arch, stage, tmp_path):
    command = sys.executable, '-m', 'tests.ops.compile_kernels', capability, dtype, arch, stage
    first, *later = json.loads(shell(*command, TRITON_INTERPRET='0', TRITON_CACHE_DIR=str(tmp_path)).splitlines()[-1])
    assert len({name for name, _, _ in first}) == (9 if stage == 3 else 13)
    for name, binary_size, shared_memory in first:
        assert binary_size > 0, name
        assert shared_memory <= 99 * 1024, name  # the least that an Ampere GPU has
    assert later == [[]] * 4
