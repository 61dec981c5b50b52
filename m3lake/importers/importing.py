"""One import: read each file into scratch space, compare it with what is held, then write and commit once."""

from collections.abc import Iterable
from contextlib import closing
from typing import Any

import pyarrow as pa

from m3lake.catalog.catalog import Catalog
from m3lake.catalog.placement import for_new_ticks
from m3lake.core.clock import date_of
from m3lake.core.errors import LakeError, explaining_os_errors, listing
from m3lake.core.progress import progress_bar
from m3lake.core.schemas import standard_columns, stored_schema, table_kind
from m3lake.importers.extra_columns import NewColumns
from m3lake.importers.holdings import Holdings
from m3lake.importers.options import Options
from m3lake.importers.overlap import Clash, compare
from m3lake.importers.reading import FileReader, FileTicks
from m3lake.importers.revisions import Revisions
from m3lake.importers.rules import SET_ASIDE_SUFFIX
from m3lake.importers.sources import NoTicksError, Source, find_sources
from m3lake.importers.spill import Spill
from m3lake.importers.storing import store
from m3lake.importers.summary import ImportSummary
from m3lake.store.storage import storage_of
from m3lake.store.volumes import PathLike
from m3lake.write.appending import Mapper
from m3lake.write.merging import Pile
from m3lake.write.transaction import Transaction

_TICK_COLUMNS = {*standard_columns("trades"), *standard_columns("quotes")}


def import_files(
    catalog: Catalog, each: Mapper, paths: PathLike | Iterable[PathLike], **keywords: Any
) -> ImportSummary:
    """`Lake.import_files` documents the keywords."""
    options = Options(**keywords)
    options.check()
    with Transaction(catalog, "import") as transaction:
        if options.table is not None:
            transaction.extra_columns(options.table)
        folders = [volume.folder for volume in catalog.volumes]
        sources = find_sources(paths, [catalog.root, *folders], catalog.hosts.access)
        scratch = for_new_ticks(transaction.volumes)[0]
        catalog.owner.check_owns(scratch, folders[scratch])
        with explaining_os_errors("make room for the import"):
            scratch_folder = storage_of(folders[scratch]).scratch_folder(folders[scratch])
        with closing(Spill(scratch_folder, catalog.clock)) as spill:
            columns = NewColumns(transaction)
            work = _Import(FileReader(catalog.clock, columns, spill, options, sources, each), transaction)
            work.read_all()
            columns.declare()
            # Merging allocates other sizes than parsing did, so it would not reuse this memory.
            pa.default_memory_pool().release_unused()
            store(transaction, work.holdings, each)
    return work.summary


class _Import:
    def __init__(self, reader: FileReader, transaction: Transaction) -> None:
        self._reader, self._transaction, self._options = reader, transaction, reader.options
        self.holdings = Holdings(transaction.catalog)
        self.summary = ImportSummary()
        self._revisions = Revisions(self._options.on_overlap)

    def read_all(self) -> None:
        sources = [source for source in self._reader.sources if self._holds_ticks(source)]
        if not sources:
            name, reason = next(iter(self.summary.skipped.items()))
            raise LakeError(f"No file holds ticks. {name}: {reason}.")
        with progress_bar("Reading", sum(source.bytes for source in sources), "B") as bar:
            done = 0

            def show(position: int) -> None:
                bar.update(max(done + position - bar.n, 0))

            for source in sources:
                scratch_size = self._reader.spill.size
                ticks = self._reader.read(source, show)
                done += source.bytes
                self.summary.rows_read += ticks.rows
                self.summary.rows_left_out += ticks.left_out
                self.summary.rows_copied += sum(pile.rows for pile in ticks.piles) - ticks.rows
                self.summary.notes += [f"{source}: {note}" for note in ticks.notes]
                if [table for table in ticks.tables if self._admit(source, ticks, table)]:
                    self.summary.files.append(str(source))
                    self._number(ticks)
                else:
                    self.summary.skipped[str(source)] = _why_skipped(ticks)
                    self._reader.spill.cut_back(scratch_size)
        if self._options.where and self.summary.rows_left_out and not self.summary.rows_read:
            seen = "".join(f" {note}." for note in self.summary.notes[:3])
            raise LakeError(f"No row fits where={dict(self._options.where)!r}.{seen}")
        self._revisions.check_covered(self.holdings, self._transaction.catalog.clock)

    def _holds_ticks(self, source: Source) -> bool:
        try:
            self._reader.check_header(source)
        except NoTicksError as error:
            error.raise_if_named(source)
            self.summary.skipped[str(source)] = error.reason
            return False
        return True

    def _admit(self, source: Source, ticks: FileTicks, table: str) -> bool:
        """Takes a file's ticks for one table and its twin into the import, unless they are held already."""
        family = (table, table + SET_ASIDE_SUFFIX)
        piles = [pile for pile in ticks.piles if pile.partition.table in family]
        if not piles:
            return False
        replacing = self._options.on_overlap.startswith("replace")
        identity = {name: _identity(name, ticks, with_extras=replacing) for name in family}
        comparison = compare(piles, identity, self.holdings, self._options.on_overlap)
        if comparison.already_held:
            _count(self.summary.already_stored, table, sum(pile.rows for pile in piles))
            return False
        if ticks.guessed_exchange and self._options.on_overlap != "append":
            self._refuse_if_held_without_exchange(source, table, piles)
        for clash in comparison.clashes:
            if replacing or clash.left_over:
                for pile in clash.piles:
                    if rows := self._revisions.drop(pile, clash):
                        _count(self.summary.replaced, pile.partition.table, rows)
            elif self._options.on_overlap == "error":
                raise _interleaving(source, table, clash)
        for name in ticks.extra_columns.keys() & family:
            self._reader.columns.add(name, ticks.extra_columns[name], ticks.number_types[name])
        for pile in piles:
            self.holdings.imported[pile.partition].append(pile)
            _count(self.summary.stored if pile.partition.table == table else self.summary.set_aside, table, pile.rows)
        return True

    def _refuse_if_held_without_exchange(self, source: Source, table: str, piles: list[Pile]) -> None:
        """Ticks are compared exchange by exchange, so they would be stored a second time."""
        unknown = str(standard_columns(table)["exchange"].default)
        own = [pile for pile in piles if pile.partition.table == table and pile.partition.exchange != unknown]
        moved = [Pile(pile.partition._replace(exchange=unknown), pile.slabs) for pile in own]
        identity = pa.schema(stored_schema(table).field(name) for name in ("symbol", "time"))
        if moved and compare(moved, {table: identity}, self.holdings, "error").already_held:
            raise LakeError(
                f"{source}: the lake has {table} with all these symbols and times under the exchange {unknown!r}. "
                "Nothing was stored. If they are this file's, delete them to store it under its exchanges, or give "
                "columns={'exchange': None} to leave them as they are. Otherwise give on_overlap='append'."
            )

    def _number(self, ticks: FileTicks) -> None:
        step = -1 if ticks.steps.newest_first else 1
        for numbering, rows in ticks.unnumbered[::step]:
            lowest = max(self._transaction.reserve_seq(table, rows, ticks.highest_seq) for table in ticks.tables)
            numbering.first, numbering.step = lowest if step == 1 else lowest + rows - 1, step


def _why_skipped(ticks: FileTicks) -> str:
    if ticks.piles:
        return "its ticks are already stored"
    return f"it has no {' or '.join(ticks.tables)}" if ticks.left_out else "it has no rows"


def _identity(table: str, ticks: FileTicks, *, with_extras: bool) -> pa.Schema:
    """The columns in which a tick must equal a held one. Numbers that the lake gave out are not among them."""
    # A table of the user's own has nothing but extra columns to tell its ticks apart.
    extras = ticks.extra_columns.get(table, ()) if with_extras or not table_kind(table) else ()
    if table.endswith(SET_ASIDE_SUFFIX) and not with_extras:
        extras = [each for each in extras if each.name in _TICK_COLUMNS]
    return pa.schema(each for each in [*stored_schema(table), *extras] if each.name != "seq" or ticks.has_own_seq)


def _interleaving(source: Source, table: str, clash: Clash) -> LakeError:
    others = "stored ones" if clash.in_lake else "those of an earlier file of this import"
    return LakeError(
        f"{source}: its {table} of {listing(sorted(clash.symbols), 3)} on {date_of(clash.day)}, exchange "
        f"{clash.exchange!r}, overlap {others} without being the same. Nothing was stored. Give "
        "on_overlap='replace' if the import is a revision of that whole date, on_overlap='replace_range' if it "
        "revises only the time that it spans, or on_overlap='append' to keep both."
    )


def _count(rows_per_table: dict[str, int], table: str, rows: int) -> None:
    rows_per_table[table] = rows_per_table.get(table, 0) + rows
