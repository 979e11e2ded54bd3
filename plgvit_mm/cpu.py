"""Information about this machine's processor."""

import platform
from pathlib import Path


def description() -> str:
    """Return the text of ``/proc/cpuinfo`` on Linux, and one line elsewhere. Both name the maker of an x86 CPU."""
    cpuinfo = Path('/proc/cpuinfo')
    if cpuinfo.exists():
        return cpuinfo.read_text()
    return platform.processor()
