"""One view in one browser. The browser asks and the session answers, so nothing piles up for a slow one."""

import logging
import threading
from collections.abc import Callable

from m3lake.core.errors import LakeError
from m3lake.views.desk.blotter import Blotter
from m3lake.views.desk.chart import Chart
from m3lake.views.desk.source import Message, Source

# Takes a reply, and a picture's bytes if it has any.
Send = Callable[[Message, bytes | None], None]

_KINDS = ("rows", "form", "draw", "hover")


class Session:
    """Holds at most one waiting request of each kind: a newer one takes its place."""

    def __init__(self, source: Source, max_points: int, send: Send) -> None:
        self._blotter, self._chart, self._send = Blotter(source), Chart(source, max_points), send
        self._mutex = threading.Lock()
        self._waiting: dict[str, Message] = {}
        self._worker: threading.Thread | None = None
        self._closed = False

    def submit(self, request: Message) -> None:
        """Returns at once. The reply is sent from another thread, with the request's `kind` and `id`."""
        with self._mutex:
            if request.get("kind") in _KINDS and not self._closed:
                self._waiting[request["kind"]] = request
                if self._worker is None:
                    self._worker = threading.Thread(target=self._work, name="m3lake-view")
                    self._worker.start()

    def close(self) -> None:
        with self._mutex:
            self._closed = True
            self._waiting.clear()

    def _work(self) -> None:
        while request := self._next_request():
            try:
                reply, picture = self._answer(request)
            except LakeError as error:
                reply, picture = {"error": str(error)}, None
            except Exception as error:
                # The browser waits for a reply, whatever went wrong.
                logging.getLogger("m3lake").exception("A view could not answer a request for %r.", request["kind"])
                reply, picture = {"error": f"{type(error).__name__}: {error}"}, None
            if not self._closed:
                self._send(reply | {"kind": request["kind"], "id": request.get("id")}, picture)

    def _next_request(self) -> Message | None:
        with self._mutex:
            if self._waiting:
                return self._waiting.pop(next(iter(self._waiting)))
            self._worker = None
            return None

    def _answer(self, request: Message) -> tuple[Message, bytes | None]:
        if request["kind"] == "rows":
            return self._blotter.rows(request, lambda: self._closed or bool(self._waiting)), None
        if request["kind"] == "draw":
            reply, shades = self._chart.draw(request)
            return reply, shades.tobytes()
        return (self._chart.form if request["kind"] == "form" else self._chart.hover)(request), None
