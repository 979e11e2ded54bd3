"""Run a Python module on the stand-in CUDA device, as ``python -m`` would.

python -m tests.cuda.on_standin plgvit_mm train CONFIG --amp
python -m tests.cuda.on_standin pytest -m slow tests/cuda/device
"""

import os
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path

LIBRARY_NAME = 'standin.so'


def run_again_with_library():
    """Compile standin.c, repeat this command in a process that preloads it, and return the exit status."""
    source = Path(__file__).with_name('standin.c')
    with tempfile.TemporaryDirectory() as folder:
        library = os.path.join(folder, LIBRARY_NAME)
        subprocess.run(['cc', '-shared', '-fPIC', '-Wl,-soname,libcuda.so.1', '-o', library, source], check=True)
        environment = dict(os.environ, LD_PRELOAD=library, TRITON_INTERPRET='0')
        return subprocess.call([sys.executable, '-m', __spec__.name, *sys.argv[1:]], env=environment)


def main():
    if not os.environ.get('LD_PRELOAD', '').endswith(LIBRARY_NAME):
        sys.exit(run_again_with_library())

    from . import standin

    standin.install()
    module = sys.argv.pop(1)
    runpy.run_module(module, run_name='__main__', alter_sys=True)


if __name__ == '__main__':
    main()
