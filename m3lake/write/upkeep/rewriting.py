"""Rewrites stored files while other writers go on committing."""

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from operator import attrgetter

import pyarrow as pa

from m3lake.catalog.catalog import Catalog
from m3lake.catalog.records import FileRecord
from m3lake.core.documents import Document, as_html
from m3lake.core.errors import LakeError
from m3lake.core.progress import progress_bar
from m3lake.core.quantities import counted, size
from m3lake.core.schemas import stored_schema
from m3lake.write.appending import Mapper
from m3lake.write.merging import with_schema
from m3lake.write.stored import StoredFile
from m3lake.write.transaction import Transaction
from m3lake.write.workers import Result, in_parallel

# Stored files, and the staged ones that take their place.
Swap = tuple[list[FileRecord], list[StoredFile]]
OnRows = Callable[[int], object]
# Has all live rows stored, and keeps further ones waiting.
Pause = Callable[[], AbstractContextManager[None]]


@dataclass(frozen=True)
class UpkeepSummary:
    """What `compact`, `rebalance` or `vacuum` did. Only `vacuum` takes removed files off the disk.

    Attributes:
        files_written: How many new files there are.
        bytes_written: Their size.
        files_removed: How many files they replaced, or `vacuum` freed.
        bytes_removed: The size of those.
    """

    files_written: int = 0
    bytes_written: int = 0
    files_removed: int = 0
    bytes_removed: int = 0

    def _repr_html_(self) -> str:
        facts = {
            "Written": f"{counted(self.files_written, 'file')}, {size(self.bytes_written)}",
            "Removed": f"{counted(self.files_removed, 'file')}, {size(self.bytes_removed)}",
        }
        return as_html(Document("Upkeep", facts, []))


class Rewriter:
    """Writes the ticks of some files of one partition anew."""

    def __init__(self, transaction: Transaction, sources: list[StoredFile], added: Collection[str] = ()) -> None:
        """`added` are extra columns that the new file has even if no source does."""
        self._transaction, self._partition = transaction, sources[0].record.partition
        held = {name for source in sources for name in source.record.extra_columns}.union(added)
        table = self._partition.table
        self._extra_columns = pa.schema(field for field in transaction.extra_columns(table) if field.name in held)
        self.schema = pa.schema([*stored_schema(table), *self._extra_columns])
        self.columns: list[str] = self.schema.names

    def batches(self, source: StoredFile, on_rows: OnRows) -> Iterator[pa.Table]:
        for slab in source.pile().slabs:
            yield slab.load(self.columns)
            on_rows(slab.rows)

    def write(self, volume: int, batches: Iterable[pa.Table]) -> list[StoredFile]:
        """One file, or none for no rows."""
        target = self._transaction.target_on(volume, *self._partition)
        staged = target.write((with_schema(batch, self.schema) for batch in batches), self._extra_columns)
        return [StoredFile(staged.path, staged.record)] if staged else []


def unless_overtaken(catalog: Catalog, records: list[FileRecord], work: Callable[[], Result]) -> Result | None:
    """Files that another writer has replaced may be vacuumed at any time, and no longer matter."""
    try:
        return work()
    except LakeError:
        catalog.refresh()
        if catalog.holds(records):
            raise
        return None


def rewrite_and_commit(
    transaction: Transaction,
    each: Mapper,
    description: str,
    candidates: Callable[[], list[FileRecord]],
    rewrite: Callable[[StoredFile, OnRows], list[StoredFile] | None],
    *,
    same_ticks: bool,
    pause: Pause = nullcontext,
) -> list[Swap]:
    """Put what `rewrite` gives in the place of each candidate; None leaves it as it is."""
    catalog = transaction.catalog
    outcomes: dict[FileRecord, list[StoredFile] | None] = {}

    def swaps() -> list[Swap]:
        catalog.refresh()
        pending = sorted(set(candidates()) - outcomes.keys(), key=attrgetter("day", "table", "exchange", "arrival"))
        with progress_bar(description, sum(record.rows for record in pending), "rows") as bar:

            def attempt(record: FileRecord) -> list[StoredFile] | None:
                return unless_overtaken(catalog, [record], lambda: rewrite(StoredFile.of(catalog, record), bar.update))

            outcomes.update(zip(pending, in_parallel(each, attempt, pending), strict=True))
        return [([old], new) for old, new in outcomes.items() if new is not None]

    return commit_caught_up(transaction, swaps, same_ticks=same_ticks, pause=pause)


def commit_caught_up(
    transaction: Transaction, swaps: Callable[[], list[Swap]], *, same_ticks: bool, pause: Pause = nullcontext
) -> list[Swap]:
    """Commits what `swaps` gives once it has seen every commit. Each call does only the work that is new.

    Starting afresh whenever another writer commits might never end. So each round takes only what came during
    the one before, and the last, which is short, shuts other writers out.
    """
    swaps()
    swaps()
    with pause():
        return transaction.alone(lambda: commit_swaps(transaction, swaps(), same_ticks=same_ticks))


def commit_swaps(transaction: Transaction, swaps: list[Swap], *, same_ticks: bool) -> list[Swap]:
    """Commits and returns those whose files no other writer has replaced."""

    def commit_valid() -> list[Swap]:
        valid = [(old, new) for old, new in swaps if transaction.catalog.holds(old)]
        for old, new in valid:
            transaction.swap(old, new, same_ticks=same_ticks)
        transaction.commit()
        return valid

    return transaction.alone(commit_valid)


def summary_of(swaps: list[Swap]) -> UpkeepSummary:
    written = [file.record.bytes for _, new in swaps for file in new]
    removed = [record.bytes for old, _ in swaps for record in old]
    return UpkeepSummary(len(written), sum(written), len(removed), sum(removed))
