"""``torchrun`` for ``tools/dist_*.sh``, minus the traceback that would bury a rank's own message."""

import logging
import signal
import sys

from .failures import MEMORY_ADVICE


def main() -> int:
    from torch.distributed import run
    from torch.distributed.elastic.multiprocessing.api import SignalException
    from torch.distributed.elastic.multiprocessing.errors import ChildFailedError

    logging.disable(logging.ERROR)
    try:
        run.run(run.parse_args(None))
    except SignalException as error:  # passed on to the ranks, which have saved and left
        return 128 + error.sigval
    except ChildFailedError as error:
        rank, failure = error.get_first_failure()
        if failure.exitcode == -signal.SIGKILL:
            print(f'plgvit: error: rank {rank} was killed, most likely for memory. {MEMORY_ADVICE}', file=sys.stderr)
        elif failure.exitcode < 0:
            print(f'plgvit: error: rank {rank} died of {failure.signal_name()}.', file=sys.stderr)
        return failure.exitcode if failure.exitcode > 0 else 128 - failure.exitcode
    except RuntimeError as error:
        if 'address already in use' not in str(error).lower():
            raise
        print('plgvit: error: the port is in use, perhaps by another run. Set another: PORT=29501', file=sys.stderr)
        return 1
    return 0


if __name__ == '__main__':
    sys.exit(main())
