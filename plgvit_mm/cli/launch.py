"""Runs ``torchrun`` for ``tools/dist_*.sh``, without the traceback that would hide a rank's own error message."""

import logging
import signal
import sys

from .failures import MEMORY_ADVICE

_SIGNAL_STATUS = 128  # a shell reports death by a signal as this plus the signal's number


def main() -> int:
    """Run torchrun with this process's arguments, and return the exit status."""
    from torch.distributed import run
    from torch.distributed.elastic.multiprocessing.api import SignalException
    from torch.distributed.elastic.multiprocessing.errors import ChildFailedError

    logging.disable(logging.ERROR)
    try:
        run.run(run.parse_args(None))
    except SignalException as error:  # torchrun passed it on to the ranks, which have saved and exited
        return _SIGNAL_STATUS + error.sigval
    except ChildFailedError as error:
        rank, failure = error.get_first_failure()
        if failure.exitcode > 0:  # the rank has printed its own message
            return failure.exitcode
        if failure.exitcode == -signal.SIGKILL:
            print(f'plgvit: error: rank {rank} was killed, most likely for memory. {MEMORY_ADVICE}', file=sys.stderr)
        else:
            print(f'plgvit: error: rank {rank} died of {failure.signal_name()}.', file=sys.stderr)
        return _SIGNAL_STATUS + abs(failure.exitcode)
    except RuntimeError as error:
        if 'address already in use' not in str(error).lower():
            raise
        print('plgvit: error: the port is in use, perhaps by another run. Set another: PORT=29501', file=sys.stderr)
        return 1
    return 0


if __name__ == '__main__':
    sys.exit(main())
