"""A writer's place to work: its sign of life, its notes of what it may have to take back, and its staged files."""

import fcntl
import os
import uuid
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from m3lake.catalog import abandoned
from m3lake.catalog.abandoned import INTENT, JOINING, LIVENESS, UPLOADS
from m3lake.catalog.catalog import Catalog
from m3lake.catalog.heartbeat import Heartbeat
from m3lake.catalog.markers import STAGING, Owner
from m3lake.catalog.records import FileRecord
from m3lake.catalog.sealed import seal
from m3lake.core.errors import LakeError
from m3lake.store.hosts import by_host
from m3lake.store.storage import Location, storage_of
from m3lake.store.urls import Url
from m3lake.store.volumes import Volume


class Workspace:
    """On a drive, a file is staged in a folder of the writer's own. In a bucket it goes straight to its place."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog, self._storage = catalog, catalog.manifests.storage
        self.id = uuid.uuid4().hex
        self.folder = catalog.manifests.writers / self.id
        self._first_version = catalog.version + 1
        self._staged_on: dict[int, Volume] = {}
        self._uploads_to: dict[int, Url] = {}
        self._uploads: set[Url] = set()
        # Whether anything outside the scratch folders would have to be undone.
        self._is_unsettled = False
        # From the start of a put of the manifest until its outcome is known.
        self.is_in_doubt = False
        self._committed: set[str] = set()
        self._life: Heartbeat | _HeldLock
        if isinstance(self.folder, Url):
            self._life = Heartbeat(self.folder)
            return
        # Under the lake's lock, nobody sees the new folder before it is locked and takes it for dead.
        with catalog.locked("commit"):
            abandoned.clear_abandoned(catalog)
            self._life = _HeldLock(self.folder)

    @property
    def upload_count(self) -> int:
        return len(self._uploads)

    def staging_place(self, number: int, volume: Volume, partition_folder: str, name: str) -> Location:
        owner, folder = self._catalog.owner, volume.folder
        if not isinstance(folder, Url):
            if number not in self._staged_on:
                self._catalog.hosts.call(volume.host, _make_staging, owner, number, folder, self.id)
                self._staged_on[number] = volume
            return folder / STAGING / self.id / name
        if number not in self._uploads_to:
            owner.check_owns(number, folder)
            self._note_uploads({number: folder})
        self._uploads.add(place := folder / partition_folder / name)
        return place

    def claim(self, folders: dict[int, Location]) -> None:
        """Take new volumes. No manifest lists them yet, so a note tells the next writer where to clear."""
        if in_buckets := {number: folder for number, folder in folders.items() if isinstance(folder, Url)}:
            self._note_uploads(in_buckets)
        self._is_unsettled = True
        self._note(JOINING, volumes=[(number, str(folder)) for number, folder in folders.items()])
        with self._catalog.locked("commit"):
            for number, folder in folders.items():
                self._catalog.owner.claim(number, folder)

    def announce(self, version: int, files: list[FileRecord]) -> None:
        """Without this list, a crash would leave unpublished files in the table folders of drives for good."""
        if self._storage.HAS_LOCKS:
            self._is_unsettled = True
            linked = [(file.volume, file.relative_path) for file in files if file.volume not in self._uploads_to]
            self._note(INTENT, version=version, files=linked)

    def settle(self, committed: Collection[FileRecord]) -> None:
        self._is_unsettled, self.is_in_doubt, self._committed = False, False, {file.name for file in committed}

    def close(self) -> None:
        try:
            for host, folders in by_host(self._staged_on):
                # The next writer clears a host that is lost now.
                with suppress(LakeError):
                    self._catalog.hosts.call(
                        host, abandoned.remove, *(own / STAGING / self.id for own in folders.values())
                    )
            if isinstance(self._life, Heartbeat):
                self._life.close()
                if self.is_in_doubt:
                    # The put may still land, so only vacuum can clear this, once it has taken that version.
                    return
            if self._is_unsettled:
                with self._catalog.locked("commit"):
                    abandoned.undo(self._catalog, self.folder)
            else:
                self._remove_unused_uploads()
            abandoned.remove(self.folder)
        finally:
            self._life.close()

    def _remove_unused_uploads(self) -> None:
        """By listing, because each attempt of a cluster's workers has a name of its own."""
        for folder in {place.parent for place in self._uploads if place.name not in self._committed}:
            storage = storage_of(folder)
            own = [name for name in storage.names_in(folder) if name.startswith(self.id)]
            storage.remove_below(folder, set(own) - self._committed)

    def _note_uploads(self, folders: dict[int, Url]) -> None:
        folders = self._uploads_to | folders
        self._note(UPLOADS, first_version=self._first_version, folders={n: str(own) for n, own in folders.items()})
        self._uploads_to = folders

    def _note(self, name: str, **content: object) -> None:
        self._storage.publish(self.folder / name, seal(content), self.folder, replace=name == UPLOADS)
        self._storage.sync(self.folder.parent)


class _HeldLock:
    """A file that its writer keeps locked while it lives."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        folder.mkdir(parents=True)
        self._descriptor = os.open(folder / LIVENESS, os.O_WRONLY | os.O_CREAT, 0o666)
        fcntl.flock(self._descriptor, fcntl.LOCK_EX)

    def close(self) -> None:
        os.close(self._descriptor)
        # NFS keeps a removed file under another name while it is open, so the folder may have been left.
        with suppress(OSError):
            self._folder.rmdir()


def _make_staging(owner: Owner, number: int, folder: Path, writer: str) -> None:
    owner.check_owns(number, folder)
    (folder / STAGING / writer).mkdir(parents=True, exist_ok=True)
