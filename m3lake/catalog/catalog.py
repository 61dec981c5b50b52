"""The state that the manifests add up to. Applying a commit costs only as much as the commit holds."""

import os
import threading
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow as pa

from m3lake.catalog.manifest import CHECKPOINT, LOST, Change, Lock, ManifestFolder
from m3lake.catalog.markers import Owner
from m3lake.catalog.records import FileRecord
from m3lake.catalog.sealed import NewerFormatError
from m3lake.catalog.snapshot import Snapshot, TableFiles
from m3lake.core.clock import Clock
from m3lake.core.errors import LakeError, UnreachableError, explaining_os_errors, passing_over_damage
from m3lake.store import durable, volumes
from m3lake.store.hosts import Hosts
from m3lake.store.maps import FileMaps
from m3lake.store.storage import Location

_COMMITS_AT_A_TIME = 256


class OutlivedError(LakeError):
    """The folder no longer holds the lake that was opened."""


class Catalog:
    """One lake's files and settings, at its newest commit or pinned to one version.

    Queries take an immutable `snapshot()`. Writers read the live state while they hold `mutex`.

    It serves only the history that it has read. If the folder comes to hold another, every refresh fails.
    """

    def __init__(self, root: Location, pinned_version: int | None = None, hosts: Hosts | None = None) -> None:
        self.root = root
        self.hosts = hosts or Hosts()
        self.manifests = ManifestFolder(root)
        self.pinned = pinned_version is not None
        # Whether it serves an adjusted lake.
        self.is_adjusted = False
        self.mutex = threading.RLock()
        self.maps = FileMaps()
        self.version = -1
        # The id of the commit that made `version`, and the stamp of a manifest that was seen to hold that id.
        self._commit_id = ""
        self._stamp: object = None
        # The path and status of the file that a live writer has locked, while one writes through this catalog.
        self.live_lock: tuple[str, os.stat_result] | None = None
        self.settings: dict[str, Any] = {}
        # A retired volume keeps its position, because older versions have files on it.
        self.volumes: list[volumes.Volume] = []
        self.volumes_in_use: dict[int, volumes.Volume] = {}
        self.extra_columns: dict[str, pa.Schema] = {}
        self.highest_seq: dict[str, int] = {}
        self.symbols: set[str] = set()
        self.exchanges: set[str] = set()
        self.volume_bytes: Counter[int] = Counter()
        # Per table and day, the bytes of each exchange on each volume.
        self._day_bytes: dict[tuple[str, int], dict[tuple[str, int], int]] = {}
        self._files: dict[str, dict[int, dict[str, FileRecord]]] = {}
        self._frozen_tables: dict[str, TableFiles] = {}
        # For each frozen table that commits have changed since, what they did to its files.
        self._edits: dict[str, dict[str, FileRecord | None]] = {}
        self._frozen_symbols: frozenset[str] = frozenset()
        self._snapshot: Snapshot | None = None
        self._load(pinned_version)
        self.clock = Clock(self.settings["timezone"], self.settings.get("day_starts", "00:00"))
        self.owner = Owner(root, self.settings["id"])

    def refresh(self, at_least: int = 0) -> None:
        """Apply new commits. Every query starts with it: if there are none, it takes two system calls, or one request.

        On NFS the answer may be old. Writers use `catch_up`.
        """
        # Outside the mutex, or threads would take turns to wait for a bucket.
        version, known = self.version, self._stamp
        stamp, newest = (self.manifests.stamp(version), version) if self.pinned else self.manifests.look_from(version)
        if stamp is None or stamp != known or self.has_lost_live_lock():
            self.check_not_outlived()
        if self.pinned or max(newest, at_least) == version:
            return
        with self.mutex:
            if self.manifests.storage.HAS_LOCKS:
                # A drive showed only the next commit, and another thread may have applied just that one meanwhile.
                newest = self.manifests.look_from(self.version)[1]
            while self.version < max(newest, at_least):
                last = min(max(newest, self.version + 1), self.version + _COMMITS_AT_A_TIME)
                stamp, later = self.manifests.look_from(last)
                changes = list(self.manifests.read_range(self.version + 1, last))
                # The folder may have been replaced since the last check, and the commits must follow ours.
                self.check_not_outlived()
                for change in changes:
                    self._apply(change)
                # In a bucket, to go on until no more came could take for ever beside busy writers.
                self._stamp, newest = stamp, later if self.manifests.storage.HAS_LOCKS else newest

    def catch_up(self) -> None:
        """Apply every commit that any machine has made, or fail if the last of them are lost."""
        with explaining_os_errors(f"read the lake at {self.root}"):
            extent = self.manifests.extent()
        self.manifests.check_none_lost(extent)
        self.refresh(extent.newest)

    @contextmanager
    def locked(self, name: Lock) -> Iterator[None]:
        """Hold one of the lake's locks, knowing all that its earlier holders committed."""
        with self.manifests.locked(name):
            self.catch_up()
            yield

    def check_not_outlived(self) -> None:
        """Fail unless the manifest of this version is still the one that was read.

        Each commit has a random id, so that one manifest stands for the lake and its whole history.
        """
        if self.has_lost_live_lock():
            raise OutlivedError(
                f"The lake at {self.root} was removed or replaced under its live writer. Close the writer, and open "
                "the lake again."
            )
        with self.mutex:
            stamp = self.manifests.stamp(self.version)
            if stamp is not None and stamp == self._stamp:
                return
            with explaining_os_errors(f"read the lake at {self.root}"):
                extent = self.manifests.extent()
            if extent.newest < self.version:
                self.manifests.check_none_lost(extent)
            elif self.manifests.read(self.version).id == self._commit_id:
                # A copy of the same manifest has another stamp, and is as good.
                self._stamp = stamp
                return
            raise OutlivedError(
                f"The lake at {self.root} was removed, replaced or taken back to an earlier version after it was "
                f"opened: it no longer has the version {self.version} that was read here. Open it again."
            )

    def is_outlived(self) -> bool:
        """Whether the folder is known to hold another lake or history. A damaged manifest does not show that."""
        try:
            self.check_not_outlived()
        except LakeError as error:
            return isinstance(error, OutlivedError)
        return False

    def has_lost_live_lock(self) -> bool:
        """A copy of the folder can have the same manifests, but not the lock and the logs that a writer has open."""
        if (held := self.live_lock) is None:
            return False
        with explaining_os_errors(f"read the lake at {self.root}"):
            return not durable.leads_to(*held)

    def snapshot(self) -> Snapshot:
        self.refresh()
        with self.mutex:
            if self._snapshot is None:
                tables = {table: self._frozen(table) for table in sorted(self.extra_columns)}
                # Symbols are only ever added, so the same number means the same ones.
                if len(self._frozen_symbols) != len(self.symbols):
                    self._frozen_symbols = frozenset(self.symbols)
                exchanges = frozenset(self.exchanges)
                self._snapshot = Snapshot(self.version, self.clock, tables, self._frozen_symbols, exchanges)
            return self._snapshot

    def files_on(self, table: str, day: int) -> list[FileRecord]:
        return list(self._files.get(table, {}).get(day, {}).values())

    def bytes_on(self, table: str, day: int) -> list[tuple[str, int, int]]:
        """Exchange, volume and bytes. It costs the same however many files the day has."""
        return [(*place, size) for place, size in self._day_bytes.get((table, day), {}).items() if size]

    def files(self, table: str | None = None) -> list[FileRecord]:
        """Of one table or of all, in no order."""
        with self.mutex:
            tables = self._files.values() if table is None else [self._files.get(table, {})]
            return [record for days in tables for files in days.values() for record in files.values()]

    def holds(self, records: Iterable[FileRecord]) -> bool:
        with self.mutex:
            return all(file.name in self._files.get(file.table, {}).get(file.day, ()) for file in records)

    def check_writable(self) -> None:
        if self.is_adjusted:
            raise LakeError("An adjusted lake is read-only. Write through the lake that it came from.")
        if self.pinned:
            raise LakeError(f"Version {self.version} is read-only. Open the lake without version= to write.")

    def check_volumes_are_here(self, call: str, joining: Iterable[volumes.Volume] = ()) -> None:
        """Comes before work that opens the volumes' files in this process."""
        if remote := [
            volume for volume in (*self.volumes_in_use.values(), *joining) if self.hosts.is_remote(volume.host)
        ]:
            raise LakeError(
                f"{call} cannot run on a cluster whose volumes belong to hosts, such as {volumes.label(remote[0])}. "
                "Open the lake without cluster=, on a machine that mounts every volume at its path."
            )

    def check_kept(self, version: int) -> None:
        with explaining_os_errors(f"read the lake at {self.root}"):
            oldest = self.manifests.mark("oldest")
        if version < oldest:
            raise LakeError(
                f"Version {version} is gone: vacuum has freed its files, and the oldest version left is {oldest}. "
                "Read a newer one, and give vacuum a keep= that is longer than your longest read."
            )

    def checkpoint(self) -> Change:
        with self.mutex:
            return Change(
                version=self.version,
                action=CHECKPOINT,
                settings=dict(self.settings),
                extra_columns=dict(self.extra_columns),
                highest_seq=dict(self.highest_seq),
                symbols=sorted(self.symbols),
                exchanges=sorted(self.exchanges),
                added=self.files(),
            )

    def _load(self, version: int | None) -> None:
        with explaining_os_errors(f"open the lake at {self.root}"):
            extent = self.manifests.extent()
        newest = extent.newest
        if version is None or newest < 0 or (type(version) is int and newest < version <= extent.reached):
            self.manifests.check_none_lost(extent)
        if newest < 0:
            raise LakeError(f"There is no lake at {self.root}. Check the path, or make one with create or generate.")
        if version is None:
            version = newest
        elif type(version) is not int or not 0 <= version <= newest:
            raise LakeError(f"version={version!r} does not exist. This lake has versions 0 to {newest}.")
        else:
            self.check_kept(version)
        self._stamp = self.manifests.stamp(version)
        for change in self.manifests.changes_up_to(version):
            self._apply(change)
        if change.action == CHECKPOINT:
            # A checkpoint has no id. It stands in for a damaged manifest, whose stamp then has to do.
            with passing_over_damage():
                change = self.manifests.read(version)
                self._commit_id = change.id
        if self.pinned and change.action == LOST:
            raise LakeError(f"Version {version} was lost with its manifest. Open one that versions() lists.")
        if version < newest:
            self._follow_volumes(newest)

    def _follow_volumes(self, newest: int) -> None:
        """An old version's files lie where their volumes are now. Damage to later manifests leaves it readable."""
        entries = self.settings["volumes"]
        try:
            for change in self.manifests.changes_up_to(newest):
                if change.version > self.version and "volumes" in change.settings:
                    latest = change.settings["volumes"]
                    entries = [entry | {"path": now["path"]} for entry, now in zip(entries, latest, strict=False)]
        except (NewerFormatError, UnreachableError):
            raise
        except LakeError:
            pass
        self._use_volumes(entries)

    def _use_volumes(self, entries: list[dict[str, Any]]) -> None:
        listed = [volumes.from_description(entry, self.root, self.hosts.access) for entry in entries]
        self.volumes = listed
        self.hosts.expect(listed)
        self.volumes_in_use = {number: each for number, each in enumerate(listed) if not entries[number].get("retired")}
        self._frozen_tables.clear()

    def _apply(self, change: Change) -> None:
        """Harmless to repeat, because Ctrl-C can stop it half way."""
        self.settings |= change.settings
        if "volumes" in change.settings:
            self._use_volumes(change.settings["volumes"])
        if change.action in ("attach", "repair"):
            # The same names now lead to other files.
            self.maps.release(record.name for record in self.files())
        self.extra_columns |= change.extra_columns
        self.highest_seq |= change.highest_seq
        self.symbols.update(change.symbols)
        self.exchanges.update(change.exchanges)
        for record in change.removed:
            if self._files[record.table][record.day].pop(record.name, None):
                self._count(record, -record.bytes)
        for record in change.added:
            files = self._files.setdefault(record.table, {}).setdefault(record.day, {})
            if files.setdefault(record.name, record) is record:
                self._count(record, record.bytes)
        self.maps.release(record.name for record in change.removed)
        for table in change.extra_columns:
            self._edits.setdefault(table, {})
        for record in change.removed + change.added:
            if record.table in self._frozen_tables:
                held = self._files[record.table][record.day].get(record.name)
                self._edits.setdefault(record.table, {})[record.name] = held
        self._snapshot = None
        self.version, self._commit_id = change.version, change.id

    def _count(self, record: FileRecord, size: int) -> None:
        self.volume_bytes[record.volume] += size
        sizes, place = self._day_bytes.setdefault((record.table, record.day), {}), (record.exchange, record.volume)
        sizes[place] = sizes.get(place, 0) + size

    def _frozen(self, table: str) -> TableFiles:
        """The edits are forgotten last. If Ctrl-C comes before that, they are applied again, which is harmless."""
        if table not in self._frozen_tables:
            empty, files = TableFiles.empty(table, self.volumes, self.maps), self.files(table)
            self._frozen_tables[table] = empty.after({file.name: file for file in files}, self.extra_columns[table])
        elif table in self._edits:
            self._frozen_tables[table] = self._frozen_tables[table].after(self._edits[table], self.extra_columns[table])
        self._edits.pop(table, None)
        return self._frozen_tables[table]
