"""Compares everything on disk with what the manifests say was written. Unless it repairs, it only reads."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from m3lake.core.errors import LakeError, explaining_os_errors
from m3lake.core.progress import progress_bar
from m3lake.storage.appending import Mapper
from m3lake.storage.catalog import Catalog
from m3lake.storage.hosts import by_host
from m3lake.storage.markers import MARKER, Owner
from m3lake.storage.records import FileRecord
from m3lake.storage.stored import DamagedIndexError, StoredFile
from m3lake.storage.upkeep.repair import repair_indexes
from m3lake.storage.workspace import scratch_entries

_OUR_FILE_NAME = re.compile(r"([0-9a-f]{32})-\d+\.parquet")


def verify(opened: Catalog, each: Mapper, repair: bool) -> list[str]:
    if repair:
        opened.check_writable()
        opened.check_volumes_are_here("verify with repair")
    with explaining_os_errors(f"verify the lake at {opened.root}"):
        # In this order: a file that was there before its writer ended, and that no manifest lists after, is a stray.
        found = _files_of_ended_writers(opened)
        catalog = _newest(opened)
        problems, removed = _read_history(catalog)
        stored = catalog.files()
        if not problems:
            problems += _strays(catalog, found, {record.name for record in [*stored, *removed]})
        problems += _checkpoint_problems(catalog)
        problems += _volume_problems(catalog)

        oldest = catalog.manifests.mark("oldest")
        needed = {*stored, *(record for record, version in removed.items() if version > oldest)}
        failures = _check_files(catalog, each, sorted(needed))
        # A vacuum may have run meanwhile.
        oldest = catalog.manifests.mark("oldest")
        if oldest > catalog.version:
            removed = _read_history(_newest(catalog))[1]
    failures = {file: error for file, error in failures.items() if removed.get(file.record, oldest + 1) > oldest}
    if repair and (repairable := [file for file, error in failures.items() if isinstance(error, DamagedIndexError)]):
        unrepaired = repair_indexes(catalog, repairable)
        failures = {file: error for file, error in failures.items() if file not in repairable} | unrepaired
        opened.refresh()
    for file, error in failures.items():
        until = removed.get(file.record)
        problems.append(f"{error} Only versions before {until} need it." if until else str(error))
    return problems


def _newest(opened: Catalog) -> Catalog:
    """A catalog that no other thread moves on. One that is open can still be checked when none will open."""
    with suppress(LakeError):
        if (catalog := Catalog(opened.root, hosts=opened.hosts)).version >= opened.version:
            return catalog
    return opened


def _read_history(catalog: Catalog) -> tuple[list[str], dict[FileRecord, int]]:
    """The manifests' problems, and the version that removed each file."""
    manifests, problems, removed = catalog.manifests, [], dict[FileRecord, int]()
    reached = max(catalog.version, manifests.mark("newest"), *manifests.checkpoints())
    for version in range(max(reached, manifests.newest_version() or 0) + 1):
        try:
            change = manifests.read(version)
        except LakeError as error:
            problems.append(str(error))
            continue
        if version <= catalog.version:
            removed |= dict.fromkeys(change.removed, version)
    return problems, removed


def _checkpoint_problems(catalog: Catalog) -> Iterator[str]:
    for version in catalog.manifests.checkpoints():
        try:
            catalog.manifests.read_checkpoint(version)
        except LakeError:
            if (path := catalog.manifests.checkpoint_path(version)).exists():
                yield f"The checkpoint {path} is damaged. Delete it: the manifests hold everything."


def _volume_problems(catalog: Catalog) -> Iterator[str]:
    for number, volume in catalog.volumes_in_use.items():
        if not catalog.hosts.call(volume.host, catalog.owner.marker_on, number, volume.folder):
            yield (
                f"{volume.folder / MARKER} is missing, damaged or another lake's. "
                "Mount the volume, or give its folder to attach."
            )


def _files_of_ended_writers(catalog: Catalog) -> dict[str | None, list[Path]]:
    """Per host, files in table folders that a writer of this lake named, and that it will not take back."""
    found = {}
    for host, folders in by_host(dict(enumerate(catalog.volumes))):
        try:
            found[host] = catalog.hosts.call(host, _files_in_tables, catalog.owner, folders)
        except LakeError:
            # A host whose volumes are all retired may be gone for good.
            if folders.keys() & catalog.volumes_in_use.keys():
                raise
    writers = {entry.name for entry in scratch_entries(catalog.manifests.writers)}
    return {
        host: [path for path in paths if (name := _OUR_FILE_NAME.fullmatch(path.name)) and name[1] not in writers]
        for host, paths in found.items()
    }


def _files_in_tables(owner: Owner, folders: dict[int, Path]) -> list[Path]:
    owned = [folder for number, folder in folders.items() if owner.owns(number, folder)]
    return [path for folder in owned for path in folder.glob("*/year=*/date=*/exchange=*/*.parquet")]


def _strays(catalog: Catalog, found: dict[str | None, list[Path]], known_names: set[str]) -> list[str]:
    return [
        f"{path} is in no version of the lake, but a glob would return its rows. Move it away."
        for host, paths in found.items()
        for path in sorted(paths)
        if path.name not in known_names and catalog.hosts.call(host, path.exists)
    ]


def _check_files(catalog: Catalog, each: Mapper, records: list[FileRecord]) -> dict[StoredFile, LakeError]:
    files = [StoredFile.of(catalog, record) for record in records]
    with progress_bar("Verifying", sum(record.bytes for record in records), "B") as bar:
        failures = each(partial(_failure_of, bar.update), files)
        return {file: error for file, error in zip(files, failures, strict=True) if error}


def _failure_of(on_bytes: Callable[[int], object], file: StoredFile) -> LakeError | None:
    try:
        for block in file.checked_blocks():
            on_bytes(len(block))
    except LakeError as error:
        return error.with_traceback(None)
    return None
