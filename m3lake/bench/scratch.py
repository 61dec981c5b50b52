"""A scratch lake on the volumes of the measured one, so that write benchmarks leave that as they found it."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from m3lake.catalog.catalog import Catalog
from m3lake.catalog.creation import create_lake
from m3lake.core.errors import LakeError, explaining_os_errors
from m3lake.store.storage import storage_of
from m3lake.write.staging import StagedFile
from m3lake.write.transaction import Transaction

SCRATCH_FOLDER = "_m3lake_scratch"


@contextmanager
def scratch_lake(measured: Catalog, timezone: str, day_starts: str = "00:00") -> Iterator[Catalog]:
    volumes = [replace(volume, path=volume.folder / SCRATCH_FOLDER) for volume in measured.volumes_in_use.values()]
    root = measured.root / SCRATCH_FOLDER

    def remove() -> None:
        for host, folder in [(None, root), *((volume.host, volume.folder) for volume in volumes)]:
            with suppress(LakeError):
                measured.hosts.call(host, storage_of(folder).remove_tree, folder)

    with ExitStack() as cleanup:
        with explaining_os_errors(f"make a scratch lake in {measured.root}"):
            for number, volume in measured.volumes_in_use.items():
                measured.hosts.call(volume.host, measured.owner.check_owns, number, volume.folder)
            # One at a time, so whatever is found here was left by a run that was killed.
            lock = measured.manifests.folder / "scratch.lock"
            cleanup.enter_context(measured.manifests.storage.locked(lock))
            cleanup.callback(lock.unlink, missing_ok=True)
        remove()
        cleanup.callback(remove)
        yield create_lake(root, timezone, volumes, measured.settings["compression"], measured.hosts, day_starts)


def link_quotes(measured: Catalog, scratch: Catalog, day: int) -> None:
    """Give the scratch lake one day's quotes. A commit makes hard links, so nothing is copied."""
    snapshot = measured.snapshot()
    quotes = snapshot.table("quotes")
    files = quotes.segments.between_days(day, day)
    symbols = pa.array(snapshot.all_symbols.names, pa.string())
    highest_seq = measured.highest_seq["quotes"]
    with Transaction(scratch, "link") as transaction:
        for path, record in zip(files.paths(), files.records, strict=True):
            linked = record._replace(volume=list(measured.volumes_in_use).index(record.volume))
            transaction.add(StagedFile(Path(path), linked, quotes.extra_columns, symbols, highest_seq))
        transaction.commit()
