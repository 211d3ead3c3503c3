"""The HTTP server: for this machine alone, and only with the token."""

from __future__ import annotations

import asyncio
import json
import secrets
import socket
from pathlib import Path
from threading import Thread

import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect, Request
from starlette.responses import FileResponse, PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import Message, Receive, Scope, Send

from bnq.errors import BnqError
from bnq.explorer.api import Api
from bnq.runtime.budget import Deadline

_PAGE = Path(__file__).parent / "page"
_MOST_BYTES = 1 << 18  # in one request
_MOST_AT_ONCE = 3  # requests that do inference
_HEADERS = {
    "content-security-policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "connect-src 'self'; img-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'",
    "x-content-type-options": "nosniff",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "no-referrer",
    "cache-control": "no-store",
}


class Server:
    """It listens once it is made, and answers once it is started."""

    def __init__(self, api: Api, port: int) -> None:
        try:
            self._socket = socket.create_server(("127.0.0.1", port))
        except OSError as error:
            raise BnqError(
                f"Cannot listen on port {port}: {error.strerror}.", "Try another {port}."
            ) from None
        # Without this, a reply's body waits some 40 ms behind its headers.
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        port, self._token = self._socket.getsockname()[1], secrets.token_urlsafe(24)
        self._hosts = {f"{host}:{port}".removesuffix(":80") for host in ("127.0.0.1", "localhost")}
        self.address = f"http://127.0.0.1:{port}/?token={self._token}"
        self._api, self._workers = api, asyncio.Semaphore(_MOST_AT_ONCE)
        routes = [
            Route("/", lambda _: FileResponse(_PAGE / "index.html")),
            Route("/api/{route}", self._answer, methods=["POST"]),
            Mount("/page", StaticFiles(directory=_PAGE)),
        ]
        self._app = Starlette(routes=routes)

    def start(self) -> Thread:
        """On a thread of its own, so that Ctrl-C need not wait for any work."""
        config = uvicorn.Config(
            self._guarded,
            interface="asgi3",
            log_level="error",
            ws="none",
            lifespan="off",
            proxy_headers=False,
        )
        thread = Thread(target=uvicorn.Server(config).run, args=([self._socket],), daemon=True)
        thread.start()
        return thread

    async def _guarded(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        refusal = PlainTextResponse("Open the whole address that `bnq explore` printed.", 403)
        responder = self._app if self._is_allowed(Request(scope)) else refusal
        await responder(scope, receive, with_headers)

    def _is_allowed(self, request: Request) -> bool:
        """The page's own scripts and styles say nothing of the network, and need no token."""
        host, token = request.headers.get("host"), request.query_params.get("token", "")
        return (
            host in self._hosts
            and request.headers.get("origin") in (None, f"http://{host}")
            and (
                request.scope["path"].startswith("/page/")
                or secrets.compare_digest(token.encode(), self._token.encode())
            )
        )

    async def _answer(self, request: Request) -> Response:
        if (route := request.path_params["route"]) not in Api.ROUTES:
            return PlainTextResponse("There is no such request.", 404)
        body = b""
        try:
            async for piece in request.stream():
                if len(body := body + piece) > _MOST_BYTES:
                    return PlainTextResponse(f"A request holds at most {_MOST_BYTES:,} bytes.", 413)
            fields = dict(json.loads(body))
        except (ValueError, TypeError, RecursionError, ClientDisconnect):
            return PlainTextResponse("A request is one JSON object.", 400)
        deadline = Deadline(self._api.seconds)

        def work() -> str:
            with deadline:
                return json.dumps(self._api.answer(route, fields), allow_nan=False)

        # The page drops a request that is out of date, and that ends its work.
        leaving = asyncio.ensure_future(request.receive())
        leaving.add_done_callback(lambda _: deadline.cancel())
        try:
            async with asyncio.Semaphore() if route in Api.QUICK_ROUTES else self._workers:
                return Response(await run_in_threadpool(work), media_type="application/json")
        finally:
            leaving.cancel()
