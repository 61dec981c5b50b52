"""Takes back what a writer left that died or failed, by its notes."""

import fcntl
import os
import re
from collections.abc import Collection
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any

from m3lake.catalog import markers
from m3lake.catalog.catalog import Catalog
from m3lake.catalog.manifest import LOST
from m3lake.catalog.markers import STAGING, Owner
from m3lake.catalog.records import PARTITION_FOLDERS
from m3lake.catalog.sealed import unseal
from m3lake.core.errors import LakeError
from m3lake.store.hosts import by_host
from m3lake.store.storage import Location, storage_of
from m3lake.store.urls import Url
from m3lake.store.volumes import Volume, location_of

# Whatever has another name was not written by the lake, and is left alone.
_SCRATCH_NAME = re.compile(r"[0-9a-f]{32}(\.draft)?")
# The files that it is about to link; the volumes that it claims; and the volumes in buckets that it writes to.
INTENT, JOINING, UPLOADS = "intent.json", "joining.json", "uploads.json"
LIVENESS = "alive.lock"


def clear_abandoned(catalog: Catalog) -> None:
    """For a lake on a drive. The caller is inside `catalog.locked("commit")`.

    It leaves the writers that used a bucket to `clear_uploads`, so that new ticks never wait for a cold volume.
    """
    volumes = {number: own for number, own in enumerate(catalog.volumes) if not isinstance(own.folder, Url)}
    for host, folders in by_host(volumes):
        if not catalog.hosts.is_remote(host):
            catalog.owner.follow_move(folders)
    living = set()
    for writer in scratch_entries(catalog.manifests.writers):
        if _is_locked(writer):
            living.add(writer.name)
            continue
        # With a volume out of reach, the notes stay for a later writer.
        with suppress(OSError, LakeError):
            if UPLOADS not in storage_of(writer).names_in(writer):
                undo(catalog, writer)
                remove(writer)
    for host, folders in by_host(volumes):
        with suppress(LakeError):
            catalog.hosts.call(host, _clear_staging, catalog.owner, folders, living)


def clear_uploads(catalog: Catalog) -> None:
    """For a lake on a drive, outside its commit lock. With a bucket out of reach, the notes stay for a later time."""
    for writer in scratch_entries(catalog.manifests.writers):
        with suppress(OSError, LakeError):
            if UPLOADS in storage_of(writer).names_in(writer) and not _is_locked(writer):
                catalog.catch_up()
                _remove_uploads(catalog, writer.name, **unseal(writer / UPLOADS, "note"))
                (writer / UPLOADS).unlink()


def scratch_entries(folder: Any) -> list[Any]:
    with suppress(PermissionError):
        return [folder / name for name in storage_of(folder).names_in(folder) if _SCRATCH_NAME.fullmatch(name)]
    return []


def undo(catalog: Catalog, writer: Location) -> None:
    """Of a writer that can no longer commit. The catalog has caught up since."""
    notes = storage_of(writer).names_in(writer)
    if UPLOADS in notes:
        _remove_uploads(catalog, writer.name, **unseal(writer / UPLOADS, "note"))
    intent = unseal(writer / INTENT, "note") if INTENT in notes else {"version": None, "files": []}
    joining = unseal(writer / JOINING, "note")["volumes"] if JOINING in notes else []
    version = intent["version"]
    # Only the manifest knows whether the writer got as far as publishing.
    if version and version <= catalog.version:
        published = catalog.manifests.read(version)
        # A lost manifest may have been this writer's, so its files are left for `salvage`.
        if published.id == writer.name or published.action == LOST:
            return
    volumes = dict(enumerate(catalog.volumes))
    claimed = {
        number: Volume(location_of(folder, catalog.hosts.access))
        for number, folder in joining
        if number not in volumes or str(volumes[number].folder) != folder
    }
    # A volume that is out of reach fails this, once the others are done.
    with ExitStack() as steps:
        for number, volume in (volumes | claimed).items():
            linked = [path for own, path in intent["files"] if own == number]
            if number in claimed:
                steps.callback(_give_back, catalog.owner, number, volume.folder)
            if linked:
                unlink = partial(_unlink, catalog.owner, number, volume.folder, linked)
                steps.callback(catalog.hosts.call, volume.host, unlink, number in catalog.volumes_in_use)


def remove(*entries: Location) -> None:
    for entry in entries:
        storage_of(entry).remove_tree(entry)


def _remove_uploads(catalog: Catalog, writer: str, first_version: int, folders: dict[str, str]) -> None:
    committed: set[str] = set()
    for change in catalog.manifests.read_range(first_version, catalog.version):
        if change.action == LOST:
            return
        if change.id == writer:
            committed = {file.name for file in change.added}
            break
    for number, stored in folders.items():
        folder: Any = location_of(stored, catalog.hosts.access)
        # A copy of the lake has the notes of the original's writers, who may be alive.
        if catalog.owner.owns(int(number), folder):
            own = (path for path in folder.glob(f"{PARTITION_FOLDERS}/{writer}-*") if path.name not in committed)
            storage_of(folder).remove_below(folder, [str(path.relative_to(folder)) for path in own])


def _clear_staging(owner: Owner, folders: dict[int, Location], living: Collection[str]) -> None:
    for number, folder in folders.items():
        with suppress(OSError):
            left = [entry for entry in scratch_entries(folder / STAGING) if entry.name not in living]
            if left and owner.owns(number, folder):
                remove(*left)


def _is_locked(writer: Any) -> bool:
    if LIVENESS not in storage_of(writer).names_in(writer):
        return False
    with suppress(FileNotFoundError):
        descriptor = os.open(writer / LIVENESS, os.O_RDONLY)
        try:
            # Shared, because NFS gives an exclusive lock only to a user who may write the file.
            fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        finally:
            os.close(descriptor)
    return False


def _unlink(owner: Owner, number: int, folder: Location, linked: list[str], in_use: bool) -> None:
    if owner.owns(number, folder):
        storage_of(folder).remove_below(folder, linked)
    elif in_use and not owner.marker_on(number, folder):
        raise FileNotFoundError(folder)


def _give_back(owner: Owner, number: int, folder: Location) -> None:
    # A claim that was cut short has a draft, and no marker yet.
    if owner.owns(number, folder) or not storage_of(folder).exists(folder / markers.MARKER):
        remove(*scratch_entries(folder / STAGING))
        markers.release(folder)
