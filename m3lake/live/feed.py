"""A simulated feed that keeps to a schedule."""

import math
import threading
import time
from collections.abc import Iterable
from typing import Protocol, Self

import numpy as np
import pyarrow as pa

from m3lake.core.durations import SECOND, Duration, parse_duration
from m3lake.core.errors import LakeError
from m3lake.live.interrupts import Signal, shielded
from m3lake.synthetic.messages import Messages

# Messages are made ahead in blocks, which costs far less than making each batch alone.
_SMALLEST_BLOCK, _LARGEST_BLOCK = 4096, 32_768
_BLOCK_SECONDS = 0.1
_MOST_RATE = 10**9


class Sink(Protocol):
    def append(self, table: str, rows: pa.RecordBatch) -> None: ...


def check_rate(rate: float) -> None:
    if not isinstance(rate, int | float | np.number) or isinstance(rate, bool) or not 0.01 <= float(rate) <= _MOST_RATE:
        raise LakeError(f"rate={rate!r} is not from 0.01 to {_MOST_RATE:,}. Give messages a second, such as 25000.")


class SimulatedFeed:
    """Appends seeded messages to a live writer at a set rate, from a thread of its own.

    Message k is due k / `rate` seconds after the start, and its `time` is that instant, however late it is sent.
    So the clock minus a row's time is its whole delay, queueing included. A feed that falls behind drops nothing:
    what falls due while an append waits for the drive goes into the next batch.

    Args:
        rate: Messages a second, over all the tables.
        tables: Any of "orders", "executions", "quotes" and "trades".
        symbols: How many symbols.
        every: How often the messages that have fallen due are sent, as one batch for each table.
    """

    def __init__(
        self,
        live: Sink,
        rate: float = 25_000,
        *,
        tables: str | Iterable[str] = ("orders", "executions"),
        symbols: int = 100,
        seed: int = 0,
        every: Duration = "5ms",
    ) -> None:
        check_rate(rate)
        self._every = parse_duration(every, "every")
        if self._every <= 0:
            raise LakeError(f"every={every!r} is not positive. Give a duration such as '5ms'.")
        self._live = live
        self._gap = SECOND / float(rate)
        self._block = max(int(rate * _BLOCK_SECONDS), _SMALLEST_BLOCK)
        self._messages = Messages(tables, symbols, seed)
        self._start = self._sent = 0
        self._stopping = self._running = False
        self._changed = Signal()
        self._thread = threading.Thread(target=self._run, name="m3lake-feed", daemon=True)
        self._failure: BaseException | None = None

    def __enter__(self) -> Self:
        return self if self._start else self.start()

    def __exit__(self, *exception: object) -> None:
        self.stop()

    @property
    def sent(self) -> int:
        """How many messages have been acknowledged."""
        return self._sent

    @property
    def running(self) -> bool:
        """False before `start`, after `stop`, and once an append has failed."""
        return self._running

    @property
    def behind(self) -> float:
        """For how many seconds the oldest unsent message has been due. It is 0 unless the feed is running."""
        return max(time.time_ns() - self._due(self._sent), 0) / SECOND if self.running else 0.0

    def start(self) -> Self:
        """Begin to send, as entering a `with` does. A feed starts only once."""
        if self._start:
            raise LakeError("This feed has been started before. Make another.")
        self._start = time.time_ns()
        shielded(self._start_thread)
        return self

    def stop(self) -> None:
        """Send no more. If an append failed and ended the feed, this raises its error."""
        self._stopping = True
        self._changed.notify()
        self._changed.wait_for(lambda: not self._running)
        failure, self._failure = self._failure, None
        if failure:
            raise failure

    def _start_thread(self) -> None:
        self._running = True
        try:
            self._thread.start()
        except RuntimeError:
            self._running = False
            raise

    def _due(self, number: int) -> int:
        return self._start + math.floor(number * self._gap)

    def _run(self) -> None:
        try:
            while not self._stopping:
                # A feed that is behind sends larger batches, which is how it catches up.
                backlog = int(self.behind * SECOND / self._gap)
                numbers = np.arange(min(self._block + backlog, _LARGEST_BLOCK)) + self._sent
                self._send(self._messages.take(self._start + (numbers * self._gap).astype(np.int64)))
        except BaseException as error:
            self._failure = error
        self._running = False
        self._changed.notify()

    def _send(self, block: dict[str, pa.RecordBatch]) -> None:
        end = self._sent + sum(map(len, block.values()))
        times = {table: batch["time"].to_numpy().view(np.int64) for table, batch in block.items()}
        sent = dict.fromkeys(block, 0)
        while self._sent < end:
            # The first beat at or after the next message, which has passed if the feed is behind.
            beat = -((self._start - self._due(self._sent)) // self._every) * self._every + self._start
            if self._changed.wait_for(lambda: self._stopping, max(beat - time.time_ns(), 0) / SECOND):
                return
            now = time.time_ns()
            for table, batch in block.items():
                due = int(times[table].searchsorted(now, "right"))
                if due > sent[table]:
                    self._live.append(table, batch[sent[table] : due])
                    self._sent += due - sent[table]
                    sent[table] = due
