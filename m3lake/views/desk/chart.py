"""Answers one browser's requests for an XY chart: a picture of the points, and the row under the pointer."""

import time
from dataclasses import asdict, dataclass

import numpy as np

from m3lake.core.arrays import Bytes
from m3lake.core.clock import date_of
from m3lake.views.desk import raster
from m3lake.views.desk.axes import Window, can_chart
from m3lake.views.desk.cells import text_columns
from m3lake.views.desk.points import Points, Selection
from m3lake.views.desk.source import Message, Source
from m3lake.views.desk.tables import last_time, readable_tables

_MOST_PIXELS_A_SIDE = 4096
_PIXELS_PER_MARK = {"x": 110, "y": 48, "y of categories": 16}


@dataclass(frozen=True)
class _Picture:
    number: int
    points: Points
    x: Window
    y: Window
    counts: raster.Grid
    first_points: raster.Grid


class Chart:
    def __init__(self, source: Source, max_points: int) -> None:
        self._source = source
        self._max_points = max_points
        self._picture: _Picture | None = None

    def form(self, request: Message) -> Message:
        """Each table's columns for an axis, and what to open with: the last minute, or the last date."""
        snapshot = self._source.internals.snapshot()
        columns = {
            table: [name for name, dtype in snapshot.table(table).schema.items() if can_chart(dtype)]
            for table in readable_tables(snapshot.tables)
        }
        preferred = request.get("table"), "executions", "trades", *sorted(snapshot.tables)
        table = next((name for name in preferred if name in columns), None)
        if table is None:
            return {"columns": columns, "selection": None, "live": False}
        start, is_live = None, self._source.is_live(table)
        if is_live:
            start = "-1m"
        elif (last := self._source.internals.run_on(snapshot, "numba", last_time, table)) is not None:
            start = date_of(snapshot.clock.day_of(last)).isoformat()
        return {
            "columns": columns,
            "selection": asdict(Selection(table, start=start).with_columns(snapshot)),
            "live": is_live,
        }

    def draw(self, request: Message) -> tuple[Message, Bytes]:
        """Reads the points of a `selection`, or else zooms the last picture to a `box`; with neither, zooms out.

        A selection may come with the `zoom` of each axis of an earlier reply.
        """
        began, last = time.perf_counter(), self._picture
        if "selection" in request:
            # Of a chart without a start, which shows all dates, the first is not the one that people mean.
            shown_day = last.points.first_day if last and last.points.selection.start else None
            points = Points(self._source.internals, Selection(**request["selection"]), self._max_points, shown_day)
        elif last and last.number == request["picture"]:
            points = last.points
        else:
            return {"gone": True}, np.empty(0, np.uint8)
        x, y = points.x.whole_window, points.y.whole_window
        if last and last.points is points and (box := request.get("box")):
            x, y = points.x.zoomed(last.x, *box["x"]), points.y.zoomed(last.y, *box["y"])
        elif zoom := request.get("zoom"):
            x, y = points.x.restored(zoom["x"]), points.y.restored(zoom["y"])
        width, height = (min(max(int(request[side]), 1), _MOST_PIXELS_A_SIDE) for side in ("width", "height"))
        counts, first_points = np.zeros((2, height, width), np.int32)
        inside = raster.accumulate(points.x.pixels(x, width), points.y.pixels(y, height), counts, first_points)
        most, shades = int(counts.max()), np.empty(counts.size, np.uint8)
        raster.shade(counts.ravel(), most, shades)
        self._picture = _Picture(request["id"], points, x, y, counts, first_points)
        return {
            "picture": request["id"],
            "selection": asdict(points.selection),
            "width": width,
            "height": height,
            "x": points.x.described(x, width // _PIXELS_PER_MARK["x"]),
            "y": points.y.described(
                y, height // _PIXELS_PER_MARK["y of categories" if points.y.is_categories else "y"]
            ),
            "zoomed": (x, y) != (points.x.whole_window, points.y.whole_window),
            "points": len(points),
            "inside": inside,
            "most": most,
            "null_rows": points.null_rows,
            "unknown_symbols": points.unknown_symbols,
            "dates": [] if len(points) else points.stored_dates(),
            "ms": (time.perf_counter() - began) * 1e3,
        }, shades

    def hover(self, request: Message) -> Message:
        """The `nth` row on a pixel of the picture that the browser shows."""
        picture, pixel = self._picture, (request["line"], request["column"])
        if picture is None or picture.number != request["picture"] or not (count := int(picture.counts[pixel])):
            return {"gone": True}
        points, point, nth = picture.points, int(picture.first_points[pixel]), request["nth"] % count
        if nth:
            height, width = picture.counts.shape
            across, up = points.x.pixels(picture.x, width), points.y.pixels(picture.y, height)
            point = int(np.flatnonzero((across == across[point]) & (up == up[point]))[nth])
        row = text_columns(points.row(point).to_arrow(), self._source.lake.timezone)
        return {"count": count, "nth": nth, "row": row}
