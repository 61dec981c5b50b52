"""Walks over runs in batches. A batch stays in the processor's cache, however busy a symbol is."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from m3lake.catalog.segments import Segments
from m3lake.catalog.symbols import Symbols
from m3lake.core.arrays import Ints, Records
from m3lake.parquet.index import PAGE_ROWS
from m3lake.scan import narrowing
from m3lake.scan.adjusting import wanted_in
from m3lake.scan.batch import Batch, numbered_column
from m3lake.scan.locating import locate
from m3lake.scan.prefetch import are_cached, prefetch
from m3lake.scan.runs import VISIT, Spans, batch_bounds, copied, shortened
from m3lake.scan.sources import TIME, Pages, Sources

# Smaller batches would suit the cache better, but threads would then often wait for one another at the GIL.
BATCH_ROWS = 131_072
# So many sampled times tell the size of a slice of time to about a tenth.
SAMPLES_PER_SLICE = 128
_END_OF_TIME = 2**63 - 1


class Runs:
    """Where some rows lie. Unless they were found `by_file`, they are in order of symbol, day, exchange and arrival."""

    __slots__ = ("_fetched", "records", "sources")

    def __init__(self, sources: Sources, records: Records) -> None:
        self.sources, self.records = sources, records
        self._fetched: set[str] = set()

    @classmethod
    def of_symbols(
        cls,
        segments: Segments,
        symbols: Symbols,
        positions: Ints,
        extras: Sequence[pa.Field] = (),
        by_file: bool = False,
    ) -> "Runs":
        """`extras` are the extra columns that will be read."""
        sources = Sources(segments, extras)
        wanted = wanted_in(sources, symbols, positions)
        return cls(sources, sources.call(locate, wanted, not by_file))

    @classmethod
    def of_visits(
        cls, segments: Segments, symbols: Symbols, visits: Records, extras: Sequence[pa.Field] = ()
    ) -> "Runs":
        """The visits are in order of symbol and day. Only the files of their days are opened."""
        order = visits["day"].argsort(kind="stable")
        days = visits["day"][order]
        sources = Sources(segments.on_days(days[:1] if len(days) and days[0] == days[-1] else np.unique(days)), extras)
        wanted = wanted_in(sources, symbols, visits["symbol"][order], days, order)
        return cls(sources, sources.call(locate, wanted, True))

    def __len__(self) -> int:
        return len(self.records)

    @property
    def lengths(self) -> Ints:
        lengths: Ints = self.records["stop"] - self.records["start"]
        return lengths

    def some(self, positions: Ints) -> "Runs":
        return Runs(self.sources, self.records.take(positions))

    def between(self, start: int, end: int) -> "Runs":
        return self if self.sources.segments.lie_between(start, end) else self.within(Spans.one(start, end))

    def within(self, windows: Spans) -> "Runs":
        if len(windows.starts) == 1 and self.sources.segments.lie_between(windows.starts[0], windows.stops[0]):
            return self
        crossing = Runs(self.sources, narrowing.crossing_a_bound(self.records, self.sources.records, windows))
        self.sources.plan(_ask_for_times_within, crossing.records, windows)
        crossing.ask_the_drives(("time",))
        return Runs(self.sources, self.sources.call(narrowing.cut_to_windows, self.records, windows))

    def near(self, visits: Records, spans: Spans) -> "Runs":
        """The pages with a row in one of their visit's spans, or the last row before one."""
        self.sources.list_pages()
        if not self.sources.call(are_cached, self.records, self.sources.numbered(("time",))):
            # With fewer spans than pages, a search waits for less than fetching all the times would.
            span_counts = (visits["stop_span"] - visits["first_span"])[self.records["visit"]]
            self.some(np.flatnonzero(span_counts >= self.lengths // PAGE_ROWS)).ask_the_drives(("time",))
        return Runs(self.sources, self.sources.call(narrowing.near_spans, self.records, visits, spans))

    def sampled_times(self, rows_per_slice: int) -> Ints:
        """For `slice_starts`."""
        self.sources.list_pages()
        self.sources.plan(prefetch, self.records, self.sources.numbered(("time",)))
        return self.sources.call(narrowing.sampled_times, self.records, max(rows_per_slice // SAMPLES_PER_SLICE, 1))

    def batches(self, *, by_file: bool = False) -> Iterator[Batch]:
        """A busy group is cut by time, so a symbol's batches follow one another, and share no instant.

        A batch that is laid out `by_file` decodes more quickly, but its groups' rows lie together only once merged.
        """
        start = 0
        for end, rows in zip(*(each.tolist() for each in batch_bounds(self.records, BATCH_ROWS, True)), strict=True):
            own, start = self.records[start:end], end
            if rows <= 2 * BATCH_ROWS:
                yield Batch(self.sources, own, by_file, self.fetch)
                continue
            self.fetch(["time"])
            own = copied(own)
            for instant in [*slice_starts(Runs(self.sources, own).sampled_times(BATCH_ROWS)), _END_OF_TIME]:
                if len(taken := self.sources.call(narrowing.take_before, own, instant)):
                    yield Batch(self.sources, taken, by_file, self.fetch)

    def unordered_batches(self) -> Iterator[Batch]:
        """The runs in their order, cut anywhere. No time is read."""
        records, start = shortened(self.records, BATCH_ROWS), 0
        for end in batch_bounds(records, BATCH_ROWS, False)[0].tolist():
            yield Batch(self.sources, records[start:end], False, self.fetch)
            start = end

    def fetch(self, names: Sequence[str]) -> None:
        """Comes before a column's pages are read. The first time, it asks for those of all these runs."""
        if new := tuple(name for name in names if name not in self._fetched):
            self._fetched.update(new)
            self.sources.plan(prefetch, self.records, self.sources.numbered(new))
            self.ask_the_drives(new)

    def ask_the_drives(self, names: tuple[str, ...]) -> None:
        self.sources.list_pages()
        if not self.sources.call(are_cached, self.records, columns := self.sources.numbered(names)):
            self.sources.call(prefetch, self.records, columns)


def _ask_for_times_within(pages: Pages, runs: Records, windows: Spans) -> None:
    """A bucket is too slow to give all of a busy symbol's times for the sake of a few minutes."""
    runs = runs.compress(pages.sources["fetcher"][runs["source"]] != 0)
    if len(runs) and len(windows.starts):
        visits = np.array([(0, 0, 0, len(windows.starts))] * (runs["visit"].max() + 1), VISIT)
        prefetch(pages, narrowing.near_spans(pages, runs, visits, windows), numbered_column(TIME))


def slice_starts(sampled_times: Ints) -> list[int]:
    """Instants that cut rows into slices of about the size that they were sampled for."""
    slices = round(len(sampled_times) / SAMPLES_PER_SLICE)
    return sorted(set(np.sort(sampled_times)[np.arange(1, slices) * len(sampled_times) // max(slices, 1)].tolist()))
