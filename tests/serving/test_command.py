"""What `plgvit serve` checks before it listens. No test here opens a socket on any address but loopback."""

import signal
import socket

import pytest

import plgvit_mm
from plgvit_mm.serving.address import PASSWORD_VARIABLE, is_loopback, listen

from ..helpers import plgvit, refusal
from .conftest import DETECTOR


@pytest.fixture(autouse=True)
def no_side_effects(monkeypatch):
    monkeypatch.delenv(PASSWORD_VARIABLE, raising=False)
    monkeypatch.setattr(signal, 'signal', lambda *_: None)


@pytest.fixture
def started(monkeypatch):
    """Stands in for the socket and the server, and gives the host and the password with which they were started."""
    pytest.importorskip('gradio')
    started = {}

    def create_server(address, family):
        started['host'] = address[0]
        return socket.socket()  # which is not bound

    def running(service, listener, password):
        started['password'] = password
        raise KeyboardInterrupt

    monkeypatch.setattr(socket, 'create_server', create_server)
    monkeypatch.setattr('plgvit_mm.serving.server.running', running)
    return started


def test_which_hosts_are_loopback():
    assert all(map(is_loopback, ['127.0.0.1', '127.1.2.3', '::1', 'localhost']))
    assert not any(map(is_loopback, ['0.0.0.0', '::', '', '0', '192.0.2.1', 'lab', '127.0.0.1.example']))


def test_the_default_is_loopback_without_a_password(started):
    assert plgvit('serve', DETECTOR) == 0
    assert started == dict(host='127.0.0.1', password=None)


@pytest.mark.parametrize('password, message', [('', 'needs a password'), ('short', 'at least 8 characters')])
def test_another_address_is_refused_without_a_good_password(started, monkeypatch, capsys, password, message):
    monkeypatch.setenv(PASSWORD_VARIABLE, password)
    assert message in refusal(capsys, 'serve', DETECTOR, '--host', '0.0.0.0')
    with pytest.raises(plgvit_mm.UserError, match='at least 8 characters'):
        plgvit_mm.serve(DETECTOR, host='0.0.0.0', password=password)
    assert not started


def test_the_password_comes_from_the_environment(started, monkeypatch):
    monkeypatch.setenv(PASSWORD_VARIABLE, 'from the environment')
    assert plgvit('serve', DETECTOR, '--host', '0.0.0.0') == 0
    assert started == dict(host='0.0.0.0', password='from the environment')


def test_a_terminal_is_asked_for_the_password(started, monkeypatch):
    monkeypatch.setattr('sys.stdin.isatty', lambda: True)
    monkeypatch.setattr('getpass.getpass', lambda prompt: 'typed by hand')
    assert plgvit('serve', DETECTOR, '--host', '0.0.0.0') == 0
    assert started == dict(host='0.0.0.0', password='typed by hand')


def test_a_port_that_is_in_use_is_named(capsys):
    pytest.importorskip('gradio')
    with listen('127.0.0.1', 0) as listener:
        port = listener.getsockname()[1]
        assert f'Cannot listen on 127.0.0.1, port {port}' in refusal(capsys, 'serve', DETECTOR, '--port', port)
