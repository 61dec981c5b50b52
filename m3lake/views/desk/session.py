"""One view in one browser. The browser asks and the session answers, so nothing piles up for a slow one."""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress

from m3lake.core.cancellation import Cancelled, Request, helped_request
from m3lake.core.errors import LakeError
from m3lake.views.desk.blotter import Blotter
from m3lake.views.desk.chart import Chart
from m3lake.views.desk.source import Message, Source

# Takes a reply, and a picture's bytes if it has any.
Send = Callable[[Message, bytes | None], None]

_KINDS = ("rows", "form", "draw", "hover")
# Asks only whether Python is still there. The host sends it straight back, since the session may be busy for long.
PING: Message = {"kind": "ping"}


class Session:
    """Holds at most one waiting request of each kind: a newer one takes its place."""

    def __init__(self, source: Source, max_points: int, send: Send) -> None:
        self._blotter, self._chart, self._send = Blotter(source), Chart(source, max_points), send
        self._mutex = threading.Lock()
        self._waiting: dict[str, Message] = {}
        self._worker: threading.Thread | None = None
        self._work_in_hand = Request()

    @property
    def is_working(self) -> bool:
        return self._worker is not None

    @property
    def _closed(self) -> bool:
        return self._work_in_hand.cancelled

    def submit(self, request: Message) -> None:
        """Returns at once. The reply is sent from another thread, with the request's `kind` and `id`."""
        with self._mutex:
            if request.get("kind") in _KINDS and not self._closed:
                self._waiting[request["kind"]] = request
                if self._worker is None:
                    worker = threading.Thread(target=self._work, name="m3lake-view")
                    # Python may refuse to start a thread while it exits.
                    with suppress(RuntimeError):
                        worker.start()
                        self._worker = worker

    def close(self) -> None:
        """Returns at once. A read that is under way stops at its next batch."""
        with self._mutex:
            self._work_in_hand.cancelled = True
            self._waiting.clear()

    def _work(self) -> None:
        helped_request.set(self._work_in_hand)
        while request := self._next_request():
            try:
                reply, picture = self._answer(request)
            except Cancelled:
                continue
            except LakeError as error:
                reply, picture = {"error": str(error)}, None
            except Exception as error:
                # Once the main thread has ended, Python starts no more work on a pool, which is nobody's fault.
                if threading.main_thread().is_alive():
                    logging.getLogger("m3lake").exception("A view could not answer a request for %r.", request["kind"])
                # The browser waits for a reply, whatever went wrong.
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
