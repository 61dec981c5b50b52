"""Serves the page on loopback, from a thread of the process that holds the lake."""

import asyncio
import json
import secrets
import socket
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import CancelledError
from contextlib import suppress
from html import escape
from string import Template
from typing import Self
from weakref import WeakSet

from aiohttp import WSCloseCode, WSMsgType, web

from m3lake.core.errors import explaining_os_errors
from m3lake.views.desk.front_end import script_for, text_of
from m3lake.views.desk.session import PING, Session
from m3lake.views.desk.source import Message, Source

_LOOPBACK = "127.0.0.1"
# Any port, since the page may be reached through an SSH tunnel.
_OWN_NAMES = (_LOOPBACK, "localhost", "::1")
_POLL_SECONDS = 0.01


def listen(port: int) -> socket.socket:
    with explaining_os_errors(f"listen on port {port}. Choose another, or 0 for any free one"):
        return socket.create_server((_LOOPBACK, port))


class Page:
    """A running server, from `m3lake.views.serve`. Open its `url`. `close` stops it, as does leaving a `with`."""

    def __init__(self, source: Source, listener: socket.socket, max_points: int) -> None:
        self._source, self._max_points = source, max_points
        self._token = secrets.token_urlsafe(24)
        self._sockets: set[web.WebSocketResponse] = set()
        # A session outlasts its socket while it works, because its thread holds it.
        self._sessions: WeakSet[Session] = WeakSet()
        self._url = f"http://{_LOOPBACK}:{listener.getsockname()[1]}/?token={self._token}"
        self._loop, self._stopping = asyncio.new_event_loop(), asyncio.Event()
        self._thread = threading.Thread(target=self._run, args=(listener,), name="m3lake-page", daemon=True)
        self._thread.start()

    def __repr__(self) -> str:
        return f"<m3lake.views.Page at {self.url}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def url(self) -> str:
        """The page's address. It holds the token, so whoever has it on this machine can read the lake."""
        return self._url

    def close(self) -> None:
        """Disconnect the browsers, end their reads and stop serving. The lake and its live writer stay open."""
        # The loop is closed if this is a second call.
        with suppress(RuntimeError):
            self._loop.call_soon_threadsafe(self._stopping.set)
        self._thread.join()

    def _run(self, listener: socket.socket) -> None:
        with listener, asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._serve(listener))

    async def _serve(self, listener: socket.socket) -> None:
        application = web.Application(middlewares=[self._guard])
        application.add_routes([web.get("/", self._document), web.get("/socket", self._talk)])
        runner = web.AppRunner(application, access_log=None, shutdown_timeout=0.5)
        await runner.setup()
        await web.SockSite(runner, listener).start()
        await self._stopping.wait()
        # A browser that has stopped reading must not hold up the exit.
        with suppress(TimeoutError):
            async with asyncio.timeout(0.5):
                await asyncio.gather(*(peer.close(code=WSCloseCode.GOING_AWAY) for peer in self._sockets))
        await runner.cleanup()
        await self._end_sessions()

    async def _end_sessions(self) -> None:
        """Or one could go on to use a loop that is closed, or a lake or an interpreter that is on its way out."""
        for session in self._sessions:
            session.close()
        while any(session.is_working for session in self._sessions):
            # A reply may be waiting for a browser that has stopped reading.
            for task in asyncio.all_tasks() - {asyncio.current_task()}:
                task.cancel()
            await asyncio.sleep(_POLL_SECONDS)

    @web.middleware
    async def _guard(
        self, request: web.Request, handler: Callable[[web.Request], Awaitable[web.StreamResponse]]
    ) -> web.StreamResponse:
        if not secrets.compare_digest(request.query.get("token", "").encode(errors="replace"), self._token.encode()):
            raise web.HTTPForbidden(text="The token is missing or wrong. Open the whole address that m3lake gave.")
        # A browser names no origin when it opens a page, and always does when it opens a WebSocket.
        own_origin = f"http://{request.host}"
        origin = request.headers.get("Origin", own_origin if request.path == "/" else None)
        if origin != own_origin or request.url.host not in _OWN_NAMES:
            raise web.HTTPForbidden(text="Only this server's own page, opened on loopback, may use it.")
        return await handler(request)

    async def _document(self, request: web.Request) -> web.Response:
        lake, nonce = self._source.lake, secrets.token_urlsafe(16)
        document = Template(text_of("page.html")).substitute(
            name=escape(str(lake.path).rpartition("/")[2]),
            path=escape(str(lake.path)),
            timezone=escape(lake.timezone),
            nonce=nonce,
            style=text_of("desk.css"),
            script=script_for("page"),
        )
        policy = (
            f"default-src 'none'; script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'; img-src data:; "
            "connect-src 'self'; frame-ancestors 'none'"
        )
        headers = {"Content-Security-Policy": policy, "Referrer-Policy": "no-referrer", "Cache-Control": "no-store"}
        return web.Response(
            body=document.encode(errors="replace"), content_type="text/html", charset="utf-8", headers=headers
        )

    async def _talk(self, request: web.Request) -> web.StreamResponse:
        peer = web.WebSocketResponse(compress=False, max_msg_size=1 << 20)
        try:
            await peer.prepare(request)
        except ConnectionError:
            # The tab was closed or reloaded meanwhile, for which aiohttp would log a traceback.
            return web.Response()

        def send(reply: Message, picture: bytes | None) -> None:
            """Waits for the write, so a session never has more than one reply on its way."""
            with suppress(ConnectionError, CancelledError, RuntimeError):
                asyncio.run_coroutine_threadsafe(peer.send_bytes(_packet(reply, picture)), self._loop).result()

        session = Session(self._source, self._max_points, send)
        self._sockets.add(peer)
        self._sessions.add(session)
        try:
            async for message in peer:
                with suppress(ValueError, ConnectionError):
                    if message.type == WSMsgType.TEXT and isinstance(asked := message.json(), dict):
                        if asked == PING:
                            await peer.send_bytes(_packet(PING, None))
                        else:
                            session.submit(asked)
        finally:
            session.close()
            self._sockets.discard(peer)
        return peer


def _packet(reply: Message, picture: bytes | None) -> bytes:
    # JSON holds no zero byte, so one divides it from the picture.
    return b"\0".join((json.dumps(reply).encode(), picture or b""))
