"""The file in each volume that says whose it is.

A copy of a lake has the original's id and manifests. Only the folder that a marker names tells the two apart.
"""

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from m3lake.catalog.manifest import METADATA_FOLDER, lake_exists
from m3lake.catalog.sealed import seal, unseal
from m3lake.core.errors import LakeError, UnreachableError
from m3lake.store.storage import Location, storage_of
from m3lake.store.urls import Url
from m3lake.store.volumes import found_from, is_same, lies_in

MARKER = "_m3lake_volume"
STAGING = "_staging"


@dataclass(frozen=True)
class Marker:
    lake: str
    # The position in the lake's list of volumes.
    volume: int
    # The lake's folder. It is relative for a volume inside that folder, which is moved and copied with it.
    owner: str
    # The device and inode of the owner's metadata folder: a rename keeps them, and a copy does not.
    inode: list[int]

    def owner_from(self, folder: Location) -> Location:
        """The lake's folder, given that of the volume."""
        return found_from(folder, self.owner)


def read_marker(folder: Location) -> Marker | None:
    """None if it is missing or damaged."""
    try:
        return (
            Marker(**unseal(folder / MARKER, "volume marker")) if storage_of(folder).exists(folder / MARKER) else None
        )
    except UnreachableError:
        raise
    except (OSError, LakeError, TypeError):
        return None


@dataclass(frozen=True)
class Owner:
    """A lake in one folder, which writes and removes files only on the volumes whose markers name it."""

    root: Location
    lake_id: str
    # Set once this has travelled to a volume's host, which need not see the lake's folder.
    carried_inode: list[int] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        # A lake that is about to be made has no inode yet.
        return Owner, (self.root, self.lake_id, self._inode() if (self.root / METADATA_FOLDER).exists() else [])

    def marker_on(self, number: int, folder: Location) -> Marker | None:
        """None unless the folder holds that volume of this lake, or of a lake that this is a copy of."""
        marker = read_marker(folder)
        return marker if marker and (marker.lake, marker.volume) == (self.lake_id, number) else None

    def owns(self, number: int, folder: Location) -> bool:
        marker = self.marker_on(number, folder)
        return marker is not None and self._is_named_by(marker, folder)

    def _is_named_by(self, marker: Marker, folder: Location) -> bool:
        named = marker.owner_from(folder)
        if not isinstance(folder, Url) or isinstance(self.root, Url):
            return self.is_at(named)
        # Every machine reaches a bucket, so a copy of the lake on another may have the very same path. A device's
        # number can change with a restart, and counts only where the lake has moved.
        if self.is_at(named):
            return marker.inode[1:] == self._inode()[1:]
        return marker.inode == self._inode() and not lake_exists(named)

    def is_at(self, root: Location) -> bool:
        if self.carried_inode is not None:
            return os.path.normpath(str(root)) == str(self.root)
        with suppress(OSError):
            return is_same(root, self.root)
        return False

    def check_owns(self, number: int, folder: Location) -> None:
        marker = self.marker_on(number, folder)
        if marker is None:
            # An unmounted drive leaves an empty folder, and files written there would vanish at the next mount.
            raise LakeError(
                f"The volume {folder} is missing, or its {MARKER} is not this lake's. "
                "Mount it and try again, or give its present folder to attach."
            )
        if not self._is_named_by(marker, folder):
            raise LakeError(
                f"The volume {folder} belongs to the lake at {marker.owner_from(folder).resolve()}, so {self.root} "
                "may only read it. If this is a copy, rebalance it onto volumes of its own, or attach copies of "
                "the volumes. If the lake was moved or restored here, run attach."
            )

    def check_unclaimed(self, folder: Location) -> None:
        marker, partition = read_marker(folder), _a_partition_in(folder)
        # A creation that was killed leaves such a marker, and no ticks.
        names_this_folder = marker and self.is_at(marker.owner_from(folder)) and marker.inode == self._inode()
        if isinstance(folder, Url) and marker and marker.lake == self.lake_id and names_this_folder:
            # A rebalance was killed, and vacuum clears what it had uploaded.
            return
        if storage_of(folder).exists(folder / MARKER) and (partition or not names_this_folder):
            raise LakeError(
                f"The volume {folder} belongs to another lake, or to this one under another path. Use a folder "
                "of its own, attach it if it was moved here, or delete it if that lake is gone."
            )
        # A glob over the lake would return those files' rows too.
        if partition:
            raise LakeError(
                f"The volume {folder} already holds {partition.parent.name!r}, which has partitions. "
                "Use a folder of its own."
            )

    def claim(self, number: int, folder: Location) -> None:
        """Take a folder that no lake uses. The caller holds the commit lock."""
        self.check_unclaimed(folder)
        (folder / MARKER).unlink(missing_ok=True)
        self._write(number, folder, replace=False)

    def claim_if_free(self, number: int, folder: Location) -> None:
        """Where no lock keeps a rival out, its marker must stay until the commit has decided between the two."""
        with suppress(FileExistsError):
            self._write(number, folder, replace=False)

    def take_over(self, number: int, folder: Location) -> None:
        """The caller holds the commit lock."""
        self._write(number, folder, replace=True)

    def follow_move(self, folders: Mapping[int, Location]) -> None:
        """After a rename of the lake's folder, tell its volumes. The caller holds the commit lock."""
        for number, folder in folders.items():
            marker = None if lies_in(folder, self.root) else self.marker_on(number, folder)
            if marker is None or self.is_at(marker.owner_from(folder)):
                continue
            if marker.inode == self._inode() and not lake_exists(marker.owner_from(folder)):
                # A read-only volume must not stop writes to the others.
                with suppress(OSError):
                    self.take_over(number, folder)

    def _write(self, number: int, folder: Location, *, replace: bool) -> None:
        storage = storage_of(folder)
        for changed in storage.make_folders(folder / STAGING):
            storage.sync(changed)
        owner = str(self.root)
        if lies_in(folder, self.root):
            owner = "/".join([".."] * (len(folder.parts) - len(self.root.parts))) or "."
        content = seal(asdict(Marker(self.lake_id, number, owner, self._inode())))
        storage.publish(folder / MARKER, content, folder / STAGING, replace=replace)

    def _inode(self) -> list[int]:
        if self.carried_inode is not None:
            return self.carried_inode
        if isinstance(self.root, Url):
            return []
        status = (self.root / METADATA_FOLDER).stat()
        return [status.st_dev, status.st_ino]


def release(folder: Location) -> None:
    with suppress(FileNotFoundError, NotADirectoryError):
        (folder / MARKER).unlink()
    with suppress(OSError):
        if isinstance(folder, Path):
            (folder / STAGING).rmdir()


def _a_partition_in(folder: Location) -> Location | None:
    if isinstance(folder, Path):
        return next(folder.glob("*/year=*"), None)
    years = (year for table in folder.iterdir() if table.is_dir() for year in table.iterdir())
    return next((year for year in years if year.name.startswith("year=")), None)
