"""Put the routes together, and serve them."""

import asyncio
import logging
import signal
import socket
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.middleware.cors import CORSMiddleware
from fastapi.staticfiles import StaticFiles
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest
from starlette.exceptions import HTTPException
from uvicorn.protocols.http.h11_impl import H11Protocol

from mtkit import __version__
from mtkit.server import libretranslate, limits
from mtkit.server.deepl import glossaries, languages, translation
from mtkit.server.downloads import Downloads
from mtkit.server.gate import Gate, error_response
from mtkit.server.glossaries import Glossaries
from mtkit.server.service import Service

_PAGE = Path(__file__).with_name("page")
_THREAD = "mtkit-request"


def make_app(
    service: Service, is_local: bool, origins: Sequence[str], glossary_folder: Path
) -> FastAPI:
    # FastAPI's own pages for OpenAPI load their scripts from elsewhere.
    app, registry = (
        FastAPI(title="mtkit", version=__version__, docs_url=None, redoc_url=None),
        CollectorRegistry(),
    )
    app.state.service, app.state.downloads = service, Downloads()
    app.state.glossaries = Glossaries(glossary_folder)
    app.state.threads = ThreadPoolExecutor(service.limits.requests + limits.FILES, _THREAD)
    for routes in (libretranslate, translation, languages, glossaries):
        app.include_router(routes.router)
    app.mount("/page", StaticFiles(directory=_PAGE))
    app.add_middleware(Gate, service.limits, registry, is_local, origins)
    if origins:  # outside the gate, so that a site can read its refusals too
        app.add_middleware(
            CORSMiddleware, allow_origins=origins, allow_methods=["*"], allow_headers=["*"]
        )

    @app.get("/", include_in_schema=False)
    async def page() -> Response:
        return Response((_PAGE / "index.html").read_bytes(), media_type="text/html")

    @app.get("/health")
    async def health() -> dict[str, str]:
        """Answers once the models are loaded."""
        return {"status": "ok"}

    @app.get("/metrics")
    async def metrics() -> Response:
        """For Prometheus."""
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)

    @app.exception_handler(HTTPException)
    async def in_the_protocols_form(request: Request, error: HTTPException) -> Response:
        return error_response(request.scope["path"], error.status_code, error.detail)

    return app


class _Connection(H11Protocol):
    """It closes if a request's headers do not arrive in time. uvicorn would wait without end."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._expect_headers()

    def on_response_complete(self) -> None:
        self._timer.cancel()
        self._expect_headers()
        super().on_response_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def _expect_headers(self) -> None:
        self._timer = self.loop.call_later(limits.ARRIVAL_SECONDS, self._close_after, self.cycle)

    def _close_after(self, last_request: object) -> None:
        if self.cycle is last_request:
            self.transport.close()


def run(app: FastAPI, listener: socket.socket) -> None:
    """Until SIGTERM or Ctrl-C, and then until all that was accepted is answered."""
    # A warning about a text would quote it, and so would a log of requests.
    for handler in logging.getLogger("mtkit").handlers:
        handler.addFilter(lambda _: not threading.current_thread().name.startswith(_THREAD))
    logging.getLogger("python_multipart").setLevel(logging.CRITICAL)
    config = uvicorn.Config(
        app, http=_Connection, access_log=False, log_level="error", lifespan="off", ws="none"
    )
    server = uvicorn.Server(config)
    for number in (signal.SIGTERM, signal.SIGINT):  # uvicorn raises them again at its end
        signal.signal(number, server.handle_exit)
    server.run([listener])
