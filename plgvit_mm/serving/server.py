"""Runs the page and the API in one web server."""

import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import gradio as gr
import uvicorn
from fastapi import FastAPI

from .guard import Guard
from .http_api import api_routes
from .page import CSS, build_page
from .service import Service
from .storage import Storage, temporary_storage

_SECONDS_TO_FINISH = 2  # for the open requests, when the server stops


def _build_app(service: Service, password: str | None, storage: Storage) -> FastAPI:
    app = FastAPI(openapi_url=None)  # FastAPI's own documentation pages load their scripts from the internet
    app.add_middleware(Guard, password=password, folder=storage.root)
    app.include_router(api_routes(service))
    # Unlike Blocks.launch, this cannot make a share link. Environment variables could turn on what is left unnamed.
    return gr.mount_gradio_app(
        app,
        build_page(service, storage),
        '/',
        css=CSS,
        footer_links=[],
        run_history=False,
        show_error=False,
        ssr_mode=False,
        enable_monitoring=False,
        pwa=False,
        mcp_server=False,
    )


@contextmanager
def running(service: Service, listener: socket.socket, password: str | None) -> Iterator[threading.Thread]:
    """Return a context in which a thread answers the requests to a socket. At its end, all uploads are deleted."""
    with temporary_storage() as storage:
        app = _build_app(service, password, storage)
        server = uvicorn.Server(
            uvicorn.Config(app, log_level='warning', ws='none', timeout_graceful_shutdown=_SECONDS_TO_FINISH)
        )
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            while not server.started:
                if not thread.is_alive():
                    raise OSError('The web server could not start.')
                time.sleep(0.02)
            yield thread
        finally:
            server.should_exit = True
            thread.join()
