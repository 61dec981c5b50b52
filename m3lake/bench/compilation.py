"""Keeps compilation out of the timings."""

import datetime as dt
import threading
import time
from functools import cache

import polars as pl
from numba.core import event

from m3lake.bench.requests import Request
from m3lake.catalog.segments import Segments
from m3lake.core.clock import date_of
from m3lake.lake import Lake, internals_of
from m3lake.store.hosts import Hosts


class _CompileCounter(event.Listener):  # type: ignore[misc]
    """Counts when any thread compiles a kernel, or loads one from the disk cache."""

    def __init__(self) -> None:
        self.count = 0
        # While at least one thread was at it. Compiles nest, and threads wait for each other's.
        self.seconds = 0.0
        self._open = 0
        self._since = 0.0
        self._lock = threading.Lock()

    def on_start(self, _: object) -> None:
        self._note(1)

    def on_end(self, _: object) -> None:
        self._note(-1)

    def _note(self, change: int) -> None:
        with self._lock:
            now = time.perf_counter()
            self.seconds += now - self._since if self._open else 0
            # A compile may have begun before this listened.
            self._open, self._since = max(self._open + change, 0), now
            self.count += 1


def compilations(hosts: Hosts) -> list[int]:
    """Counts that change whenever this process or a worker compiles, from the first call on."""
    return [_own_compilations(), *hosts.on_every_worker(_own_compilations)]


def seconds_compiling() -> float:
    """How long this process has spent compiling or loading kernels, from the first call on."""
    return _counter().seconds


def _own_compilations() -> int:
    return _counter().count


@cache
def _counter() -> _CompileCounter:
    event.register("numba:compiler_lock", counter := _CompileCounter())
    return counter


def rehearsals_of(request: Request, lake: Lake, segments: Segments) -> list[Request]:
    """Requests that run the same code on one date of each worker, and so leave little in any cache."""
    places = internals_of(lake).runner.workers()
    workers = [0] * len(segments) if places is None else places(segments).tolist()
    last_days = dict(zip(workers, segments.days.tolist(), strict=True))
    return [_on_date(request, date_of(day)) for day in last_days.values()]


def _on_date(request: Request, date: dt.date) -> Request:
    arguments = dict(request.arguments)
    if "orders" in arguments:
        arguments["orders"] = arguments["orders"].head(1).with_columns(time=pl.lit(date).cast(pl.Datetime("ns")))
    elif request.operation == "stats":
        # A whole day of all symbols would be far more work than the request itself.
        noon = dt.datetime.combine(date, dt.time(12))
        arguments |= {"start": noon, "end": noon + dt.timedelta(hours=1)}
    else:
        names = ["dates"] if "dates" in arguments else arguments.keys() & {"start", "end", "at"}
        arguments |= dict.fromkeys(names, date)
    return Request(request.operation, arguments)
