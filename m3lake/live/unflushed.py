"""A lake's rows that are in no commit yet, as one process sees them.

They come straight from the live writer if it is in this process. Otherwise they are read from its logs, whether
it is alive or was killed. Reading them writes nothing.
"""

import fcntl
import os
import shutil
import threading
import time
import weakref
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, ClassVar, Protocol

from m3lake.catalog.catalog import Catalog
from m3lake.catalog.snapshot import Snapshot
from m3lake.core.errors import LakeError, explaining_os_errors
from m3lake.live.bookmark import Bookmark
from m3lake.live.buffers import Generation
from m3lake.live.flushing import ACTION, MARK, flushed_mark, log_folder, metadata_folder, store
from m3lake.live.interrupts import shielded
from m3lake.live.log import log_numbers, log_path
from m3lake.live.log_reading import LogReader
from m3lake.live.view import with_live_rows
from m3lake.store import durable
from m3lake.write.transaction import Transaction

# Another process asks the live writer for a flush by making this file.
FLUSH_REQUEST = "flush-wanted"
# This one asks it to flush, and to take no rows while RECOVERY_LOCK is held. It answers by removing the file.
PAUSE_REQUEST = "pause-wanted"
# Its holder alone may take the live writer's lock.
RECOVERY_LOCK = "recovery.lock"
PATIENCE_SECONDS = 60.0
_POLL_SECONDS = 0.02
# A repair keeps a damaged log beside the manifests, with this before its name.
_DAMAGED = "damaged-"


class Writer(Protocol):
    def flush(self) -> None: ...


class Unflushed:
    """Every `Lake` on one folder shares one of these."""

    _everywhere: ClassVar["weakref.WeakValueDictionary[tuple[Path, str], Unflushed]"] = weakref.WeakValueDictionary()
    _registering: ClassVar[threading.Lock] = threading.Lock()

    @classmethod
    def of(cls, catalog: Catalog) -> "Unflushed":
        with cls._registering:
            key = metadata_folder(catalog), catalog.settings["id"]
            known = cls._everywhere.get(key)
            # A writer from before a backup was restored holds rows that this lake does not have.
            if known is None or ((writers := known._writers_catalog) and writers.is_outlived()):
                known = cls._everywhere[key] = cls(catalog)
            return known

    def __init__(self, catalog: Catalog) -> None:
        self._folder = log_folder(catalog)
        self._folder_name = str(self._folder)
        self._lock_file: IO[str] | None = None
        self._forget()

    def _forget(self) -> None:
        self._following = threading.RLock()
        self._writers_catalog: Catalog | None = None
        self._bookmarks: dict[int, Bookmark] = {}
        # Oldest first. Replaced, never changed, so that any thread can walk it.
        self.generations: list[Generation] = []
        self._readers: dict[int, LogReader] = {}
        # The live writer, if it is in this process.
        self.writer: Writer | None = None
        self._view: Snapshot | None = None

    def snapshot(self, catalog: Catalog) -> Snapshot:
        """Each acknowledged row exactly once. A pinned version has no live rows."""
        stored, waiting = self.stored_and_waiting(catalog)
        self._view = view = with_live_rows(stored, waiting, self._view) if waiting else None
        return view or stored

    def stored_and_waiting(self, catalog: Catalog) -> tuple[Snapshot, list[Generation]]:
        """The files, and the rows that they lack. It costs far less than joining the two."""
        if catalog.pinned or not self._may_have_rows():
            return catalog.snapshot(), []
        # Rows first, commits second. The other way round, a flush in between would hide its rows from both.
        generations = self._current(catalog)
        with catalog.mutex:
            stored, mark = catalog.snapshot(), flushed_mark(catalog)
        return stored, [each for each in generations if each.number > mark and each.tables]

    def flush(self, catalog: Catalog, tables: Collection[str] | None = None) -> None:
        """Have the live rows stored, if there are any in those tables, so that a write comes after them."""
        with explaining_os_errors(f"read the lake at {catalog.root}"):
            if catalog.pinned or not (self.generations or durable.exists(self._folder)):
                return
        catalog.catch_up()
        wanted = [
            each.number for each in self._current(catalog) for name in each.tables if tables is None or name in tables
        ]
        deadline = time.monotonic() + PATIENCE_SECONDS
        while wanted and self._mark(catalog) < wanted[-1]:
            if writer := self.writer:
                writer.flush()
            elif self.recover(catalog):
                return
            else:
                self._ask(FLUSH_REQUEST)
                self._wait_a_moment(catalog, deadline)
                catalog.catch_up()

    @contextmanager
    def paused(self, catalog: Catalog) -> Iterator[None]:
        """Inside, every live row is stored and no other comes, so a commit may drop columns that such rows have."""
        deadline, was_asked = time.monotonic() + PATIENCE_SECONDS, False
        with _recovery_lock(catalog):
            while True:
                if lock_file := self._taken_over(catalog, False):
                    _unlock(lock_file)
                    break
                was_asked = was_asked or self._ask(PAUSE_REQUEST)
                if was_asked and PAUSE_REQUEST not in durable.names_in(self._folder):
                    break
                self._wait_a_moment(catalog, deadline)
            yield

    def _ask(self, request: str) -> bool:
        """False if the writer has just closed, and taken its folder away."""
        with explaining_os_errors("ask the live writer to flush"), suppress(FileNotFoundError):
            (self._folder / request).touch()
            return True
        return False

    def _wait_a_moment(self, catalog: Catalog, deadline: float) -> None:
        if time.monotonic() > deadline:
            raise LakeError(
                f"The live writer of {catalog.root}, in {'this' if self.writer else 'another'} process, has not "
                f"flushed its rows within {PATIENCE_SECONDS:g} s. Nothing was changed. See that it is running and has "
                "disk space."
            )
        time.sleep(_POLL_SECONDS)

    def recover(self, catalog: Catalog, *, despite_damage: bool = False) -> bool:
        """Store what a dead writer left. False if the writer is alive."""

        def store_if_dead() -> bool:
            with self._sole_writer(catalog, despite_damage) as lock_file:
                if lock_file:
                    _unlock(lock_file)
                return lock_file is not None

        return catalog.pinned or not self._may_have_rows() or shielded(store_if_dead)

    def problems(self, catalog: Catalog, repair: bool) -> list[str]:
        """Logs that are damaged. A repair stores their intact rows, and sets them aside."""
        if catalog.pinned:
            return []
        damaged = self._damaged_logs(catalog)
        if damaged and repair and self.recover(catalog, despite_damage=True):
            damaged = []
        return damaged + [
            f"{path} is a damaged live log, of which the lake has only the intact batches. Append the lost rows "
            "again from their source, and delete the file."
            for path in sorted(metadata_folder(catalog).glob(f"{_DAMAGED}*.log"))
        ]

    def _damaged_logs(self, catalog: Catalog) -> list[str]:
        with explaining_os_errors(f"read the live logs in {self._folder}"):
            numbers = log_numbers(self._folder)
            readers = [LogReader(log_path(self._folder, number)) for number in numbers if number > self._mark(catalog)]
            for reader in readers:
                reader.new_records()
        return [_damage(reader) for reader in readers if reader.damaged_bytes]

    def attach(self, catalog: Catalog, writer: Writer) -> None:
        """Become the live writer, which sets `generations` from now on."""
        with self._sole_writer(catalog) as lock_file:
            if not lock_file:
                where = "this process" if self.writer else "another process"
                raise LakeError(
                    f"The lake at {catalog.root} already has a live writer, in {where}, and can have only one. "
                    "Close that one, or append through it."
                )
            try:
                for changed in durable.make_folders(self._folder):
                    durable.sync(changed)
            except BaseException:
                _unlock(lock_file)
                raise
            with self._following:
                self._lock_file, self.writer = lock_file, writer
                self._writers_catalog, catalog.live_lock = catalog, (lock_file.name, os.fstat(lock_file.fileno()))
                self.generations, self._readers = [], {}

    def detach(self) -> None:
        """Whatever the writer could not flush is read from its logs from now on."""
        with self._following:
            catalog, self._writers_catalog = self._writers_catalog, None
            if catalog:
                # In a folder that was replaced, the logs are another writer's.
                if not (any(each.tables for each in self.generations) or catalog.is_outlived()):
                    shutil.rmtree(self._folder, ignore_errors=True)
                catalog.live_lock = None
            lock_file, self._lock_file = self._lock_file, None
            self.writer, self.generations, self._view = None, [], None
            if lock_file:
                _unlock(lock_file)

    def drop_through(self, mark: int) -> None:
        self.generations = [each for each in self.generations if each.number > mark]
        self._readers = {number: reader for number, reader in self._readers.items() if number > mark}
        self._view = None

    def _may_have_rows(self) -> bool:
        return bool(self.generations) or os.access(self._folder_name, os.F_OK)

    def _mark(self, catalog: Catalog) -> int:
        catalog.refresh()
        return flushed_mark(catalog)

    def _current(self, catalog: Catalog, despite_damage: bool = False) -> list[Generation]:
        with self._following:
            if not self.writer:
                try:
                    with explaining_os_errors(f"read the live logs in {self._folder}"):
                        self._follow_logs(catalog, despite_damage)
                except BaseException:
                    # Some records may have been read and not kept.
                    self.generations, self._readers = [], {}
                    raise
            elif self._writers_catalog and self._writers_catalog is not catalog:
                self._writers_catalog.check_not_outlived()
            return self.generations

    def _follow_logs(self, catalog: Catalog, despite_damage: bool) -> None:
        mark = self._mark(catalog)
        numbers = [number for number in log_numbers(self._folder) if number > mark]
        # A log that has gone was stored by a commit, and on NFS only a listing is sure to show that commit.
        if (numbers or self.generations) and numbers[:1] != [mark + 1]:
            catalog.catch_up()
            mark = flushed_mark(catalog)
            numbers = [number for number in numbers if number > mark]
        self._forget_replaced_logs(catalog, numbers)
        # Logs go oldest first. One that has gone was flushed, or held no acknowledged row.
        if gone := [each.number for each in self.generations if not numbers or each.number < numbers[0]]:
            self.drop_through(gone[-1])
        # A log is complete before the next is made, so reading in this order leaves no gap.
        for number in numbers:
            if number not in self._readers:
                self._readers[number] = LogReader(log_path(self._folder, number))
                self.generations = sorted([*self.generations, Generation(catalog, number)], key=lambda g: g.number)
            reader, generation = self._readers[number], next(g for g in self.generations if g.number == number)
            records = reader.new_records()
            if reader.damaged_bytes and not despite_damage:
                raise LakeError(_damage(reader))
            if records:
                self._bookmarks[number] = Bookmark(reader.path, reader.position, records[-1].payload)
            with generation.catalog.mutex:
                # The rows may have a column that was declared a moment ago; or, once they are stored, a dropped one.
                if number > self._mark(generation.catalog):
                    for record in records:
                        generation.add(record.table, record.content(), len(record.payload))

    @contextmanager
    def _sole_writer(self, catalog: Catalog, despite_damage: bool = False) -> Iterator[IO[str] | None]:
        """The locked file, once a dead writer's rows are stored; None while a writer lives."""
        with _recovery_lock(catalog):
            yield self._taken_over(catalog, despite_damage)

    def _taken_over(self, catalog: Catalog, despite_damage: bool) -> IO[str] | None:
        lock_file = (metadata_folder(catalog) / "live.lock").open("a")
        try:
            try:
                fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                lock_file.close()
                return None
            # The last writer's commits decide which logs still count, and the number of the next.
            catalog.catch_up()
            self._store_leftovers(catalog, despite_damage)
        except BaseException:
            _unlock(lock_file)
            raise
        return lock_file

    def _store_leftovers(self, catalog: Catalog, despite_damage: bool) -> None:
        with self._following:
            # Read afresh, since a log may have been damaged after it was followed.
            self.generations, self._readers = [], {}
            generations = self._current(catalog, despite_damage)
            damaged = [reader.path for reader in self._readers.values() if reader.damaged_bytes]
        # Before the commit, after which any writer may remove the logs.
        durable.link((path, metadata_folder(catalog) / f"{_DAMAGED}{path.name}") for path in damaged)
        store(catalog, generations)
        if damaged and self._mark(catalog) < generations[-1].number:
            # The last log had no intact row. A follower may have read it earlier, so its number must not be reused.
            with Transaction(catalog, ACTION) as transaction:
                transaction.settings[MARK] = generations[-1].number
                transaction.commit(even_without_files=True)
        with self._following:
            if self._folder.exists():
                shutil.rmtree(self._folder)
            self.generations, self._readers, self._view = [], {}, None

    def _forget_replaced_logs(self, catalog: Catalog, numbers: list[int]) -> None:
        """After a backup is restored, a log's name can lead to other rows than those read from it."""
        self._bookmarks = {n: each for n, each in self._bookmarks.items() if n in numbers and n in self._readers}
        if not all(each.is_in_place() for each in self._bookmarks.values()) or any(
            each.catalog is not catalog and each.catalog.is_outlived() for each in self.generations
        ):
            self.generations, self._readers, self._bookmarks = [], {}, {}

    @classmethod
    def _after_fork(cls) -> None:
        """The child has no writer, and must not keep its parent's lock alive."""
        cls._registering = threading.Lock()
        for unflushed in list(cls._everywhere.values()):
            if unflushed._lock_file:
                unflushed._lock_file.close()
                unflushed._lock_file = None
            unflushed._forget()


@contextmanager
def _recovery_lock(catalog: Catalog) -> Iterator[None]:
    """Under it, a recovery that holds the live writer's lock is waited for, not taken for a writer."""
    path = metadata_folder(catalog) / RECOVERY_LOCK
    with explaining_os_errors(f"write to the lake at {catalog.root}"), durable.locked(path):
        yield


def _unlock(lock_file: IO[str]) -> None:
    fcntl.flock(lock_file, fcntl.LOCK_UN)
    lock_file.close()


def _damage(reader: LogReader) -> str:
    return (
        f"The live log {reader.path} has {reader.damaged_bytes:,} damaged or missing bytes, which held appended rows. "
        "If its writer is still running, have it flush. Otherwise restore the file from a backup, or call "
        "verify(repair=True) to store the intact batches and go on without the others."
    )


os.register_at_fork(after_in_child=Unflushed._after_fork)
