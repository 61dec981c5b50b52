"""The latest tick at or before each event."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from m3lake.core import frames
from m3lake.core.arrays import Ints, pooled_array
from m3lake.core.clock import shifted
from m3lake.core.compiled import lean_kernel
from m3lake.core.durations import Duration, parse_duration
from m3lake.core.errors import LakeError
from m3lake.operations.answers import Answers
from m3lake.operations.events import EventFrame, Events
from m3lake.operations.query import Names, Query, name_list
from m3lake.operations.tasks import Plan
from m3lake.operations.values import Values, one_null
from m3lake.operations.visits import NBBO, Source, Visit
from m3lake.storage.decoder.memory import choose
from m3lake.storage.decoder.spans import FIRST_SPAN, STOP_SPAN

_COMMON_COLUMNS = ("symbol", "time", "seq", "exchange")


@dataclass(frozen=True)
class AsOf(Visit):
    """Gives a list of `Found`: ticks, each with the first span that it is the latest of its visit before.

    The spans have no length.
    """

    operation = "asof_join"


class Lookup(NamedTuple):
    """What to look up for each event. Offset and tolerance are nanoseconds, and a tolerance needs `time` first."""

    columns: tuple[str, ...]
    offset: int = 0
    strict: bool = False
    tolerance: int | None = None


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
    lookup = Lookup(("time", *names), 0 if offset is None else parse_duration(offset, "offset"), bool(strict), limit)
    given = EventFrame(query, events, "events")
    ordered, places = given.sorted(given.times)
    # Whole columns: the pool would round each batch's part up.
    room, batches = [pooled_array((len(given.times),), np.int64) for _ in lookup.columns], []
    for batch in ordered.batches():
        count = len(batch.times)
        batches.append((yield from latest_ticks(source, batch, lookup, [words[:count] for words in room])))
        room = [words[count:] for words in room]
    # Or it would keep each column alive after `with_columns` has reordered it.
    del room
    return given.with_columns(("matched_time", *names), batches, places)


def latest_ticks(source: Source, events: Events, lookup: Lookup, room: Sequence[Ints] = ()) -> Plan[list[Values]]:
    """The lookup's columns, with a row for each event. Those that are arrays take their place in `room`, if given."""
    instants = shifted(events.times, lookup.offset)
    visits = source.visits(events, instants, instants)
    stops = instants if lookup.strict else instants + 1
    ticks = Answers([one_null(name, source.types[name]) for name in lookup.columns])
    matches = yield from ticks.of(source.tasks(AsOf, events.symbols, visits, stops, stops, lookup.columns), len(stops))
    _carry_forward(visits, matches)
    oldest = None if lookup.tolerance is None else shifted(events.times, lookup.offset - lookup.tolerance)
    if source.table != NBBO:
        yield from _look_back(source, events, instants, oldest, lookup.columns, ticks, matches)
    if oldest is None:
        return ticks.columns(matches, room)
    times = np.asarray(ticks.column(0, matches, room))
    expired = np.flatnonzero(times.view(np.int64) < oldest)
    matches[expired], times[expired] = 0, np.datetime64("NaT", "ns")
    return [times, *(ticks.column(number, matches, room) for number in range(1, len(lookup.columns)))]


@lean_kernel
def _carry_forward(visits: Ints, matches: Ints) -> None:
    """A tick also answers the later events of its day, until another does."""
    for visit in range(len(visits)):
        own = matches[visits[visit, FIRST_SPAN] : visits[visit, STOP_SPAN]]
        standing = own[0]
        for event in range(len(own)):
            standing = choose(own[event] > 0, own[event], standing)
            own[event] = standing


def _look_back(
    source: Source,
    events: Events,
    instants: Ints,
    oldest: Ints | None,
    columns: tuple[str, ...],
    ticks: Answers,
    matches: Ints,
) -> Plan[None]:
    """Match the events that their own day left without a tick, over twice as many earlier days in each round."""
    unmatched = np.flatnonzero(matches == 0)
    # Days are positions in the source's days here. A search covers those from its floor to before its ceiling.
    ceilings = source.days_before(instants[unmatched])
    floors = np.zeros_like(ceilings) if oldest is None else source.days_before(oldest[unmatched])
    if not (floors < ceilings).any():
        return
    symbols = events.bounds.searchsorted(unmatched, "right") - 1
    # Events share a search if they share their symbol and their earlier days.
    follows = np.append(False, symbols[1:] == symbols[:-1])
    leads = ~follows | (ceilings != np.roll(ceilings, 1))
    # A search leaves to the one before it the days that both cover, so that no day is read twice.
    floors = np.where(follows, np.maximum(floors, np.roll(ceilings, 1)), floors)[leads]
    symbols, ceilings, follows = symbols[leads], ceilings[leads], follows[leads]
    answers, reach = np.zeros(len(symbols), np.int64), 1
    while (counts := np.where(answers == 0, (ceilings - floors).clip(0, reach), 0)).any():
        searches = np.arange(len(counts)).repeat(counts)
        days = np.arange(len(searches)) + (ceilings - counts.cumsum())[searches]
        visits, day_ends = source.ends_of_days(symbols[searches], days)
        tasks = source.tasks(AsOf, events.symbols, visits, day_ends, day_ends, columns)
        found = yield from ticks.of(tasks, len(visits))
        hits = np.flatnonzero(found)
        latest = hits[np.diff(searches[hits], append=-1) != 0]
        answers[searches[latest]] = found[latest]
        ceilings, reach = ceilings - counts, 2 * reach
    # A search that found nothing has the answer of the one before it.
    answers = answers[np.maximum.accumulate(np.where((answers > 0) | ~follows, np.arange(len(answers)), 0))]
    matches[unmatched] = answers[leads.cumsum() - 1]
