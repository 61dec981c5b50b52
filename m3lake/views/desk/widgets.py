"""The views as anywidgets. A widget shown twice, or in two windows, has a session for each showing."""

from functools import partial
from typing import Any

import anywidget
import traitlets

from m3lake.views.desk.front_end import script_for, text_of
from m3lake.views.desk.session import PING, Session
from m3lake.views.desk.source import Message, Source

# A reloaded window never says goodbye, so only the sessions used last keep their points.
_MOST_SESSIONS = 3


class View(anywidget.AnyWidget):
    _esm = script_for("widget")
    _css = text_of("desk.css")
    _options = traitlets.Dict().tag(sync=True)

    def __init__(self, source: Source, max_points: int, **options: Any) -> None:
        self._source, self._max_points = source, max_points
        self._sessions: dict[str, Session] = {}
        super().__init__(_options=options)
        self.on_msg(self._receive)

    def close(self) -> None:
        """Remove the widget, and free what it holds."""
        while self._sessions:
            self._sessions.popitem()[1].close()
        super().close()

    def _receive(self, _widget: object, request: Message, _buffers: object) -> None:
        showing = request["showing"]
        if request["kind"] == PING["kind"]:
            self._reply(showing, PING, None)
            return
        session = self._sessions.pop(showing, None) or Session(
            self._source, self._max_points, partial(self._reply, showing)
        )
        if request["kind"] == "goodbye":
            session.close()
            return
        self._sessions[showing] = session
        if len(self._sessions) > _MOST_SESSIONS:
            # Not closed, so that it still sends the reply that its browser may be waiting for.
            del self._sessions[next(iter(self._sessions))]
        session.submit(request)

    def _reply(self, showing: str, reply: Message, picture: bytes | None) -> None:
        self.send(reply | {"showing": showing}, [picture] if picture else None)
