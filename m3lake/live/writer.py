"""The live writer: log each batch, hold it in memory, and flush in the background."""

import atexit
import logging
import math
import os
import threading
import time
from contextlib import suppress
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from m3lake.catalog import extras, numbering
from m3lake.catalog.catalog import Catalog, OutlivedError
from m3lake.core.durations import SECOND, Duration, parse_duration
from m3lake.core.errors import LakeError, explaining_os_errors
from m3lake.core.frames import Frame
from m3lake.core.tracebacks import with_short_tracebacks
from m3lake.live.admission import Admission, as_given
from m3lake.live.flushing import log_folder, metadata_folder, store, warm_up
from m3lake.live.interrupts import Signal, shielded
from m3lake.live.journal import Journal
from m3lake.live.latest import Latest
from m3lake.live.log import log_path
from m3lake.live.unflushed import FLUSH_REQUEST, PAUSE_REQUEST, RECOVERY_LOCK, Unflushed
from m3lake.runners.threads import shared_runner
from m3lake.scan.query import Names, name_list
from m3lake.store import durable
from m3lake.write.appending import Mapper

_POLL_SECONDS, _PAUSED_POLL_SECONDS = 0.1, 0.005
_FIRST_RETRY_SECONDS, _LAST_RETRY_SECONDS = 0.5, 30.0
# What a frame can hold.
_MOST_ROWS = 2**32 - 1
_FIRST_FLUSH_SECONDS = 5.0


@with_short_tracebacks
class Live:
    """A lake's one live writer, from `lake.live()`. Threads may share it."""

    def __init__(self, catalog: Catalog, sync: bool, flush_every: Duration, memory_mb: float) -> None:
        catalog.check_writable()
        if not isinstance(sync, bool):
            raise LakeError(f"sync={sync!r} is neither True nor False. Give one of them.")
        self._longest_wait = parse_duration(flush_every, "flush_every") / SECOND
        if self._longest_wait <= 0:
            raise LakeError(f"flush_every={flush_every!r} is not positive. Give a duration such as '30s'.")
        if not isinstance(memory_mb, int | float) or isinstance(memory_mb, bool) or not 0 < memory_mb < math.inf:
            raise LakeError(f"memory_mb={memory_mb!r} is not a positive number. Give megabytes, such as 256.")
        self._most_bytes = float(memory_mb) * 1e6
        self._catalog, self._process = catalog, os.getpid()
        self._folder = log_folder(catalog)
        self._admission = Admission(catalog)
        self._unflushed = Unflushed.of(catalog)
        self._journal = Journal(catalog, self._unflushed, sync)
        # Puts appends in order. It is not held during a sync, so the next batches gather meanwhile.
        self._appending = threading.Lock()
        # Held while the writer opens, flushes or lets go of the lake.
        self._flushing = threading.Lock()
        # Tells of new rows, the end of a flush, and the close.
        self._changed = Signal()
        self._wake_flusher = Signal()
        self._closed = self._attached = self._is_paused = False
        self._failure: Exception | None = None
        self._opened = time.monotonic()
        try:
            shielded(self._open)
            warm_up(catalog)
        except BaseException:
            self.close()
            raise

    def _open(self) -> None:
        with self._flushing:
            if self._closed:
                return
            self._latest = Latest(self._catalog, lambda: self._unflushed.generations)
            self._unflushed.attach(self._catalog, self)
            self._attached = True
            numbering.share(self.path)
            atexit.register(self.close)
            threading.Thread(target=self._flush_when_due, name="m3lake-flush", daemon=True).start()

    def __repr__(self) -> str:
        return f"<m3lake.Live at {str(self.path)!r}, {self.rows:,} rows{', closed' if self._closed else ''}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def path(self) -> Path:
        """The lake's folder."""
        return metadata_folder(self._catalog).parent

    @property
    def timezone(self) -> str:
        """The lake's zone."""
        return self._catalog.clock.timezone

    @property
    def closed(self) -> bool:
        """Whether `close` has been called."""
        return self._closed

    @property
    def rows(self) -> int:
        """How many rows this writer has acknowledged."""
        return sum(self.counts.values())

    @property
    def counts(self) -> dict[str, int]:
        """`rows`, per table."""
        return self._journal.counts.copy()

    def append(self, table: str, rows: Frame) -> None:
        """Add a frame, a dict or a list of dicts. On return, queries see the rows, and they are on the drive.

        With `sync=False` they are only with the system, so a kill cannot lose them but a power cut can.
        The checks are those of `lake.append`. If any row is refused, none is added, and the writer stays usable.
        While memory is full, this waits for a flush.

        Args:
            table: "quotes", "trades", "nbbo", or any other name, which makes a table of your own.
            rows: The ticks, each with at least `symbol` and `time`.
        """
        self._check_open()
        self._catalog.check_not_outlived()
        if self._is_paused:
            # The rows are to be checked against the columns that the pause leaves.
            with self._appending:
                pass
        admission = self._admission
        content = admission.checked(table, rows)
        if not len(content):
            return
        self._wait_for_room()
        try:
            with self._appending:
                self._check_open()
                if admission is not self._admission:
                    content = self._admission.checked(table, as_given(table, rows, content))
                batch = self._journal.enqueue(table, self._admission.numbered(table, content))
            self._journal.settle(batch)
            self._announce_rows()
        except BaseException:
            # After Ctrl-C the batch may be half way in. Finishing it now lets `rows` tell the caller if it counts.
            self._journal.settle_all()
            self._announce_rows()
            raise
        if batch.error:
            raise LakeError(
                f"Could not write the live log in {self._folder}: {batch.error}. No row was added."
            ) from batch.error

    def latest(self, table: str, n: int = 20, *, symbols: Names = None) -> pl.DataFrame:
        """The newest `n` rows by arrival, newest first, of all symbols or some.

        Memory holds the unflushed rows and 20,000 more. Files do not record arrival, so any further rows come in
        reverse tick order. An unknown table or symbol gives no row, since its first may be on its way.

        Args:
            table: "quotes", "trades", "nbbo", or a table of your own.
            n: How many rows.
            symbols: One name, several, or None for all.
        """
        self._check_process()
        if not isinstance(n, int | np.integer) or isinstance(n, bool) or n < 0:
            raise LakeError(f"n={n!r} is not a number of rows. Give a whole number, 0 or more.")
        extras.check_table_name(table, list(self._catalog.extra_columns))
        wanted = None if symbols is None else frozenset(name_list(symbols, "symbols"))
        return self._latest.rows(table, min(int(n), _MOST_ROWS), wanted)

    def wait(self, seen: int, timeout: float | None = None) -> int:
        """Wait until `rows` exceeds `seen`, the writer closes, or `timeout` seconds pass. Returns `rows`.

        Args:
            seen: The value of `rows` that the caller has dealt with.
            timeout: In seconds. None waits without a limit.
        """
        self._check_process()
        self._changed.wait_for(lambda: self.rows > seen or self._closed, timeout)
        return self.rows

    def flush(self) -> None:
        """Store every acknowledged row as Parquet now. Appends go on meanwhile."""
        self._check_process()
        shielded(lambda: self._flush(_on_all_cores()))

    def _flush(self, each: Mapper) -> None:
        with self._flushing:
            if not self._attached:
                return
            try:
                self._journal.settle_all()
                sealed = self._journal.seal()
                store(self._catalog, sealed, each)
                self._latest.keep_tails(sealed)
            except Exception as error:
                self._failure = error
                self._changed.notify()
                raise self._flush_error(error) from error
            if sealed:
                self._journal.drop_through(sealed[-1].number)
            self._failure = None
            self._changed.notify()
            for generation in sealed:
                # The commit's mark already disowns the log, so the next writer can remove it as well.
                with suppress(OSError):
                    log_path(self._folder, generation.number).unlink()

    def close(self) -> None:
        """Flush, and let another writer in. If the flush fails, the rows stay in the log, where queries find them."""
        if os.getpid() == self._process:
            shielded(self._close)

    def _close(self) -> None:
        with self._appending:
            self._closed = True
        self._changed.notify()
        self._wake_flusher.notify()
        try:
            self._flush(_on_all_cores())
        finally:
            with self._flushing:
                if self._attached:
                    self._attached = False
                    self._journal.close()
                    self._latest.freeze()
                    numbering.stop_sharing(self.path)
                    self._unflushed.detach()
                    atexit.unregister(self.close)

    def _check_process(self) -> None:
        if os.getpid() != self._process:
            raise LakeError(
                "This live writer belongs to the process that opened it. Send the rows to that one. To read them "
                "elsewhere, pass the lake to a process started with spawn."
            )

    def _check_open(self) -> None:
        self._check_process()
        if self._closed:
            raise LakeError(f"The live writer of {self.path} is closed. Open another with lake.live().")

    def _held_bytes(self) -> int:
        return sum(map(attrgetter("bytes"), self._unflushed.generations))

    def _has_room(self) -> bool:
        return self._held_bytes() < self._most_bytes

    def _is_half_full(self) -> bool:
        return self._held_bytes() >= self._most_bytes / 2

    def _wait_for_room(self) -> None:
        while not self._has_room():
            self._check_open()
            if failure := self._failure:
                raise LakeError(f"No row was added, because memory is full. {self._flush_error(failure)}")
            self._changed.wait_for(lambda: self._has_room() or self._closed or self._failure)

    def _announce_rows(self) -> None:
        self._changed.notify()
        if self._is_half_full():
            self._wake_flusher.notify()

    def _flush_error(self, cause: Exception) -> LakeError:
        if isinstance(cause, OutlivedError):
            return LakeError(f"The live rows could not be flushed. {cause}")
        return LakeError(
            f"The live rows could not be flushed: {cause}\nEvery acknowledged row is safe in {self._folder}, and "
            "queries see it. Remove the cause, such as a full disk, and the next flush or write stores them."
        )

    def _flush_when_due(self) -> None:
        retry_at, pause = 0.0, _FIRST_RETRY_SECONDS
        while not self._closed:
            self._wake_flusher.wait_for(
                lambda: self._closed or (self._is_half_full() and not self._failure), _POLL_SECONDS
            )
            if self._closed or (self._failure and time.monotonic() < retry_at):
                continue
            failed_before = self._failure
            try:
                if self._is_asked_to_pause():
                    self._pause()
                elif self._is_due():
                    # On this thread alone, which leaves the other cores to appends and queries.
                    self._flush(map)
            except LakeError as error:
                pause = min(2 * pause, _LAST_RETRY_SECONDS) if failed_before else _FIRST_RETRY_SECONDS
                retry_at = time.monotonic() + pause
                if not failed_before:
                    logging.getLogger("m3lake").warning("%s", error)

    def _is_asked_to_pause(self) -> bool:
        with suppress(OSError):
            return PAUSE_REQUEST in durable.names_in(self._folder)
        return False

    def _pause(self) -> None:
        """Appends wait while columns are dropped, because a log's rows and the shortcuts know those by position."""
        with self._appending:
            if self._closed:
                return
            try:
                self._is_paused = True
                self._flush(map)
                with explaining_os_errors(f"pause the live writer of {self.path}"):
                    # The answer comes before the look at the lock, so it holds for whoever has asked by then.
                    while True:
                        if self._is_asked_to_pause():
                            (self._folder / PAUSE_REQUEST).unlink(missing_ok=True)
                        if not durable.is_locked(metadata_folder(self._catalog) / RECOVERY_LOCK):
                            break
                        time.sleep(_PAUSED_POLL_SECONDS)
                self._catalog.catch_up()
            finally:
                self._admission = Admission(self._catalog)
                self._is_paused = False

    def _is_due(self) -> bool:
        with suppress(OSError):
            # NFS would remember the last miss, unless the folder is listed first.
            durable.names_in(self._folder)
            (self._folder / FLUSH_REQUEST).unlink()
            return True
        if not self._unflushed.generations:
            return False
        oldest_row = self._journal.oldest_row
        # A short stream reaches Parquet soon, and a long one makes few files.
        wait = min(self._longest_wait, max(_FIRST_FLUSH_SECONDS, oldest_row - self._opened))
        return bool(self._failure) or self._is_half_full() or time.monotonic() - oldest_row >= wait


class LiveInternals(NamedTuple):
    catalog: Catalog
    latest: Latest


def internals_of_writer(live: Live) -> LiveInternals:
    """For the package's own views, as `m3lake.lake.internals_of` is for a lake."""
    return LiveInternals(live._catalog, live._latest)  # noqa: SLF001 (Users are not to find them among the verbs.)


def _on_all_cores() -> Mapper:
    # Once the main thread has ended, Python starts no more work on a pool.
    return shared_runner().map if threading.main_thread().is_alive() else map
