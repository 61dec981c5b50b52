"""Makes a new, empty lake."""

import datetime as dt
import uuid
from contextlib import ExitStack, suppress
from typing import Any

from m3lake.catalog import markers
from m3lake.catalog.catalog import Catalog
from m3lake.catalog.heartbeat import Heartbeat
from m3lake.catalog.manifest import METADATA_FOLDER, Change, ManifestFolder, lake_exists
from m3lake.catalog.markers import MARKER, STAGING, Owner
from m3lake.core.clock import Clock
from m3lake.core.durations import TimeOfDay
from m3lake.core.errors import LakeError, explaining_os_errors
from m3lake.store.hosts import Hosts
from m3lake.store.storage import Location
from m3lake.store.urls import Url
from m3lake.store.volumes import Volume, Volumes, checked_volumes, describe, lies_in


def check_compression(compression: str | None) -> None:
    if compression not in (None, "zstd"):
        raise LakeError(f"compression={compression!r} is not known. Use None or 'zstd'.")


def create_lake(
    root: Location,
    timezone: str,
    volumes: Volumes,
    compression: str | None,
    hosts: Hosts,
    day_starts: TimeOfDay = "00:00",
    **settings: Any,
) -> Catalog:
    clock = Clock(timezone, day_starts)
    check_compression(compression)
    checked = checked_volumes(volumes, root, hosts.access, hosts.is_remote)
    hosts.expect(checked)
    manifests, owner = ManifestFolder(root), Owner(root, uuid.uuid4().hex)
    settings |= {
        "id": owner.lake_id,
        "timezone": timezone,
        "day_starts": clock.day_starts,
        "compression": compression,
        "volumes": [describe(volume, root) for volume in checked],
    }
    with explaining_os_errors(f"create a lake at {root}"):
        _check_unused(owner, checked, hosts)
        manifests.make()
        if isinstance(probe := manifests.writers / owner.lake_id, Url):
            # A store that cannot be written safely is refused before it holds anything.
            Heartbeat(probe).close()
            manifests.storage.remove_tree(probe)
        with manifests.locked("commit"), ExitStack() as at_the_end:
            # Another process may have been making the same lake.
            _check_unused(owner, checked, hosts)
            for number, volume in enumerate(checked):
                hosts.call(
                    volume.host,
                    owner.claim if manifests.storage.HAS_LOCKS else owner.claim_if_free,
                    number,
                    volume.folder,
                )
                at_the_end.callback(_release_unless_created, root, volume, hosts)
            _check_apart(owner, checked, hosts)
            now = dt.datetime.now(dt.UTC).isoformat()
            manifests.publish(Change(id=owner.lake_id, time=now, action="create", settings=settings), manifests.writers)
            # Without a lock, a rival that lost the commit may have won a marker.
            for number, volume in enumerate(checked) if not manifests.storage.HAS_LOCKS else ():
                owner.take_over(number, volume.folder)
    return Catalog(root, hosts=hosts)


def _release_unless_created(root: Location, volume: Volume, hosts: Hosts) -> None:
    """Or the volume could serve no other lake."""
    with suppress(LakeError):
        if not lake_exists(root):
            hosts.call(volume.host, markers.release, volume.folder)


def _check_apart(owner: Owner, volumes: list[Volume], hosts: Hosts) -> None:
    """Where two hosts see one folder, the later claim has replaced the earlier."""
    for number, volume in enumerate(volumes):
        if hosts.is_remote(volume.host) and not hosts.call(volume.host, owner.owns, number, volume.folder):
            raise LakeError(
                f"The folder {volume.folder} on {volume.host} is another host's volume too. "
                "Give storage that hosts share once, without host=."
            )


def _check_unused(owner: Owner, volumes: list[Volume], hosts: Hosts) -> None:
    """Table folders must hold only the lake's files, or a glob would return other rows."""
    root = owner.root
    if lake_exists(root):
        raise LakeError(f"There is already a lake at {root}. Open it, or choose another folder.")
    for entry in root.iterdir() if root.exists() else ():
        expected = entry.name in (METADATA_FOLDER, MARKER, STAGING, "lost+found") or entry.name.startswith(".")
        if not expected and not any(lies_in(volume.folder, entry) for volume in volumes):
            raise LakeError(f"The folder {root} already holds {entry.name!r}. Choose a new or empty folder.")
    owner.check_unclaimed(root)
    for volume in volumes:
        hosts.call(volume.host, owner.check_unclaimed, volume.folder)
