"""Fills a lake with synthetic days. Each commit holds whole days, so an interrupted run resumes."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from functools import partial

from m3lake.catalog.catalog import Catalog
from m3lake.catalog.creation import check_compression, create_lake
from m3lake.catalog.manifest import lake_exists
from m3lake.core.clock import Clock
from m3lake.core.errors import LakeError
from m3lake.core.progress import progress_bar
from m3lake.store.hosts import Hosts
from m3lake.store.storage import Location
from m3lake.store.volumes import Volume, Volumes, checked_volumes
from m3lake.synthetic import space
from m3lake.synthetic.dataset import MARKET, Dataset
from m3lake.synthetic.lifelike import EXTRA_COLUMNS, lifelike_batches
from m3lake.synthetic.ticks import tick_batches
from m3lake.write.appending import TYPICAL_BYTES_PER_TICK, Mapper
from m3lake.write.staging import FileTarget, StagedFile
from m3lake.write.transaction import Transaction

# Enough files in a commit to keep every core busy, and little enough to lose to an interruption.
# Each host writes dates of its own, so a commit takes so many for each.
_MOST_DAYS_PER_COMMIT = 16
_MOST_QUOTES_PER_COMMIT = 2_000_000_000


def generate_lake(
    root: Location,
    dataset: Dataset,
    days: list[int],
    volumes: Volumes,
    compression: str | None,
    hosts: Hosts,
    each: Mapper,
) -> Catalog:
    catalog, missing, needed = plan_generation(root, dataset, days, volumes, compression, hosts)
    space.check_fits(needed, hosts)
    catalog = catalog or create_lake(root, MARKET["timezone"], volumes, compression, hosts, dataset=asdict(dataset))
    write_days(catalog, dataset, missing, each)
    return catalog


def plan_generation(
    root: Location, dataset: Dataset, days: list[int], volumes: Volumes, compression: str | None, hosts: Hosts
) -> tuple[Catalog | None, list[int], dict[Volume, int]]:
    """The lake if there is one, the days it lacks, and the bytes they need per volume. Writes nothing."""
    check_compression(compression)
    if not lake_exists(root):
        checked = checked_volumes(volumes, root, hosts.access, hosts.is_remote)
        # Only with all hosts known can a worker named "node-2" be told from the numbered workers of "node".
        hosts.expect(checked)
        return None, days, space.bytes_per_volume(dataset, days, checked)
    catalog = Catalog(root, hosts=hosts)
    stored = catalog.settings.get("dataset")
    if not stored or Dataset(**stored) != dataset:
        origin = f"was generated with {stored}, not {asdict(dataset)}" if stored else "was not generated"
        raise LakeError(f"The lake at {root} {origin}. Use another folder for these ticks.")
    in_use = list(catalog.volumes_in_use.values())
    if volumes is not None and set(checked_volumes(volumes, root, hosts.access, hosts.is_remote)) != set(in_use):
        raise LakeError(f"The lake at {root} has the volumes {in_use}. Give those, or leave volumes out.")
    if compression not in (None, catalog.settings["compression"]):
        raise LakeError(f"The lake at {root} is not compressed. Leave compression out, or use another folder.")
    missing = [day for day in days if not catalog.files_on("quotes", day) and not catalog.files_on("trades", day)]
    return catalog, missing, space.bytes_per_volume(dataset, missing, in_use)


def write_days(
    catalog: Catalog,
    dataset: Dataset,
    days: list[int],
    each: Mapper,
    tables: Sequence[str] = ("quotes", "trades"),
    *,
    show_progress: bool = True,
) -> None:
    total = sum(dataset.ticks_on(table, day) for day in days for table in tables)
    with progress_bar("Generating", total, "ticks", show=show_progress) as bar:
        write = partial(_write_file, dataset, catalog.clock, bar.update)
        host_count = len({volume.host for volume in catalog.volumes_in_use.values()})
        for group in _commit_groups(dataset, days, host_count):
            with Transaction(catalog, "generate") as transaction:
                for staged in each(write, _targets(transaction, dataset, group, tables)):
                    transaction.add(staged)
                transaction.commit()


def _write_file(
    dataset: Dataset, clock: Clock, on_ticks: Callable[[int], object], target: FileTarget
) -> StagedFile | None:
    batches, extra_columns = (lifelike_batches, EXTRA_COLUMNS) if dataset.lifelike else (tick_batches, None)

    def counted() -> Iterator[object]:
        for batch in batches(dataset, clock, target.table, target.day, target.exchange):
            yield batch
            on_ticks(len(batch))

    return target.write(counted(), extra_columns)


def _targets(transaction: Transaction, dataset: Dataset, days: list[int], tables: Sequence[str]) -> list[FileTarget]:
    """The largest files first, so that the threads finish together."""
    sized = []
    for day in days:
        for table in tables:
            # Two generators must not both store a day.
            transaction.expect(table, day, [])
            for exchange, (share_from, share_to) in dataset.exchange_shares(table).items():
                expected = int(dataset.ticks_on(table, day) * (share_to - share_from) * TYPICAL_BYTES_PER_TICK)
                sized.append((expected, transaction.target(table, day, exchange, expected)))
    return [target for _, target in sorted(sized, key=lambda pair: -pair[0])]


def _commit_groups(dataset: Dataset, days: list[int], host_count: int) -> Iterator[list[int]]:
    while days:
        fitting = _MOST_QUOTES_PER_COMMIT // dataset.ticks_on("quotes", days[0])
        count = min(max(fitting, 1), _MOST_DAYS_PER_COMMIT) * host_count
        yield days[:count]
        days = days[count:]
