"""Check that the faster paths give the plain path's values and gradients on this hardware."""

import argparse

from ..errors import UserError
from .options import add_device


def add_arguments(parser: argparse.ArgumentParser) -> None:
    paths = ('lean', 'native', 'fused', 'auto')
    parser.add_argument('--impl', nargs='+', choices=paths, help='default: lean and fused, and on a CPU native')
    add_device(parser)


def run(args: argparse.Namespace) -> int:
    import torch

    from ..analysis.speed.agreement import checks
    from ..analysis.speed.timing import hardware
    from ..engine.device import choose_device
    from ..ops.paths import obstacle_to

    device = choose_device(args.device)
    images = torch.empty(1, 3, 1, 1, device=device)
    impls = args.impl or ['lean', *([] if obstacle_to('native', images) else ['native']), 'fused']
    for impl in impls:
        if reason := obstacle_to(impl, images):
            raise UserError(f'cannot check the {impl} path on {device}: {reason}. --impl names the paths to check.')
    print(f'{hardware(device)}\n\n{"":<40}{"error":>10}{"limit":>10}')
    failed = 0
    for impl in impls:
        for check in checks('lean' if impl == 'auto' else impl, device):
            failed += not check.passed
            verdict = 'ok' if check.passed else 'FAILED'
            print(f'{f"{impl}: {check.name}":<40}{check.error:>10.1e}{check.limit:>10.1e}  {verdict}', flush=True)
    print(f"\n{failed} checks failed. Use impl='plain' on this hardware." if failed else '\nThe paths agree.')
    return int(failed > 0)
