"""A lake in a bucket has no live rows: their log needs appends and locks."""

from collections.abc import Collection
from contextlib import AbstractContextManager, nullcontext

from m3lake.catalog.catalog import Catalog
from m3lake.catalog.snapshot import Snapshot
from m3lake.core.errors import LakeError
from m3lake.live.buffers import Generation
from m3lake.live.flushing import LOGS, flushed_mark
from m3lake.live.log import log_numbers


class NoLiveRows:
    """In the place of `Unflushed`."""

    writer = None

    def __init__(self, catalog: Catalog) -> None:
        logs = catalog.manifests.folder / LOGS
        if not catalog.pinned and max(log_numbers(logs), default=0) > flushed_mark(catalog):
            raise LakeError(
                f"The lake at {catalog.root} was copied with live rows that were not yet stored, and would lack them. "
                f"Close the original's live writer and copy it again, or delete {logs} to do without."
            )

    def snapshot(self, catalog: Catalog) -> Snapshot:
        return catalog.snapshot()

    def stored_and_waiting(self, catalog: Catalog) -> tuple[Snapshot, list[Generation]]:
        return catalog.snapshot(), []

    def recover(self, catalog: Catalog) -> bool:
        return True

    def flush(self, catalog: Catalog, tables: Collection[str] | None = None) -> None:
        """There is nothing to store."""

    def paused(self, catalog: Catalog) -> AbstractContextManager[None]:
        return nullcontext()

    def problems(self, catalog: Catalog, repair: bool) -> list[str]:
        return []
