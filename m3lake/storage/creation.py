"""Makes a new, empty lake."""

import datetime as dt
import uuid
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from m3lake.core.clock import Clock
from m3lake.core.errors import LakeError, explaining_os_errors
from m3lake.storage import markers
from m3lake.storage import volumes as lake_volumes
from m3lake.storage.catalog import Catalog
from m3lake.storage.manifest import METADATA_FOLDER, Change, ManifestFolder, lake_exists
from m3lake.storage.markers import MARKER, STAGING, Owner


def check_compression(compression: str | None) -> None:
    if compression not in (None, "zstd"):
        raise LakeError(f"compression={compression!r} is not known. Use None or 'zstd'.")


def create_lake(
    root: Path, timezone: str, volumes: lake_volumes.Volumes, compression: str | None, **settings: Any
) -> Catalog:
    Clock(timezone)
    check_compression(compression)
    checked = lake_volumes.checked_volumes(volumes, root)
    manifests, owner = ManifestFolder(root), Owner(root, uuid.uuid4().hex)
    settings |= {
        "id": owner.lake_id,
        "timezone": timezone,
        "compression": compression,
        "volumes": [lake_volumes.describe(volume, root) for volume in checked],
    }
    with explaining_os_errors(f"create a lake at {root}"):
        _check_unused(owner, [volume.folder for volume in checked])
        manifests.make()
        with manifests.locked("commit"), ExitStack() as at_the_end:
            # Another process may have been making the same lake.
            _check_unused(owner, [volume.folder for volume in checked])
            for number, volume in enumerate(checked):
                owner.claim(number, volume.folder)
                at_the_end.callback(_release_unless_created, root, volume.folder)
            now = dt.datetime.now(dt.UTC).isoformat()
            manifests.publish(Change(id=owner.lake_id, time=now, action="create", settings=settings), manifests.writers)
    return Catalog(root)


def _release_unless_created(root: Path, folder: Path) -> None:
    """Or the volume could serve no other lake."""
    if not lake_exists(root):
        markers.release(folder)


def _check_unused(owner: Owner, volume_folders: list[Path]) -> None:
    """Table folders must hold only the lake's files, or a glob would return other rows."""
    root = owner.root
    if lake_exists(root):
        raise LakeError(f"There is already a lake at {root}. Open it, or choose another folder.")
    for entry in root.iterdir() if root.exists() else ():
        expected = entry.name in (METADATA_FOLDER, MARKER, STAGING, "lost+found") or entry.name.startswith(".")
        if not expected and not any(folder.is_relative_to(entry) for folder in volume_folders):
            raise LakeError(f"The folder {root} already holds {entry.name!r}. Choose a new or empty folder.")
    for folder in {root, *volume_folders}:
        owner.check_unclaimed(folder)
