"""Finds strays: files in table folders that a writer of this lake named, but that no manifest lists.

They are what remains of commits whose manifests were lost, or that came after a backup which was then restored.
"""

import re
from collections.abc import Iterable
from pathlib import PurePath
from typing import Any

from m3lake.catalog.abandoned import scratch_entries
from m3lake.catalog.catalog import Catalog
from m3lake.catalog.markers import Owner
from m3lake.catalog.records import PARTITION_FOLDERS, FileRecord
from m3lake.core.errors import LakeError
from m3lake.store.storage import Location

# Paths that start with a table's folder, by the number of their volume.
FilesByVolume = dict[int, list[PurePath]]

_OUR_FILE_NAME = re.compile(r"([0-9a-f]{32})-\d+\.parquet")


def files_on_volumes(catalog: Catalog, below: str = "") -> FilesByVolume:
    """The files in the table folders of each volume that the lake owns, or in those of one of its subfolders."""
    found = {}
    for number, volume in enumerate(catalog.volumes):
        try:
            found[number] = catalog.hosts.call(volume.host, _files_on, catalog.owner, number, volume.folder, below)
        except LakeError:
            # The host of a retired volume may be gone for good.
            if number in catalog.volumes_in_use:
                raise
    return found


def files_of_ended_writers(catalog: Catalog) -> FilesByVolume:
    """Those that no writer will take back. Call it before reading the manifests to compare them with."""
    found = files_on_volumes(catalog)
    writers = {entry.name for entry in scratch_entries(catalog.manifests.writers)}
    return {
        number: [path for path in paths if (name := _OUR_FILE_NAME.fullmatch(path.name)) and name[1] not in writers]
        for number, paths in found.items()
    }


def strays_among(catalog: Catalog, found: FilesByVolume, ever_added: Iterable[FileRecord]) -> FilesByVolume:
    known, strays = {record.name for record in ever_added}, {}
    for number, paths in found.items():
        volume = catalog.volumes[number]
        if unknown := [path for path in paths if path.name not in known]:
            # A writer that failed may have taken its files back since they were found.
            strays[number] = catalog.hosts.call(volume.host, _present, volume.folder, unknown)
    return strays


def _files_on(owner: Owner, number: int, folder: Location, below: str) -> list[PurePath]:
    if not owner.owns(number, folder):
        return []
    top: Any = folder / below
    return sorted(path.relative_to(top) for path in top.glob(f"{PARTITION_FOLDERS}/*.parquet"))


def _present(folder: Location, paths: list[PurePath]) -> list[PurePath]:
    return [path for path in paths if (folder / path).exists()]
