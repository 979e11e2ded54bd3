"""Checks the backbone's fast implementations against the plain one."""

from collections.abc import Sequence
from typing import Annotated

from ..errors import UserError
from .common_options import Device
from .options import Option, validated
from .values import Choice, ListOf

FAST_IMPLS = ('lean', 'native', 'fused', 'auto')


@validated
def verify(
    *,
    impls: Annotated[
        Sequence[str] | None,
        Option(
            ListOf(Choice(FAST_IMPLS), 'a list of implementations'),
            'the implementations to check (default: lean and fused, and on a CPU also native)',
            flag='--impl',
        ),
    ] = None,
    device: Device = None,
) -> bool:
    """Compare the values and gradients of the fast implementations with the plain one's, and print each check.

    Returns:
        Whether every check passed.
    """
    import torch

    from ..analysis.speed.agreement import checks
    from ..analysis.speed.timing import hardware
    from ..engine.device import choose_device
    from ..ops.dispatch import unsupported_reason

    torch_device = choose_device(device)
    images = torch.empty(1, 3, 1, 1, device=torch_device)
    if impls is None:
        impls = ['lean', 'native', 'fused']
        if unsupported_reason('native', images):
            impls.remove('native')
    for impl in impls:
        reason = unsupported_reason(impl, images)
        if reason:
            raise UserError(
                f'cannot check the {impl} path on {torch_device}: {reason}. --impl names the paths to check.'
            )

    print(f'{hardware(torch_device)}\n\n{"":<40}{"error":>10}{"limit":>10}')
    failed = 0
    for impl in impls:
        for check in checks('lean' if impl == 'auto' else impl, torch_device):
            if not check.passed:
                failed += 1
            title = f'{impl}: {check.name}'
            outcome = 'ok' if check.passed else 'FAILED'
            print(f'{title:<40}{check.error:>10.1e}{check.limit:>10.1e}  {outcome}', flush=True)
    if failed:
        print(f"\n{failed} checks failed. Use impl='plain' on this hardware.")
        return False
    print('\nThe paths agree.')
    return True
