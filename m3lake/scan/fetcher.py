"""Answers the gate for files in buckets. A kernel calls back here when it lacks a block, and goes on once it has it.

A task first only *plans* what it will read. At its first miss those plans are worked out, and all that they lack is
fetched together. So a query that the cache can answer pays nothing for this, and no other waits for block after block.
"""

import ctypes
import itertools
import signal
import threading
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from numpy.typing import NDArray

from m3lake.catalog.fetching import Wanted, fetch
from m3lake.parquet.checksums import BLOCK_BYTES

# A source's key is its fetcher's number, above so many bits for its own.
_SOURCE_BITS = 24
_numbers = itertools.count()
_fetchers: "weakref.WeakValueDictionary[int, Fetcher]" = weakref.WeakValueDictionary()


class Fetcher:
    """For the sources of one task."""

    def __init__(self, images: NDArray[Any], records: NDArray[Any]) -> None:
        self._images, self._records = images, records
        self._asked: defaultdict[int, list[tuple[int, int]]] = defaultdict(list)
        # Each asks for the blocks that a later step will need.
        self.plans: list[Callable[[], object]] = []
        # It cannot pass through a kernel, which then fails as it does on damage.
        self.failure: BaseException | None = None
        self._is_waiting = False
        _fetchers[number := next(_numbers)] = self
        self.first_key = number << _SOURCE_BITS

    @contextmanager
    def catching_ctrl_c(self) -> Iterator[None]:
        """Around a kernel. Python would raise the interrupt as it enters the callback, where it would be lost."""
        handler = signal.getsignal(signal.SIGINT) if threading.current_thread() is threading.main_thread() else None
        if not callable(handler):
            yield
            return

        def note(*arguments: Any) -> None:
            try:
                handler(*arguments)
            except BaseException as interrupt:
                self.failure = interrupt
                if self._is_waiting:
                    raise

        try:
            signal.signal(signal.SIGINT, note)
            yield
        finally:
            signal.signal(signal.SIGINT, handler)
        if self.failure:
            raise self.failure

    def answer(self, source: int, first_block: int, stop_block: int, is_needed_now: bool) -> None:
        if is_needed_now and self.plans:
            # Most likely they cover these blocks. If not, the gate asks again.
            plans, self.plans = self.plans, []
            for plan in plans:
                plan()
        else:
            self._asked[source].append((first_block * BLOCK_BYTES, stop_block * BLOCK_BYTES))
        if is_needed_now:
            asked, self._asked = self._asked, defaultdict(list)
            try:
                self._is_waiting = True
                if not self.failure:
                    fetch([Wanted(self._images[number], self._records[number], own) for number, own in asked.items()])
            finally:
                self._is_waiting = False


@ctypes.CFUNCTYPE(*[ctypes.c_int64] * 5)  # type: ignore[untyped-decorator]
def _answer(key: int, first_block: int, stop_block: int, is_needed_now: int) -> int:
    """Gives 0 after a failure."""
    fetcher = _fetchers[key >> _SOURCE_BITS]
    try:
        fetcher.answer(key & (1 << _SOURCE_BITS) - 1, first_block, stop_block, bool(is_needed_now))
    except BaseException as failure:
        fetcher.failure = fetcher.failure or failure
    return int(fetcher.failure is None)


CALLBACK_ADDRESS = ctypes.cast(_answer, ctypes.c_void_p).value
