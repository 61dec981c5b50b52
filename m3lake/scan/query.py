"""What every call starts from: one version of the lake, the arguments that all share, and a way to run tasks."""

import sys
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from m3lake.catalog.segments import LEFT_OUT, OWN, QUOTES, Segments
from m3lake.catalog.snapshot import Snapshot
from m3lake.catalog.symbols import Symbols
from m3lake.core.arguments import one_or_several
from m3lake.core.arrays import Ints
from m3lake.core.clock import EARLIEST, LATEST, Clock, Dates, Instant, Windows, date_of
from m3lake.core.durations import TimeOfDay, parse_time_of_day
from m3lake.core.errors import LakeError
from m3lake.core.schemas import NBBO_EXCHANGE
from m3lake.jit.compiled import brief_kernel
from m3lake.scan.carrying import late_quotes, with_carried, without_outdated
from m3lake.scan.doubts import warn_if_outside, warn_of_unknown
from m3lake.scan.tasks import Engine, Task

Names = str | Iterable[str] | None
# Numbers the worker that is to read each segment. One day's segments share it, and it holds for a whole query.
Workers = Callable[[Segments], Ints]
# A task maps all its files, and Linux limits a process's maps. So its days start within so many files of one another.
MOST_FILES_PER_TASK = 8192
# Likewise for the files that it must fetch whole from a bucket, and may have to hold outside the cache.
_WHOLE_BYTES_PER_TASK = 512 << 20


@dataclass(frozen=True)
class Query:
    snapshot: Snapshot
    engine: Engine
    # Of one worker.
    threads: int
    # None without a cluster.
    workers: Workers | None
    # Gives the tasks' results, in their order.
    run: Callable[[Sequence[Task]], list[Any]]

    @property
    def clock(self) -> Clock:
        return self.snapshot.clock

    def symbols(self, names: Names) -> Symbols:
        if names is None:
            return self.snapshot.all_symbols
        return Symbols.of(sorted(_known(names, self.snapshot.known_symbols, "symbol")))

    def exchanges(self, names: Names, table: str | None = None) -> set[str] | None:
        known = self.snapshot.known_exchanges
        return (
            None if names is None else _known(names, known | {NBBO_EXCHANGE} if table == "nbbo" else known, "exchange")
        )

    def days(self, table: str, dates: Dates) -> Ints:
        if dates is None:
            return self.snapshot.table(table).days
        if len(days := self.clock.days(dates)):
            asked = f"The date {date_of(days[0])} lies" if len(days) == 1 else f"All {len(days)} dates lie"
            warn_if_outside(self.snapshot, table, days[0], days[-1], asked)
        return days

    def span(self, table: str, start: Instant | None, end: Instant | None) -> tuple[int, int]:
        """A user's range, as instants."""
        first, stop = self.clock.span(start, end)
        if (first, stop) != (EARLIEST, LATEST):
            days = self.clock.day_of(first), self.clock.day_of(max(first, stop - 1))
            warn_if_outside(self.snapshot, table, *days, f"The range start={start!r}, end={end!r} lies")
        return first, stop

    def windows(self, days: Ints, start: TimeOfDay, end: TimeOfDay) -> tuple[Windows, int, int]:
        first, stop = self.clock.readings(parse_time_of_day(start, "start"), parse_time_of_day(end, "end"))
        if first > stop:
            raise LakeError(
                f"start={start!r} is after end={end!r}. A window lies within one date, and this lake's dates start at "
                f"{self.clock.day_starts}. Swap them, or make a lake with another day_starts."
            )
        return self.clock.windows(days, first, stop), first, stop

    def days_between(self, start: int, end: int) -> tuple[int, int]:
        """The first and the last."""
        return (self.clock.day_of(start), self.clock.day_of(end - 1)) if start < end else (0, -1)

    def segments_in(
        self, table: str, start: int, end: int, exchanges: Collection[str] | None, symbols: Symbols | None = None
    ) -> Segments:
        days = self.days_between(start, end)
        return self._segments(table, lambda segments: segments.between_days(*days), exchanges, symbols)

    def segments_on(
        self, table: str, days: Ints, exchanges: Collection[str] | None, symbols: Symbols | None = None
    ) -> Segments:
        return self._segments(table, lambda segments: segments.on_days(days), exchanges, symbols)

    def market_segments(self, table: str, days: Ints, exchanges: Collection[str] | None, symbols: Symbols) -> Segments:
        """As `segments_on`, but the `nbbo` of some exchanges is the best of their quotes, whatever is stored."""
        if table == "nbbo" and exchanges is not None:
            return as_nbbo(self.standing_quotes(days, exchanges, symbols))
        return self.segments_on(table, days, exchanges, symbols)

    def market_days(self, table: str, exchanges: Collection[str] | None) -> Ints:
        """The days on which there are `market_segments`."""
        if exchanges is not None:
            return np.unique(
                self.snapshot.table("quotes" if table == "nbbo" else table).segments.on_exchanges(exchanges).days
            )
        days = self.snapshot.table(table).days
        return np.union1d(days, self.snapshot.table("quotes").days) if table == "nbbo" else days

    def standing_quotes(self, days: Ints, exchanges: Collection[str] | None, symbols: Symbols | None) -> Segments:
        """All that the symbols' NBBO of these days is made from: their quotes, and those that stand at their start."""
        every_day = self.snapshot.table("quotes").segments.on_exchanges(exchanges)
        quotes, symbols = every_day.on_days(days), self.snapshot.all_symbols if symbols is None else symbols
        late = late_quotes(every_day, np.unique(quotes.days), self.clock)
        if not len(late) or not len(symbols):
            return quotes
        return with_carried(quotes, late, symbols, self.clock, self.by_place, self.run)

    def _segments(
        self,
        table: str,
        chosen: Callable[[Segments], Segments],
        exchanges: Collection[str] | None,
        symbols: Symbols | None,
    ) -> Segments:
        """Those of `nbbo` come with the quotes that it takes to compute what is not stored of the `symbols`."""
        own = chosen(self.snapshot.table(table).segments)
        if table != "nbbo" or (exchanges is not None and NBBO_EXCHANGE not in exchanges):
            return own.on_exchanges(exchanges)
        own = without_outdated(own, self.snapshot.table("quotes").segments, self.clock)
        stored = own.with_roles(np.where(own.are_of(exchanges), OWN, LEFT_OUT))
        days = np.unique(chosen(self.snapshot.table("quotes").segments).days)
        return as_nbbo(self.standing_quotes(days, None, symbols)).merged(stored) if len(days) else stored

    def split(
        self,
        segments: Segments,
        symbols: Symbols | Ints,
        *,
        by_day: bool,
        density: float = 1.0,
        most_rows: int = sys.maxsize,
        any_order: bool = False,
    ) -> list[tuple[Segments, Ints]]:
        """Shares of the work. `density` is the part of the symbols' rows that the tasks will read.

        Shares part the days, whatever `by_day` says, where one task cannot take them all. They come in order of day,
        unless the merge can take them in `any_order`.
        """
        positions = np.arange(len(symbols)) if isinstance(symbols, Symbols) else symbols
        if not len(positions) or not len(segments):
            # Nothing is read, so no host need be up.
            return []
        shares = []
        for own in self.by_place(segments) if any_order else self.stretches(segments):
            work = int(own.work(len(positions)) * density)
            parts = max(self.engine.task_count(work, self.threads), -(-work // most_rows))
            shares += _split(own, positions, parts, by_day)
        return shares

    def by_place(self, segments: Segments) -> list[Segments]:
        """The segments in parts that one task each can take: one worker's, and not too many."""
        places = self._places(segments)
        return [segments] if places is None else [segments[places == place] for place in np.unique(places)]

    def stretches(self, segments: Segments) -> list[Segments]:
        """Such parts, but of days that follow one another."""
        places = self._places(segments)
        starts = [0] if places is None else np.flatnonzero(np.diff(places, prepend=-1)).tolist()
        return [segments[start:end] for start, end in pairwise([*starts, len(segments)])]

    def _places(self, segments: Segments) -> Ints | None:
        if self.workers is None and len(segments) <= MOST_FILES_PER_TASK and not segments.has_buckets:
            return None
        most_files = MOST_FILES_PER_TASK
        if len(segments) > most_files:
            # Every thread may hold a different task's files, and together they too must stay under the limit.
            most_files = max(2 * most_files // max(self.threads, 2), 1)
        day_starts = segments.days.searchsorted(segments.days)
        blocks = day_starts // most_files
        if segments.has_buckets:
            whole = segments.in_buckets & ((segments.facts["format"] == 1) | self.engine.reads_whole_files)
            sizes = segments.facts["bytes"] * whole
            blocks += (sizes.cumsum() - sizes)[day_starts] // _WHOLE_BYTES_PER_TASK
            blocks = np.unique(blocks, return_inverse=True)[1]
            if self.workers is None and not blocks.any():
                return None
        return blocks if self.workers is None else self.workers(segments) * len(segments) + blocks


def as_nbbo(quotes: Segments) -> Segments:
    """The table `nbbo` as these quotes give it."""
    return replace(quotes.with_roles(QUOTES), table="nbbo").merged(quotes[:0], [NBBO_EXCHANGE])


def _split(segments: Segments, positions: Ints, parts: int, by_day: bool) -> list[tuple[Segments, Ints]]:
    """About `parts` shares of the work, in order: by days where allowed and there are enough, else by symbols."""
    if parts <= 1:
        return [(segments, positions)]
    days = segments.days
    if by_day and days[-1] > days[0]:
        day_starts = np.flatnonzero(np.diff(days, prepend=days[0] - 1))
        if len(day_starts) >= 4 * parts or len(positions) < 4 * parts:
            cuts = [*day_starts[_even_cuts(len(day_starts), parts)[:-1]].tolist(), len(segments)]
            return [(segments[start:end], positions) for start, end in pairwise(cuts)]
    return [(segments, positions[start:end]) for start, end in pairwise(_even_cuts(len(positions), parts))]


def _even_cuts(count: int, parts: int) -> list[int]:
    parts = min(parts, count)
    return [count * part // parts for part in range(parts + 1)]


def ranges_of_equal_weight(weights: Ints, parts: int) -> list[tuple[int, int]]:
    """About so many, and none is empty. An item that weighs more than two of them has one to itself."""
    return list(pairwise(_cuts_by_weight(weights, max(parts, 1)).tolist()))


@brief_kernel
def _cuts_by_weight(weights: Ints, parts: int) -> Ints:
    cuts, count = np.zeros(len(weights) + 1, np.int64), 1
    limit, before, part = max(weights.sum() // parts, 1), 0, 0
    for nth, weight in enumerate(weights):
        # An item belongs to the part that holds its middle.
        own_part = min((before + weight // 2) // limit, parts - 1)
        if nth and (own_part > part or max(weight, weights[nth - 1]) > 2 * limit):
            cuts[count], count = nth, count + 1
        before, part = before + weight, own_part
    cuts[count if len(weights) else 0] = len(weights)
    return cuts[: count + (len(weights) > 0)]


def name_list(names: str | Iterable[str], argument: str) -> list[str]:
    listed = one_or_several(names)
    for name in listed:
        if not isinstance(name, str):
            raise LakeError(f"{argument} holds {name!r}, which is not text. Give one name, several, or None for all.")
    return listed


def _known(names: str | Iterable[str], known: frozenset[str], kind: str) -> set[str]:
    asked = set(name_list(names, f"{kind}s"))
    if unknown := asked - known:
        warn_of_unknown(kind, unknown, known)
    return asked - unknown
