"""Lets work on a worker advance a progress bar on the client, through Dask's events."""

import threading
import time
import uuid
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from tqdm import tqdm

TOPIC = "m3lake-progress"
_SECONDS_BETWEEN_REPORTS = 0.5

_bars: "weakref.WeakValueDictionary[str, tqdm[Any]]" = weakref.WeakValueDictionary()


class RemoteBar:
    """Stands in for the bar on a worker."""

    def __init__(self, key: str) -> None:
        self._key, self._unreported, self._reported_at = key, 0.0, time.monotonic()
        self._mutex = threading.Lock()
        self._worker, stand_ins = _share.get()
        stand_ins.append(self)

    def update(self, count: float = 1) -> None:
        with self._mutex:
            self._unreported += count
            if time.monotonic() - self._reported_at > _SECONDS_BETWEEN_REPORTS:
                self.report()

    def report(self) -> None:
        self._worker.log_event(TOPIC, (self._key, self._unreported))
        self._unreported, self._reported_at = 0.0, time.monotonic()


# The worker whose share this thread unpacks, and the stand-ins that came with it.
_share: ContextVar[tuple[Any, list[RemoteBar]]] = ContextVar("share")


@contextmanager
def reporting_progress(worker: Any) -> Iterator[None]:
    stand_ins: list[RemoteBar] = []
    _share.set((worker, stand_ins))
    yield
    for bar in stand_ins:
        bar.report()


def sent_bar(bar: "tqdm[Any]") -> tuple[Any, ...]:
    key = uuid.uuid4().hex
    _bars[key] = bar
    return RemoteBar, (key,)


def on_progress(event: tuple[float, tuple[str, float]]) -> None:
    key, count = event[1]
    if (bar := _bars.get(key)) is not None:
        # Work that ran twice has reported twice.
        bar.update(count if bar.total is None else min(count, bar.total - bar.n))
