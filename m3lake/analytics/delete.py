"""Checks the arguments of `delete`, which mean what they mean to `read`."""

from m3lake.core.clock import Instant
from m3lake.scan.query import Names, Query
from m3lake.write.appending import Mapper
from m3lake.write.transaction import Transaction
from m3lake.write.upkeep.erasing import delete_ticks


def delete(
    query: Query,
    transaction: Transaction,
    each: Mapper,
    table: str,
    start: Instant | None,
    end: Instant | None,
    symbols: Names,
) -> int:
    query.snapshot.table(table)
    first, stop = query.span(table, start, end)
    return delete_ticks(
        transaction, each, table, first, stop, None if symbols is None else query.symbols(symbols).names
    )
