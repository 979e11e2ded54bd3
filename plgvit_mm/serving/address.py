"""Decides who can reach the server, and opens its socket."""

import ipaddress
import socket

from ..errors import UserError

PASSWORD_VARIABLE = 'PLGVIT_PASSWORD'
MIN_PASSWORD_LENGTH = 8


def is_loopback(host: str) -> bool:
    """Return whether only this computer can reach the host. Any name but ``localhost`` could lead anywhere."""
    if host == 'localhost':
        return True
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def check_password(host: str, password: str | None) -> None:
    """Raise a ``UserError`` if other computers could connect without a password, or if the password is too short."""
    if password is None and not is_loopback(host):
        raise UserError(
            f'Other computers can reach {host}, so the server needs a password. Set the environment variable '
            f'{PASSWORD_VARIABLE}, or leave out --host to serve only this computer.'
        )
    if password is not None and len(password) < MIN_PASSWORD_LENGTH:
        raise UserError(f'The password must have at least {MIN_PASSWORD_LENGTH} characters.')


def listen(host: str, port: int) -> socket.socket:
    """Return a socket that listens on the address. With port 0, the system chooses a free port."""
    if host == 'localhost':
        host = '127.0.0.1'
    family = socket.AF_INET6 if ':' in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except OSError as error:
        raise UserError(f'Cannot listen on {host}, port {port}: {error.strerror}. Change --port or --host.') from error


def url_of(listener: socket.socket) -> str:
    """Return the address to open in a browser."""
    host, port = listener.getsockname()[:2]
    if ipaddress.ip_address(host).is_unspecified:  # 0.0.0.0 stands for every address of this computer
        host = socket.gethostname()
    elif ':' in host:
        host = f'[{host}]'
    return f'http://{host}:{port}/'
