"""Compares everything on disk with what the manifests say was written. Unless it repairs, it only reads."""

from collections.abc import Callable, Iterator
from functools import partial

from m3lake.catalog.catalog import Catalog
from m3lake.catalog.manifest import Change
from m3lake.catalog.markers import MARKER
from m3lake.catalog.records import FileRecord
from m3lake.core.errors import LakeError, UnreachableError, explaining_os_errors, passing_over_damage
from m3lake.core.progress import progress_bar
from m3lake.write.appending import Mapper
from m3lake.write.stored import DamagedIndexError, StoredFile
from m3lake.write.upkeep.repair import repair_indexes
from m3lake.write.upkeep.strays import files_of_ended_writers, strays_among


def verify(opened: Catalog, each: Mapper, repair: bool) -> list[str]:
    # Damage to the manifest that this check reads is reported with the other problems.
    if opened.is_outlived():
        opened.check_not_outlived()
    if repair:
        opened.check_writable()
        opened.check_volumes_are_here("verify with repair")
    with explaining_os_errors(f"verify the lake at {opened.root}"):
        # In this order: a file that was there before its writer ended, and that no manifest lists after, is a stray.
        found = files_of_ended_writers(opened)
        catalog = _newest(opened)
        problems, removed = _read_history(catalog)
        stored = catalog.files()
        if not problems:
            problems += [
                f"{catalog.volumes[number].folder / path} is in no version of the lake, but a glob would return its "
                "rows. It may hold their only copy, so do not delete it. Run salvage, which sets it aside."
                for number, paths in strays_among(catalog, found, [*stored, *removed]).items()
                for path in paths
            ]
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
    with passing_over_damage():
        return Catalog(opened.root, hosts=opened.hosts)
    return opened


def _read_history(catalog: Catalog) -> tuple[list[str], dict[FileRecord, int]]:
    """The manifests' problems, and the version that removed each file."""
    manifests, problems, removed = catalog.manifests, [], dict[FileRecord, int]()
    extent = manifests.extent()
    try:
        manifests.check_none_lost(extent)
    except LakeError as error:
        problems.append(str(error))
    versions = range(extent.newest + 1 if problems else max(extent.newest, catalog.version) + 1)
    for change in manifests.storage.each(partial(_change_or_damage, catalog), versions):
        if isinstance(change, LakeError):
            problems.append(str(change))
        elif change.version <= catalog.version:
            removed |= dict.fromkeys(change.removed, change.version)
    return problems, removed


def _change_or_damage(catalog: Catalog, version: int) -> Change | LakeError:
    try:
        return catalog.manifests.read(version)
    except UnreachableError:
        raise
    except LakeError as error:
        return error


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


def _check_files(catalog: Catalog, each: Mapper, records: list[FileRecord]) -> dict[StoredFile, LakeError]:
    files = [StoredFile.of(catalog, record) for record in records]
    with progress_bar("Verifying", sum(record.bytes for record in records), "B") as bar:
        failures = each(partial(_failure_of, bar.update), files)
        return {file: error for file, error in zip(files, failures, strict=True) if error}


def _failure_of(on_bytes: Callable[[int], object], file: StoredFile) -> LakeError | None:
    try:
        for block in file.checked_blocks():
            on_bytes(len(block))
    except UnreachableError:
        raise
    except LakeError as error:
        return error.with_traceback(None)
    return None
