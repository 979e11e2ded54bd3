"""Check that the faster paths give the plain path's values and gradients on this hardware."""

import argparse

from ..errors import UserError
from .options import add_device


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the options of ``plgvit verify``."""
    paths = ('lean', 'native', 'fused', 'auto')
    parser.add_argument('--impl', nargs='+', choices=paths, help='default: lean and fused, and on a CPU native')
    add_device(parser)


def run(args: argparse.Namespace) -> int:
    """Print each check as it ends, and return 1 if any failed."""
    import torch

    from ..analysis.speed.agreement import checks
    from ..analysis.speed.timing import hardware
    from ..engine.device import choose_device
    from ..ops.paths import obstacle_to

    device = choose_device(args.device)
    images = torch.empty(1, 3, 1, 1, device=device)
    if args.impl:
        impls = args.impl
    elif obstacle_to('native', images):
        impls = ['lean', 'fused']
    else:
        impls = ['lean', 'native', 'fused']
    for impl in impls:
        reason = obstacle_to(impl, images)
        if reason:
            raise UserError(f'cannot check the {impl} path on {device}: {reason}. --impl names the paths to check.')

    print(f'{hardware(device)}\n\n{"":<40}{"error":>10}{"limit":>10}')
    failed = 0
    for impl in impls:
        for check in checks('lean' if impl == 'auto' else impl, device):
            if not check.passed:
                failed += 1
            title = f'{impl}: {check.name}'
            outcome = 'ok' if check.passed else 'FAILED'
            print(f'{title:<40}{check.error:>10.1e}{check.limit:>10.1e}  {outcome}', flush=True)
    if failed:
        print(f"\n{failed} checks failed. Use impl='plain' on this hardware.")
        return 1
    print('\nThe paths agree.')
    return 0
