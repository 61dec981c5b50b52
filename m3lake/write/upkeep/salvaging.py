"""Lets a lake go on after its newest manifests are lost, and keeps the files that those had added.

Every step is harmless to repeat, so a run that was cut short is finished by the next.
"""

import datetime as dt
import uuid
from pathlib import PurePath
from urllib.parse import unquote

import polars as pl

from m3lake.catalog.catalog import Catalog
from m3lake.catalog.manifest import LOST, Change, ManifestFolder, lake_exists
from m3lake.catalog.markers import Owner
from m3lake.catalog.records import FileRecord
from m3lake.core.errors import explaining_os_errors
from m3lake.store.hosts import Hosts
from m3lake.store.storage import Location, storage_of
from m3lake.write.transaction import Transaction, upkeep_transaction
from m3lake.write.upkeep.strays import files_of_ended_writers, files_on_volumes, strays_among

SALVAGED = "_salvaged"
_ACTION = "salvage"
_SCHEMA = pl.Schema({"table": pl.String(), "date": pl.Date(), "exchange": pl.String(), "path": pl.String()})


def salvage_lake(root: Location, hosts: Hosts) -> pl.DataFrame:
    with explaining_os_errors(f"salvage the lake at {root}"):
        if lake_exists(root):
            _stand_in_for_lost_manifests(ManifestFolder(root))
        catalog = Catalog(root, hosts=hosts)
        with upkeep_transaction(catalog, _ACTION) as transaction:
            _set_strays_aside(catalog)
            transaction.alone(lambda: _commit(transaction))
        return _files_set_aside(catalog)


def _commit(transaction: Transaction) -> None:
    catalog, manifests = transaction.catalog, transaction.catalog.manifests
    transaction.remove(_freed_after_lost_commits(catalog))
    transaction.commit(even_without_files=manifests.read(catalog.version).action == LOST)
    # The versions that still list those files cannot be read.
    for change in manifests.read_range(manifests.mark("oldest"), catalog.version):
        if change.action == _ACTION and change.removed:
            manifests.raise_mark("oldest", change.version)


def _stand_in_for_lost_manifests(manifests: ManifestFolder) -> None:
    """Fill their places with empty ones, so that no later commit takes a number that meant other rows."""
    with manifests.locked("commit"):
        newest, reached = manifests.extent()
        if newest == reached:
            return
        # Nothing is changed unless the version to go on from can be read.
        for _ in manifests.changes_up_to(newest):
            pass
        # A checkpoint of a lost version would bring back files that are about to be moved. The mark outlasts it.
        manifests.raise_mark("newest", reached)
        manifests.storage.sync(manifests.folder)
        for version in manifests.checkpoints():
            if version > newest:
                manifests.checkpoint_path(version).unlink()
                manifests.storage.sync(manifests.checkpoint_path(version).parent)
        # Some ways of copying a lake leave out empty folders.
        manifests.make()
        now = dt.datetime.now(dt.UTC).isoformat()
        for version in range(newest + 1, reached + 1):
            manifests.publish(Change(version, uuid.uuid4().hex, now, LOST), manifests.writers)


def _set_strays_aside(catalog: Catalog) -> None:
    found = files_of_ended_writers(catalog)
    catalog.catch_up()
    history = catalog.manifests.read_range(0, catalog.version)
    strays = strays_among(catalog, found, (record for change in history for record in change.added))
    # Without the lock, a commit could lose a folder that it is about to link into.
    with catalog.locked("commit"):
        for number, paths in strays.items():
            catalog.hosts.call(catalog.volumes[number].host, _move_aside, catalog.volumes[number].folder, paths)


def _move_aside(folder: Location, paths: list[PurePath]) -> None:
    # The new names are synced before the old ones go, so that a power cut cannot lose both.
    storage = storage_of(folder)
    storage.link((folder / path, folder / SALVAGED / path) for path in paths if (folder / path).exists())
    for changed in storage.remove_below(folder, map(str, paths)):
        if changed.exists():
            storage.sync(changed)


def _freed_after_lost_commits(catalog: Catalog) -> list[FileRecord]:
    """Files that a lost commit removed and that vacuum then freed. Every query that needed one would fail."""
    if catalog.manifests.read(catalog.manifests.mark("oldest")).action != LOST:
        return []
    files, freed = catalog.files(), []
    for number, volume in catalog.volumes_in_use.items():
        own = [record for record in files if record.volume == number]
        freed += catalog.hosts.call(volume.host, _missing, catalog.owner, number, volume.folder, own)
    return freed


def _missing(owner: Owner, number: int, folder: Location, records: list[FileRecord]) -> list[FileRecord]:
    # The files of a volume that is not mounted are not gone.
    if not owner.owns(number, folder):
        return []
    return [record for record in records if not storage_of(folder).exists(folder / record.relative_path)]


def _files_set_aside(catalog: Catalog) -> pl.DataFrame:
    rows = []
    for number, paths in files_on_volumes(catalog, SALVAGED).items():
        for path in paths:
            table, _, date, exchange = (unquote(part.rpartition("=")[2]) for part in path.parts[:4])
            where = catalog.volumes[number].folder / SALVAGED / path
            rows.append((table, dt.date.fromisoformat(date), exchange, str(where)))
    return pl.DataFrame(sorted(rows), _SCHEMA, orient="row")
