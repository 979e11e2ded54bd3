"""Serves a model as a web page and an HTTP API."""

import os
from typing import Annotated

from ..errors import needs_extra
from .common_options import Amp, CheckpointConfig, CheckpointOrOnnx, ConfigOptions, Device, Tile
from .options import Option, validated
from .values import BOOLEAN, Integer, Number, Text


@validated
def serve(
    checkpoint: CheckpointOrOnnx,
    config: CheckpointConfig = None,
    *,
    host: Annotated[
        str,
        Option(
            Text('an address, such as 0.0.0.0'),
            'the address to listen on; 0.0.0.0 lets other computers connect, and needs a password',
        ),
    ] = '127.0.0.1',
    port: Annotated[
        int, Option(Integer('a port from 0 to 65535', 0, 65535), 'the port to listen on, or 0 for any free port')
    ] = 7860,
    score_thr: Annotated[
        float | None,
        Option(
            Number('a number from 0 to 1', 0, 1),
            'the lowest score of a detection, unless a user sets another (default: as for infer)',
        ),
    ] = None,
    tile: Tile = None,
    tta: Annotated[bool, Option(BOOLEAN, "merge a detector's results for mirrored and rescaled images")] = False,
    amp: Amp = False,
    device: Device = None,
    options: ConfigOptions = None,
    password: str | None = None,  # not a flag, because other users of a computer can read a command line
) -> None:
    """Serve a web page and an HTTP API for a model, and print their address. This runs until it is interrupted.

    Clients must give ``password``, which by default is the environment variable ``PLGVIT_PASSWORD``. Without one, the
    server listens only on a loopback address.
    """
    from ..serving.address import PASSWORD_VARIABLE, check_password, listen, url_of
    from ..serving.service import Service
    from .loading import load

    if password is None:
        password = os.environ.get(PASSWORD_VARIABLE) or None
    check_password(host, password)
    with needs_extra('serve'):
        from ..serving.server import running

    model = load(checkpoint, config, device=device, amp=amp, options=options)
    service = Service(model, os.path.basename(checkpoint), score_thr, tile, tta)
    with listen(host, port) as listener, running(service, listener, password) as thread:
        print(f'Open {url_of(listener)} in a browser. Ctrl-C stops the server.', flush=True)
        if password:
            print('Log in with the password, and with any user name.', flush=True)
        while thread.is_alive():
            thread.join(1)  # on Windows, Ctrl-C cannot interrupt a wait that has no timeout
        raise OSError('The web server stopped unexpectedly.')
