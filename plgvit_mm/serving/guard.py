"""Checks every request before Gradio or the API sees it.

Gradio can do much more than our page needs. For example, it fetches any URL that a client names as a file. So only the
routes that the page uses are open, and a request can name only files in the server's own folder.
"""

import base64
import json
import os
import re
import secrets
from pathlib import Path

from fastapi import HTTPException, Request
from fastapi.responses import JSONResponse, Response
from starlette.middleware.base import BaseHTTPMiddleware, RequestResponseEndpoint
from starlette.types import ASGIApp

from .address import is_loopback
from .limits import MAX_REQUEST_BYTES, MEGABYTE

_FILE_ROUTE = '/gradio_api/file='
_EVENT_ROUTE = '/gradio_api/queue/join'
_OPEN_ROUTES = dict(
    GET=re.compile(
        r'/(model|config|theme\.css|favicon\.ico|manifest\.json|(assets|static|svelte)/.+)?'
        r'|/gradio_api/(app_id|info|queue/data|upload_progress|heartbeat/\w+|file=.+)'
    ),
    POST=re.compile(r'/predict|/gradio_api/(upload|queue/join)'),
)
_MAX_EVENT_BYTES = MEGABYTE


class Guard(BaseHTTPMiddleware):
    """Refuses a request that lacks the password, comes from another website, is too large or names a foreign file.

    Args:
        app: What answers the other requests.
        password: The password of HTTP's basic authentication, or ``None`` for a server on loopback.
        folder: The folder with the uploads and the results, with its symbolic links resolved.
    """

    def __init__(self, app: ASGIApp, password: str | None, folder: Path) -> None:
        super().__init__(app)
        self._password = password
        self._folder = folder

    async def dispatch(self, request: Request, call_next: RequestResponseEndpoint) -> Response:
        try:
            await self._check(request)
        except HTTPException as refusal:
            return JSONResponse(dict(detail=refusal.detail), refusal.status_code, refusal.headers)
        return await call_next(request)

    async def _check(self, request: Request) -> None:
        if self._password is None:
            _check_host(request)
        else:
            _check_password(request, self._password)
        _check_origin(request)

        path = request.scope['path']  # what the router sees; request.url also depends on the Host header
        open_routes = _OPEN_ROUTES.get(request.method)
        if open_routes is None or not open_routes.fullmatch(path):
            raise HTTPException(404, 'Not found. The page is at /, and the API is POST /predict and GET /model.')
        if path.startswith(_FILE_ROUTE):
            self._check_is_own_file(path.removeprefix(_FILE_ROUTE))
        elif path == _EVENT_ROUTE:
            _check_size(request, _MAX_EVENT_BYTES)
            self._check_event(await request.body())
        elif request.method == 'POST':
            _check_size(request, MAX_REQUEST_BYTES)

    def _check_is_own_file(self, path: object) -> None:
        if not isinstance(path, str) or not Path(os.path.normpath(path)).is_relative_to(self._folder):
            raise HTTPException(403, 'This server gives and takes only the files that were uploaded to it.')

    def _check_event(self, body: bytes) -> None:
        """Check each file that an event of the page names. To Gradio, a file is an object with the key ``path``."""

        def check_object(members: dict[str, object]) -> None:
            if 'path' in members:
                self._check_is_own_file(members['path'])

        try:
            json.loads(body, object_hook=check_object)
        except (ValueError, RecursionError) as error:
            raise HTTPException(400, 'The request is not valid JSON.') from error


def _check_host(request: Request) -> None:
    """Refuse any name but this computer's. A website can point its own name at 127.0.0.1, and then read the answers."""
    host = re.sub(r':\d+$', '', request.headers.get('host', ''))
    if not is_loopback(host.strip('[]')):
        raise HTTPException(403, 'Without a password, this server answers only as localhost or 127.0.0.1.')


def _check_password(request: Request, password: str) -> None:
    """Check the password of basic authentication. The user name can be anything."""
    encoded = request.headers.get('authorization', '').partition(' ')[2]
    try:
        given = base64.b64decode(encoded).partition(b':')[2]
    except ValueError:
        given = b''
    if not secrets.compare_digest(given, password.encode()):
        challenge = {'WWW-Authenticate': 'Basic realm="plgvit", charset="UTF-8"'}
        raise HTTPException(401, 'The password is missing or wrong.', challenge)


def _check_origin(request: Request) -> None:
    """Refuse what the page of another website sends through a user's browser."""
    origin = request.headers.get('origin')
    if origin is not None and origin.partition('://')[2] != request.headers.get('host'):
        raise HTTPException(403, 'This server takes no requests from the pages of other websites.')


def _check_size(request: Request, limit: int) -> None:
    """Refuse a large request from its headers, before any of it is stored."""
    if 'content-length' not in request.headers or 'transfer-encoding' in request.headers:
        raise HTTPException(411, 'The request must have a Content-Length header.')
    if int(request.headers['content-length']) > limit:
        raise HTTPException(
            413, f'The request is over the limit of {limit // MEGABYTE:,} MB. Send fewer files at once.'
        )
