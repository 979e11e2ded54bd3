"""A damaged library in the cache of CPU kernels is built again."""

import ctypes
import platform
import shutil
from pathlib import Path

import pytest

from plgvit_mm.ops.cpu import library


@pytest.mark.skipif(platform.system() != 'Linux' or not shutil.which('cc'), reason='needs Linux and a C compiler')
@pytest.mark.parametrize('damage', [lambda half: half, lambda half: half + bytes(len(half))], ids=['cut', 'zeroed'])
def test_a_damaged_library_is_built_again(damage, monkeypatch, tmp_path):
    Path('answer.c').write_text('int answer(void) { return 42; }')
    monkeypatch.setattr(library, '_SOURCE_FOLDER', tmp_path)
    monkeypatch.setenv('XDG_CACHE_HOME', str(tmp_path))
    command = ['cc', '-shared', '-fPIC']
    path = library._build(command)
    content = path.read_bytes()
    first_build = path.stat().st_ino
    assert library._build(command).stat().st_ino == first_build

    path.write_bytes(damage(content[: len(content) // 2]))
    assert library._build(command).read_bytes() == content
    assert ctypes.CDLL(str(path)).answer() == 42
