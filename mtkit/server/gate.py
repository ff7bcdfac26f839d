"""What every request passes: the limits on its way in, and errors and metrics on its way out."""

import asyncio
import logging
import time
import traceback
from collections.abc import Sequence
from contextlib import suppress
from ipaddress import ip_address

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from mtkit.server import limits
from mtkit.server.limits import Limits, Refusal
from mtkit.server.requests import CALLER_LEFT
from mtkit.util.errors import MtkitError

log = logging.getLogger(__name__)

_LINGER_SECONDS = 2
_ALWAYS_OPEN = ("/health", "/metrics")  # they must answer under any load
_UPLOADS = ("/translate_file", "/v2/document")
_FORM_BYTES = 10_000  # around an uploaded file
_HEADERS = [
    (b"content-security-policy", b"default-src 'self'; img-src data:; frame-ancestors 'none'"),
    (b"x-content-type-options", b"nosniff"),
    (b"cache-control", b"no-store"),
]


def error_response(path: str, status: int, message: str) -> Response:
    headers = {"Retry-After": "1"} if status == 429 else {}
    return JSONResponse(
        {"message" if path.startswith(("/v2/", "/v3/")) else "error": message}, status, headers
    )


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


def _is_from_another_site(headers: Headers) -> bool:
    """Whether a browser sent this for another site's page. An add-on is the user's own program."""
    scheme, _, host = headers.get("origin", "").partition("://")
    if not scheme or scheme.endswith("-extension"):
        return False
    if "sec-fetch-site" in headers:  # only over HTTPS or loopback, but no proxy changes it
        return headers["sec-fetch-site"] not in ("same-origin", "none")
    return host != headers.get("host")


class Gate:
    def __init__(
        self,
        app: ASGIApp,
        limits: Limits,
        registry: CollectorRegistry,
        is_local: bool,
        origins: Sequence[str],
    ) -> None:
        """A server that `is_local` has no keys, since only this machine is meant to reach it.

        `origins` are the other sites whose pages may call it.
        """
        self._app, self._limits, self._busy = app, limits, 0
        self._is_local, self._origins = is_local, origins
        self._count = Counter(
            "mtkit_requests", "Requests answered.", ["route", "status"], registry=registry
        )
        self._seconds = Histogram(
            "mtkit_request_seconds", "Time to answer.", ["route"], registry=registry
        )
        for name, meaning, read in (
            ("requests_in_progress", "Requests being read or translated.", lambda: self._busy),
            ("queued_characters", "Characters being translated.", lambda: limits.queued),
            (
                "translated_characters",
                "Characters translated since the start.",
                lambda: limits.translated,
            ),
        ):
            Gauge(f"mtkit_{name}", meaning, registry=registry).set_function(read)
        ProcessCollector(registry=registry)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began, status, counts = time.monotonic(), 0, scope["path"] not in _ALWAYS_OPEN

        is_unread = True

        async def receiving() -> Message:
            nonlocal is_unread
            message = await receive()
            is_unread = message.get("more_body", False)
            return message

        async def discard() -> None:
            while is_unread:
                await receiving()

        async def sending(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status, message["headers"] = message["status"], [*message["headers"], *_HEADERS]
            elif is_unread:  # closing now would give a caller that still sends a reset, no answer
                await send({**message, "more_body": True})
                with suppress(asyncio.TimeoutError):
                    await asyncio.wait_for(discard(), _LINGER_SECONDS)
                message = {"type": "http.response.body"}
            await send(message)

        self._busy += counts
        try:
            if counts and self._busy > self._limits.requests:
                raise Refusal(429, limits.BUSY)
            self._check_caller(Headers(scope=scope))
            await self._app(scope, await self._received(Request(scope, receiving)), sending)
        except Exception as error:
            if not status:
                await error_response(scope["path"], *explained(error))(scope, receive, sending)
            error.__traceback__ = None  # or a cycle through its frames keeps the body for long
        finally:
            self._busy -= counts
            route = getattr(scope.get("route"), "path", "other")  # a pattern, never a user's text
            self._count.labels(route, status).inc()
            self._seconds.labels(route).observe(time.monotonic() - began)

    def _check_caller(self, headers: Headers) -> None:
        # A web page could else point a name of its own at this machine, and read the answers.
        name = headers.get("host", "localhost").rsplit(":", 1)[0].strip("[]")
        if self._is_local and not is_loopback(name):
            raise Refusal(
                403,
                "Under another name than localhost, this server needs --api-key-file or "
                "--allow-anonymous.",
            )
        # A browser hides the answer from another site, but it still sends that site's form.
        if _is_from_another_site(headers) and headers["origin"] not in self._origins:
            raise Refusal(
                403,
                "Another site may call this server only if --cors-origin names it. A proxy must "
                "pass on the header Host.",
            )

    async def _received(self, request: Request) -> Receive:
        """Read the whole body within the limits, and give it again."""
        body = bytearray()
        if request.scope["path"] in _UPLOADS:
            most, too_large = limits.FILE_BYTES + _FORM_BYTES, Refusal(413, limits.FILE_TOO_LARGE)
        elif "/glossaries" in request.scope["path"]:
            most, too_large = limits.GLOSSARY_BYTES, Refusal(413, limits.GLOSSARY_TOO_LARGE)
        else:
            most, too_large = limits.BODY_BYTES, Refusal(413, limits.TEXT_TOO_LONG)
        if int(request.headers.get("content-length", 0)) > most:
            raise too_large

        async def read() -> None:
            async for chunk in request.stream():
                body.extend(chunk)
                if len(body) > most:
                    raise too_large

        await asyncio.wait_for(read(), limits.ARRIVAL_SECONDS)
        waiting: list[Message] = [{"type": "http.request", "body": bytes(body)}]

        async def again() -> Message:
            return waiting.pop() if waiting else await request.receive()

        return again


def explained(error: BaseException) -> tuple[int, str]:
    if isinstance(error, MtkitError):
        return getattr(error, "status", 400), str(error)
    if isinstance(error, ClientDisconnect):
        return CALLER_LEFT, "The caller has left."
    if isinstance(error, asyncio.TimeoutError):
        return 408, f"The body must arrive within {limits.ARRIVAL_SECONDS} seconds."
    # Without the exception's message, which may quote a user's text.
    log.error("%s\n%s", type(error).__name__, "".join(traceback.format_tb(error.__traceback__)))
    return 500, "The server failed. Its log has the place."
