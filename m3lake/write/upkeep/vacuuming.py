"""Frees the files that only old versions need. On a drive it makes no commit, so it works on a full disk."""

import datetime as dt
import time
from collections import defaultdict
from collections.abc import Iterable
from contextlib import nullcontext, suppress
from functools import partial

from m3lake.catalog import abandoned
from m3lake.catalog.catalog import Catalog
from m3lake.catalog.heartbeat import silent_writers
from m3lake.catalog.records import FileRecord
from m3lake.core.durations import SECOND, Duration, parse_duration
from m3lake.core.errors import LakeError, explaining_os_errors
from m3lake.core.progress import progress_bar
from m3lake.store.maps import FileMaps
from m3lake.store.storage import Location, storage_of
from m3lake.store.volumes import Volume, label
from m3lake.write.transaction import SHUT_OUT, Transaction
from m3lake.write.upkeep.rewriting import UpkeepSummary

# Commits wait while so many files go.
_FILES_AT_ONCE = 64


def vacuum(catalog: Catalog, keep: Duration, dry_run: bool) -> UpkeepSummary:
    period = parse_duration(keep, "keep")
    if period < 0:
        raise LakeError(f"keep={keep!r} is negative. Give how long old versions stay readable, such as '7d' or '0s'.")
    catalog.check_writable()
    manifests = catalog.manifests
    with explaining_os_errors(f"vacuum the lake at {catalog.root}"):
        catalog.catch_up()
        oldest, swept, unneeded = _expired(catalog, (time.time_ns() - period) / SECOND)
        if not dry_run:
            if manifests.storage.HAS_LOCKS:
                abandoned.clear_uploads(catalog)
            else:
                _clear_silent_writers(catalog, period / SECOND)
            with catalog.locked("commit"):
                if manifests.storage.HAS_LOCKS:
                    abandoned.clear_abandoned(catalog)
                # Before any file goes, so that no version opens that has lost one.
                manifests.raise_mark("oldest", oldest)
                manifests.storage.sync(manifests.folder)

        freed: list[int] = []
        failures: list[LakeError] = []
        complete = True
        for number, records in sorted(unneeded.items()):
            volume, owner = catalog.volumes[number], catalog.owner
            on_host = partial(catalog.hosts.call, volume.host)
            try:
                if on_host(owner.owns, number, volume.folder):
                    freed += _free(catalog, volume, records, dry_run)
                    continue
                # Another lake's volume is left to that lake, and a retired one may be gone for good.
                complete = False
                if number in catalog.volumes_in_use and not on_host(owner.marker_on, number, volume.folder):
                    on_host(owner.check_owns, number, volume.folder)
            except LakeError as failure:
                # One bad drive must not keep the others full.
                failures.append(failure)
        if freed and not dry_run:
            # A map keeps a removed file's blocks, and lakes opened at an old version still have theirs.
            FileMaps.release_all()
            catalog.hosts.on_every_worker(FileMaps.release_all)
        if failures:
            raise failures[0]
        if complete and not dry_run:
            with catalog.locked("commit"):
                manifests.raise_mark("swept", swept)
    return UpkeepSummary(files_removed=len(freed), bytes_removed=sum(freed))


def _clear_silent_writers(catalog: Catalog, seconds: float) -> None:
    """Nothing tells a dead writer from a slow one, so a commit first shuts them out. Any of theirs came before it."""
    if not (silent := silent_writers(abandoned.scratch_entries(catalog.manifests.writers), seconds)):
        return
    with Transaction(catalog, "vacuum") as transaction:

        def shut_out() -> None:
            transaction.settings[SHUT_OUT] = sorted(
                {*catalog.settings.get(SHUT_OUT, ()), *(own.name for own in silent)}
            )
            transaction.commit()

        transaction.alone(shut_out)
    catalog.catch_up()
    for writer in silent:
        abandoned.undo(catalog, writer)
        abandoned.remove(writer)


def _expired(catalog: Catalog, cutoff: float) -> tuple[int, int, dict[int, list[FileRecord]]]:
    """The oldest version to keep, the last commit before the cutoff, and per volume the files removed until then.

    A version is in use until the next commit, so the last one before the cutoff is kept.
    """
    oldest, last = catalog.manifests.mark("oldest"), catalog.manifests.mark("swept")
    unneeded = defaultdict(list)
    for change in catalog.manifests.read_range(last + 1, catalog.version):
        if change.version > oldest and dt.datetime.fromisoformat(change.time).timestamp() > cutoff:
            break
        last = change.version
        for record in change.removed:
            unneeded[record.volume].append(record)
            oldest = max(oldest, last)
    return oldest, last, unneeded


def _free(catalog: Catalog, volume: Volume, records: list[FileRecord], dry_run: bool) -> list[int]:
    """The sizes of the files that were still there."""
    sizes, changed_folders = [], set()
    with explaining_os_errors(f"free files on {label(volume)}"), progress_bar("Freeing", len(records), "files") as bar:
        for first in range(0, len(records), _FILES_AT_ONCE):
            some = records[first : first + _FILES_AT_ONCE]
            sizes += catalog.hosts.call(volume.host, _sizes_present, volume.folder, some)
            if not dry_run:
                # Or a commit could lose the folder that it is about to link into. A bucket has none.
                with catalog.locked("commit") if storage_of(volume.folder).HAS_LOCKS else nullcontext():
                    changed_folders |= catalog.hosts.call(volume.host, _remove, volume.folder, some)
            bar.update(len(some))
        # A file that came back after a power cut would never be looked for again.
        catalog.hosts.call(volume.host, _sync, changed_folders)
    return sizes


def _sizes_present(folder: Location, records: list[FileRecord]) -> list[int]:
    present = storage_of(folder).each(lambda record: (folder / record.relative_path).is_file(), records)
    return [record.bytes for record, is_present in zip(records, present, strict=True) if is_present]


def _remove(folder: Location, records: list[FileRecord]) -> set[Location]:
    return storage_of(folder).remove_below(folder, [record.relative_path for record in records])


def _sync(folders: Iterable[Location]) -> None:
    for folder in folders:
        with suppress(FileNotFoundError):
            storage_of(folder).sync(folder)
