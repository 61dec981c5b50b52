"""A user's frame of events: checked, put in order of symbol and time for the joins, and put back."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import polars as pl

from m3lake.core import frames
from m3lake.core.arrays import Ints
from m3lake.core.compiled import kernel
from m3lake.core.text_codes import stretches_of
from m3lake.operations.query import Query
from m3lake.operations.values import Values, as_series, joined, taken
from m3lake.storage.symbols import Symbols

# A join holds its working arrays for about so many events at a time.
BATCH_EVENTS = 500_000


class Events(NamedTuple):
    """By symbol, then time. The events of `symbols[i]` are `bounds[i]` to `bounds[i + 1]`."""

    symbols: Symbols
    bounds: Ints
    times: Ints

    def batches(self) -> Iterator["Events"]:
        """Parts that follow one another, and always at least one."""
        if len(self.times) <= BATCH_EVENTS:
            yield self
            return
        parts = -(-len(self.times) // BATCH_EVENTS)
        # A symbol stays whole, so that no two batches read the same ticks.
        cuts = np.unique(self.bounds[self.bounds.searchsorted(np.arange(parts + 1) * len(self.times) // parts)])
        for first, stop in pairwise(cuts.tolist()):
            yield Events(self.symbols, self.bounds.clip(first, stop) - first, self.times[first:stop])


class EventFrame:
    """The frame as it was given, with its symbols as stretches of equal rows and its times as nanoseconds."""

    def __init__(self, query: Query, given: frames.Frame, purpose: str, needed: Sequence[str] = ()) -> None:
        self.frame = frames.to_polars(given)
        frames.require_columns(self.frame, ("symbol", "time", *needed), purpose)
        self._time_type = query.clock.time_type
        self._instants = frames.as_instants(self.frame["time"], query.clock)
        self.times: Ints = self._instants.to_physical().to_numpy()
        names = frames.as_text(self.frame["symbol"])
        if names.has_nulls():
            frames.as_symbols(names)
        texts, codes, self._lengths = stretches_of(names)
        self._symbols, positions = _symbols_of(query, names, texts)
        self._positions = positions.take(codes)

    def sorted(self, times: Ints, per_row: int = 1) -> tuple[Events, Ints]:
        """Events at `times`, so many for each row, and the place that each took: none if none moved."""
        times = np.require(times, requirements="C").view()
        # One type of array, so that the kernel is compiled once.
        times.flags.writeable = False
        lengths = self._lengths * per_row
        bounds, places, moved, ascending = _by_symbol(self._positions, lengths, len(self._symbols), times)
        if not ascending:
            order = times.argsort()
            positions, by_time = self._positions.repeat(lengths)[order], times[order]
            by_time.flags.writeable = False
            _, later_places, moved, _ = _by_symbol(positions, np.ones_like(order), len(self._symbols), by_time)
            places = np.empty_like(order)
            places[order] = later_places if len(later_places) else np.arange(len(order))
            times = by_time
        return Events(self._symbols, bounds, moved if len(moved) else times), places

    def with_columns(self, names: Sequence[str], batches: list[list[Values]], places: Ints) -> pl.DataFrame:
        """Add each batch's columns. A name that is taken gets the suffix `_right`, as often as it needs."""
        columns = {column.name: column for column in self.frame.get_columns()}
        if columns["time"].dtype != self._time_type:
            columns["time"] = self._instants.cast(self._time_type)
        for wanted in names:
            name = wanted
            while name in columns or (name != wanted and name in names):
                name += "_right"
            # Taken out of the batches, so that only one column is ever held twice.
            parts = [batch.pop(0) for batch in batches]
            parts = [taken(joined(parts), places)] if len(places) else parts
            chunks = [as_series(part, self._time_type) for part in parts]
            columns[name] = chunks[0] if len(chunks) == 1 else pl.concat(chunks, rechunk=False)
        return pl.DataFrame(columns)


def _symbols_of(query: Query, names: pl.Series, texts: pl.Series) -> tuple[Symbols, Ints]:
    """A set that holds every name, and the position in it of each of `texts`, which lists them all."""
    known = query.snapshot.known_symbols
    # The lake's own set is kept between calls, and is the quicker unless most of it would go unused.
    if len(known) < 4 * len(texts) < 8 * len(known):
        with suppress(KeyError):
            symbols = query.snapshot.all_symbols
            return symbols, np.fromiter(map(symbols.position_by_name.__getitem__, texts.to_list()), np.int64)
    distinct = set((texts if len(texts) <= len(known) else texts.unique()).to_list())
    if not distinct <= known:
        frames.as_symbols(names)
        query.symbols(distinct)
    symbols = Symbols.of(sorted(distinct))
    return symbols, symbols.positions_of(texts)


@kernel
def _by_symbol(positions: Ints, lengths: Ints, symbol_count: int, times: Ints) -> tuple[Ints, Ints, Ints, bool]:
    """A stable sort of stretches of rows. Gives bounds, places, the times if any moved, and whether they ascend."""
    bounds, grouped = np.zeros(symbol_count + 1, np.int64), True
    for stretch in range(len(positions)):
        bounds[positions[stretch] + 1] += lengths[stretch]
        grouped &= positions[max(stretch - 1, 0)] <= positions[stretch]
    for symbol in range(symbol_count):
        bounds[symbol + 1] += bounds[symbol]
    room = 0 if grouped else len(times)
    places, moved, filled = np.empty(room, np.int64), np.empty(room, np.int64), bounds.copy()
    latest, ascending, first = np.full(symbol_count, -(2**63)), True, 0
    for stretch in range(len(positions)):
        symbol, stop = positions[stretch], first + lengths[stretch]
        ascending &= latest[symbol] <= times[first]
        for row in range(np.uint64(first + 1), np.uint64(stop)):
            ascending &= times[row - np.uint64(1)] <= times[row]
        if not ascending:
            break
        if not grouped:
            for row in range(first, stop):
                place = filled[symbol] + row - first
                places[row], moved[place] = place, times[row]
        latest[symbol], filled[symbol], first = times[stop - 1], filled[symbol] + stop - first, stop
    return bounds, places, moved, ascending
