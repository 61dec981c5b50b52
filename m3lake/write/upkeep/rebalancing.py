"""Moves a lake onto another set of volumes, and its dates between tiers, in one commit."""

from numbers import Integral

from m3lake.catalog.catalog import Catalog
from m3lake.catalog.manifest import METADATA_FOLDER
from m3lake.catalog.markers import STAGING
from m3lake.catalog.records import FileRecord, Partition, folder_name
from m3lake.core.errors import LakeError, explaining_os_errors
from m3lake.store.storage import Location
from m3lake.store.volumes import Volume, Volumes, checked_volumes, lies_in
from m3lake.write.appending import Mapper
from m3lake.write.stored import StoredFile
from m3lake.write.transaction import upkeep_transaction
from m3lake.write.upkeep.dealing import deal
from m3lake.write.upkeep.rewriting import OnRows, Rewriter, UpkeepSummary, rewrite_and_commit, summary_of


def rebalance(catalog: Catalog, each: Mapper, volumes: Volumes, hot_days: int | None) -> UpkeepSummary:
    with upkeep_transaction(catalog, "rebalance") as transaction:
        given = catalog.volumes_in_use.values() if volumes is None else volumes
        wanted = checked_volumes(given, catalog.root, catalog.hosts.access)
        catalog.check_volumes_are_here("rebalance", wanted)
        _check_hot_days(hot_days, {volume.tier for volume in wanted})
        with explaining_os_errors("check the volumes"):
            transaction.set_volumes(*_numbered(catalog, wanted))
        places = _places(catalog.files(), transaction.listed_volumes, transaction.volumes, hot_days)

        def destination(record: FileRecord) -> int:
            """A partition that began after the deal stays where it is, if that volume does."""
            return places.get(record.partition, record.volume)

        def misplaced() -> list[FileRecord]:
            return [
                record
                for record in catalog.files()
                if (volume := destination(record)) != record.volume
                or volume not in transaction.volumes
                or record.compressed != transaction.compresses_on(volume)
            ]

        def move(source: StoredFile, on_rows: OnRows) -> list[StoredFile]:
            record, volume = source.record, destination(source.record)
            if volume not in transaction.volumes:
                volume = transaction.target(*record.partition, record.bytes).volume
            if record.compressed == transaction.compresses_on(volume):
                copy = transaction.target_on(volume, *record.partition).copy(source)
                on_rows(record.rows)
                return [copy]
            source.check()
            rewriter = Rewriter(transaction, [source])
            return rewriter.write(volume, rewriter.batches(source, on_rows))

        return summary_of(rewrite_and_commit(transaction, each, "Moving", misplaced, move, same_ticks=True))


def _check_hot_days(hot_days: object, tiers: set[str]) -> None:
    if hot_days is None:
        return
    if isinstance(hot_days, bool) or not isinstance(hot_days, Integral) or int(hot_days) < 0:
        raise LakeError(f"hot_days={hot_days!r} is not a number of dates. Give a whole number from 0, or None.")
    if lacking := ({"hot", "cold"} if hot_days else {"cold"}) - tiers:
        tier = min(lacking)
        raise LakeError(
            f"hot_days={hot_days} needs a {tier} volume, and none is listed. "
            f"Add Volume(path, tier={tier!r}), or leave hot_days out."
        )


def _numbered(catalog: Catalog, wanted: list[Volume]) -> tuple[list[Volume], list[int]]:
    """Every volume that the lake has had, then the new ones, and the positions of those wanted."""
    listed, in_use = list(catalog.volumes), []
    for volume in wanted:
        known = (
            number
            for number, other in enumerate(catalog.volumes)
            if other.folder == volume.folder
            # A retired volume's folder may have been emptied, and can then join afresh.
            and (number in catalog.volumes_in_use or catalog.owner.marker_on(number, other.folder))
        )
        number = next(known, len(listed))
        if number < len(listed):
            catalog.owner.check_owns(number, volume.folder)
            listed[number] = volume
        else:
            _check_apart(catalog, volume.folder)
            catalog.owner.check_unclaimed(volume.folder)
            listed.append(volume)
        in_use.append(number)
    return listed, in_use


def _check_apart(catalog: Catalog, folder: Location) -> None:
    names = [METADATA_FOLDER, STAGING, *map(folder_name, catalog.extra_columns)]
    for taken in (parent / name for parent in (catalog.root, *(v.folder for v in catalog.volumes)) for name in names):
        if lies_in(folder, taken):
            raise LakeError(f"The volume {folder} lies in the lake's own folder {taken}. Choose another.")


def _places(
    records: list[FileRecord], listed: list[Volume], volumes: dict[int, Volume], hot_days: int | None
) -> dict[Partition, int]:
    days = sorted({record.day for record in records}, reverse=True)
    tiers = {volume.tier for volume in volumes.values()}
    if len(tiers) == 1:
        return deal(records, listed, volumes)
    if hot_days is None:
        cold_days = {record.day for record in records if listed[record.volume].tier == "cold"}
    else:
        cold_days = set(days[hot_days:])
    places: dict[Partition, int] = {}
    for tier in tiers:
        own = [record for record in records if (record.day in cold_days) == (tier == "cold")]
        places |= deal(own, listed, {number: volume for number, volume in volumes.items() if volume.tier == tier})
    return places
