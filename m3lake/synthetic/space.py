"""Estimates the bytes that generation needs, before anything is written."""

import shutil
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from m3lake.core.errors import LakeError
from m3lake.store.hosts import Hosts
from m3lake.store.volumes import Volume, is_url, label
from m3lake.synthetic.dataset import Dataset

# Upper estimates, without compression. Small files pay more for their footers, indexes and dictionaries.
_BYTES_PER_TICK = {"walk": 14.5, "random": 24.0, "lifelike": 34.0}
_BYTES_PER_SYMBOL_IN_FILE = 60
_BYTES_PER_FILE = 6_000


class FileSystem(NamedTuple):
    device: int
    free_bytes: int


def bytes_per_volume(dataset: Dataset, days: list[int], volumes: list[Volume]) -> dict[Volume, int]:
    total = 0.0
    for day in days:
        for table in ("quotes", "trades"):
            ticks, files = dataset.ticks_on(table, day), len(dataset.exchange_shares(table))
            total += (
                ticks * _BYTES_PER_TICK["lifelike" if dataset.lifelike else dataset.prices]
                + min(files, ticks) * _BYTES_PER_FILE
            )
            total += min(dataset.symbols * files, ticks) * _BYTES_PER_SYMBOL_IN_FILE
    used = [volume for volume in volumes if volume.tier == "hot"] or volumes
    return {volume: int(total / len(used)) for volume in used}


def check_fits(needed: dict[Volume, int], hosts: Hosts) -> None:
    """Volumes on one file system share its free space. A bucket has no limit."""
    sharing = defaultdict(list)
    for volume in (own for own in needed if not is_url(own.path)):
        machine = volume.host if hosts.is_remote(volume.host) else None
        sharing[machine, file_system(volume, hosts).device].append(volume)
    for volumes in sharing.values():
        total, free = sum(needed[volume] for volume in volumes), file_system(volumes[0], hosts).free_bytes
        if total > free:
            raise LakeError(
                f"The ticks need about {total / 1e9:,.1f} GB on {', '.join(map(label, volumes))}, which has "
                f"{free / 1e9:,.1f} GB free. Use fewer days, a smaller scale or more volumes."
            )


def file_system(volume: Volume, hosts: Hosts) -> FileSystem:
    return hosts.call(volume.host, _file_system_at, volume.folder)


def _file_system_at(path: Path) -> FileSystem:
    nearest = next(folder for folder in (path, *path.parents) if folder.exists())
    return FileSystem(nearest.stat().st_dev, shutil.disk_usage(nearest).free)
