"""The latest tick at or before each event."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from m3lake.core import frames
from m3lake.core.arrays import Ints
from m3lake.core.clock import EARLIEST, shifted
from m3lake.core.durations import Duration, parse_duration
from m3lake.core.errors import LakeError
from m3lake.operations.answers import Answers
from m3lake.operations.events import EventFrame, Events
from m3lake.operations.query import Names, Query, name_list
from m3lake.operations.tasks import Plan
from m3lake.operations.values import Values, joined, one_null, replaced, taken
from m3lake.operations.visits import NBBO, JoinTask, Source

_COMMON_COLUMNS = ("symbol", "time", "seq", "exchange")
_ANY_AGE = 2**63 - 1


@dataclass(frozen=True)
class AsOf(JoinTask):
    """For each span, the latest tick of its visit before it. The spans have no length, and `time` comes first."""

    operation = "asof_join"
    # A tick that lies longer than this before the span is no match.
    reach: int


class Lookup(NamedTuple):
    """What to look up for each event, after the time of its match. Offset and tolerance are nanoseconds."""

    columns: tuple[str, ...]
    offset: int = 0
    strict: bool = False
    tolerance: int | None = None

    def answers(self, source: Source, count: int) -> Answers:
        return Answers.with_new_room([one_null(name, source.types[name]) for name in ("time", *self.columns)], count)


def asof_join(
    query: Query,
    events: frames.Frame,
    table: str,
    columns: Names,
    offset: Duration | None,
    strict: bool,
    tolerance: Duration | None,
) -> Plan[pl.DataFrame]:
    source = Source(query, table)
    further = [name for name in source.types if name not in _COMMON_COLUMNS]
    names = tuple(further if columns is None else dict.fromkeys(name_list(columns, "columns")))
    for name in names:
        source.type_of(name, "columns")
    limit = None if tolerance is None else parse_duration(tolerance, "tolerance")
    if limit is not None and limit < 0:
        raise LakeError(f"tolerance={tolerance!r} is negative. Give the greatest age of a match, such as '1s'.")
    lookup = Lookup(names, 0 if offset is None else parse_duration(offset, "offset"), bool(strict), limit)
    given = EventFrame(query, events, "events")
    ordered, places = given.sorted()
    # Whole columns: the pool would round each batch's part up.
    answers, batches, first = lookup.answers(source, len(given)), [], 0
    for batch in ordered.batches():
        spans = slice(first, first := first + len(batch.times))
        batches.append((yield from latest_ticks(source, batch, lookup, answers.part(spans))))
    # Or it would keep each column alive after `with_columns` has reordered it.
    del answers
    return given.with_columns(("matched_time", *names), batches, places)


def latest_ticks(source: Source, events: Events, lookup: Lookup, answers: Answers | None = None) -> Plan[list[Values]]:
    """`time` and the lookup's columns, with a row for each event."""
    answers = answers or lookup.answers(source, len(events.times))
    stops = shifted(events.times, lookup.offset)
    visits, earliest, latest = source.visits(events, stops, stops)
    stops += not lookup.strict
    reach = _ANY_AGE if lookup.tolerance is None else min(lookup.tolerance + (not lookup.strict), _ANY_AGE)
    columns = ("time", *lookup.columns)
    ticks = yield from source.answered(AsOf, events.symbols, visits, stops, stops, columns, answers, reach)
    earliest = EARLIEST if lookup.tolerance is None else max(earliest - lookup.tolerance, EARLIEST)
    floor, ceiling = source.days_before((earliest, latest)).tolist()
    if source.table == NBBO or floor == ceiling:
        return ticks
    unmatched = np.flatnonzero(np.isnat(ticks[0]))
    matched, earlier = yield from _look_back(source, events, lookup, unmatched)
    return (
        [replaced(own, matched, values) for own, values in zip(ticks, earlier, strict=True)] if len(matched) else ticks
    )


def _look_back(source: Source, events: Events, lookup: Lookup, unmatched: Ints) -> Plan[tuple[Ints, list[Values]]]:
    """Match events that their own day left without a tick, over twice as many earlier days in each round.

    Gives those that found one, and their ticks.
    """
    instants, oldest = shifted(events.times[unmatched], lookup.offset), np.full_like(unmatched, EARLIEST)
    if lookup.tolerance is not None:
        oldest = shifted(events.times[unmatched], lookup.offset - lookup.tolerance)
    # Days are positions in the source's days here. A search covers those from its floor to before its ceiling.
    ceilings = source.days_before(instants)
    floors = np.zeros_like(ceilings) if lookup.tolerance is None else source.days_before(oldest)
    if not (floors < ceilings).any():
        return unmatched[:0], []
    symbols = events.bounds.searchsorted(unmatched, "right") - 1
    # Events share a search if they share their symbol and their earlier days.
    follows = np.append(False, symbols[1:] == symbols[:-1])
    leads = ~follows | (ceilings != np.roll(ceilings, 1))
    # A search leaves to the one before it the days that both cover, so that no day is read twice.
    floors = np.where(follows, np.maximum(floors, np.roll(ceilings, 1)), floors)[leads]
    symbols, ceilings, follows = symbols[leads], ceilings[leads], follows[leads]
    # Each search's row among those of all rounds. Row 0 stands for none.
    rows, rounds, day_count = np.zeros(len(symbols), np.int64), [lookup.answers(source, 0).nothing], 1
    while (counts := np.where(rows == 0, (ceilings - floors).clip(0, day_count), 0)).any():
        searches = np.arange(len(counts)).repeat(counts)
        days = np.arange(len(searches)) + (ceilings - counts.cumsum())[searches]
        visits, ends = source.ends_of_days(symbols[searches], days)
        columns, answers = ("time", *lookup.columns), lookup.answers(source, len(visits))
        found = yield from source.answered(AsOf, events.symbols, visits, ends, ends, columns, answers, _ANY_AGE)
        hits = np.flatnonzero(~np.isnat(found[0]))
        latest = hits[np.diff(searches[hits], append=-1) != 0]
        rows[searches[latest]] = sum(len(earlier[0]) for earlier in rounds) + latest
        rounds.append(found)
        ceilings, day_count = ceilings - counts, 2 * day_count
    # A search that found nothing has the answer of the one before it.
    rows = rows[np.maximum.accumulate(np.where((rows > 0) | ~follows, np.arange(len(rows)), 0))][leads.cumsum() - 1]
    ticks = [joined(parts) for parts in zip(*rounds, strict=True)]
    recent = (rows > 0) & (np.asarray(ticks[0]).view(np.int64)[rows] >= oldest)
    return unmatched[recent], [taken(column, rows[recent]) for column in ticks]
