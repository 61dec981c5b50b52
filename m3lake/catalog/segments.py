"""A selection of one table's files and live rows, as arrays, so that planning does no Python work per file."""

from bisect import bisect_right
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from m3lake.catalog.adjustments import Adjustments
from m3lake.catalog.held import IN_MEMORY, HeldSegment
from m3lake.catalog.images import mapped_files
from m3lake.catalog.records import FileRecord
from m3lake.core.arrays import Flags, Ints, Records, joined_records, record_type, row_numbers
from m3lake.jit.compiled import brief_kernel, subroutine
from m3lake.store.maps import FileMaps
from m3lake.store.urls import Url
from m3lake.store.volumes import Volume

# What a segment is there for. Only the table `nbbo` has others than its OWN: QUOTES to compute the NBBO from, and
# files of exchanges that are LEFT_OUT, which still tell that it is stored for a symbol's date.
OWN, QUOTES, LEFT_OUT = range(3)
_FROM_THE_RECORD = {
    **dict.fromkeys(("bytes", "index_offset", "index_bytes", "rows", "first_time", "last_time", "day"), "i8"),
    **dict.fromkeys(("checksums_offset", "parquet_crc32"), "i8"),
    **dict.fromkeys(("symbols", "volume", "compressed", "format", "largest_page"), "i4"),
}
# `exchange` is a position in `exchange_names`, and `slot` one in the lake's maps. Files of one table with the same
# extra columns share a `layout`.
FACTS = record_type(**_FROM_THE_RECORD, exchange="i4", slot="i4", role="i4", extra_count="i4", layout="i8")
# Finding a run and entering its pages costs as much as decoding so many rows.
_ROWS_WORTH_A_RUN = 16
_BY_PARTITION, _IN_TIE_ORDER = attrgetter("day", "exchange"), attrgetter("day", "exchange", "arrival")

# What commits did to a table: by each file's name, its record, or None if it was removed.
Edits = Mapping[str, FileRecord | None]


@dataclass(frozen=True, slots=True)
class Segments:
    """In order of day, exchange and arrival: the order that breaks ties on `time` and `seq`."""

    table: str
    records: NDArray[Any]
    facts: Records
    exchange_names: list[str]
    volumes: list[Volume]
    maps: FileMaps
    # The segments that are not files, by the names of their records.
    held: Mapping[str, HeldSegment]
    # How the scan is to show their ticks, in an adjusted lake.
    adjustments: Adjustments | None = None
    # Whether some files are temporary copies of those in a bucket.
    are_copies: bool = False

    @classmethod
    def of(cls, table: str, records: list[FileRecord], volumes: list[Volume], maps: FileMaps) -> "Segments":
        """The records are in the order of the result."""
        facts, exchanges = np.zeros(len(records), FACTS), sorted({record.exchange for record in records})
        fields = dict(zip(FileRecord._fields, zip(*records, strict=True), strict=False))
        for name in _FROM_THE_RECORD:
            facts[name] = fields.get(name, ())
        ranks = {exchange: rank for rank, exchange in enumerate(exchanges)}
        facts["exchange"] = [ranks[record.exchange] for record in records]
        extras = fields.get("extra_columns", ())
        facts["extra_count"], facts["layout"] = list(map(len, extras)), [hash((table, own)) for own in extras]
        return _with_slots(cls(table, np.fromiter(records, object, len(records)), facts, exchanges, volumes, maps, {}))

    def with_held(self, held: Sequence[HeldSegment]) -> "Segments":
        """These files, and rows that arrived after all of them, in the order given."""
        whole = _with_records(self, [segment.record for segment in held], _BY_PARTITION)
        return replace(whole, held={**self.held, **{segment.record.name: segment for segment in held}})

    def edited(self, edits: Edits) -> "Segments":
        """These files after some commits. Edits that they already show change nothing."""
        kept = self
        if len(self) and (is_edited := np.isin(self.facts["slot"], self.maps.slots_for(edits))).any():
            kept = self[~is_edited]
        return _with_records(kept, [record for record in edits.values() if record], _IN_TIE_ORDER)

    def merged(self, later: "Segments", further_exchanges: Collection[str] = ()) -> "Segments":
        names = sorted({*self.exchange_names, *later.exchange_names, *further_exchanges})
        facts = joined_records([_ranked_among(self, names), _ranked_among(later, names)])
        records, held = np.concatenate([self.records, later.records]), {**self.held, **later.held}
        whole = replace(self, records=records, facts=facts, exchange_names=names, held=held)
        return whole[np.argsort(facts["day"] * len(names) + facts["exchange"], kind="stable")]

    def with_roles(self, roles: int | Ints) -> "Segments":
        facts = joined_records([self.facts])
        facts["role"] = roles
        return replace(self, facts=facts)

    def with_maps(self, maps: FileMaps) -> "Segments":
        """The same segments, in a process that has other maps."""
        return _with_slots(replace(self, facts=joined_records([self.facts]), maps=maps))

    def __len__(self) -> int:
        return len(self.records)

    def __getitem__(self, chosen: slice | Flags | Ints) -> "Segments":
        if isinstance(chosen, slice):
            facts = self.facts[chosen]
        else:
            # Indexing would copy the records field by field.
            facts = self.facts.compress(chosen) if chosen.dtype == np.bool_ else self.facts.take(chosen)
        records = self.records[chosen]
        return Segments(
            self.table, records, facts, self.exchange_names, self.volumes, self.maps, self.held, self.adjustments
        )

    @property
    def days(self) -> Ints:
        return self.facts["day"]

    @property
    def exchanges(self) -> Ints:
        """Positions in `exchange_names`."""
        return self.facts["exchange"]

    @property
    def rows(self) -> Ints:
        return self.facts["rows"]

    @property
    def in_memory(self) -> Flags:
        flags: Flags = self.facts["volume"] == IN_MEMORY
        return flags

    @property
    def has_buckets(self) -> bool:
        """Whether any of the lake's volumes is in one."""
        return any(isinstance(volume.path, Url) for volume in self.volumes)

    @property
    def in_buckets(self) -> Flags:
        # The last entry serves live rows, which are on no volume.
        flags: Flags = np.array([*(isinstance(own.path, Url) for own in self.volumes), False])[self.facts["volume"]]
        return flags

    def present_exchanges(self) -> list[str]:
        return [self.exchange_names[number] for number in np.unique(self.exchanges).tolist()]

    def work(self, symbol_count: int) -> int:
        """About the rows of so many average symbols, with a few more for each run."""
        return _work(self.facts, symbol_count)

    def work_of_each(self, symbol_count: int) -> Ints:
        return _work_of_each(self.facts, symbol_count)

    def lie_between(self, start: int, end: int) -> bool:
        """Whether every tick is in `[start, end)`, so that no time need be read."""
        return _lie_between(self.facts, start, end)

    def with_ticks_between(self, start: int, end: int) -> "Segments":
        overlap = (self.facts["last_time"] >= start) & (self.facts["first_time"] < end)
        return self if overlap.all() else self[overlap]

    def between_days(self, first: int, last: int) -> "Segments":
        return self[slice(*_day_bounds(self.facts, first, last))]

    def on_days(self, sorted_days: Ints) -> "Segments":
        if len(sorted_days) == 1:
            return self.between_days(int(sorted_days[0]), int(sorted_days[0]))
        starts = self.days.searchsorted(sorted_days)
        return self[row_numbers(starts, self.days.searchsorted(sorted_days, "right") - starts)]

    def are_of(self, exchanges: Collection[str] | None) -> Flags:
        wanted = np.array([exchanges is None or name in exchanges for name in self.exchange_names], np.bool_)
        return wanted[self.exchanges]

    def on_exchanges(self, names: Collection[str] | None) -> "Segments":
        return self if names is None else self[self.are_of(names)]

    def path(self, position: int) -> str:
        record = self.records[position]
        if record.name in self.held:
            return self.held[record.name].path
        return f"{self.volumes[record.volume].path}/{record.relative_path}"

    def place(self, position: int) -> str | Url:
        """Of a file. A `Path` would take longer to make than the file takes to map."""
        record = self.records[position]
        folder = self.volumes[record.volume].path
        return folder / record.relative_path if isinstance(folder, Url) else self.path(position)

    def paths(self) -> list[str]:
        return [self.path(position) for position in range(len(self))]

    def mapped(self) -> tuple[NDArray[Any], Ints]:
        """Each file's image, and its two addresses, which are valid while the image is held. Live rows have neither."""
        if self.held and (in_memory := self.in_memory).any():
            images, addresses = np.empty(len(self), object), np.zeros((len(self), 2), np.int64)
            images[~in_memory], addresses[~in_memory] = self[~in_memory].mapped()
            return images, addresses
        return self.maps.lend(
            self.facts["slot"], lambda own: mapped_files([*map(self.place, own)], [*self.records[own]])
        )


def _with_records(segments: Segments, records: list[FileRecord], key: Callable[[FileRecord], Any]) -> Segments:
    """Each goes after those that it ties with. Python works only on the new ones; the others are copied once."""
    if not records:
        return segments
    added = Segments.of(segments.table, sorted(records, key=key), segments.volumes, segments.maps)
    if not len(segments):
        return added
    places = [bisect_right(segments.records, key(record), key=key) for record in added.records]
    names = sorted({*segments.exchange_names, *added.exchange_names})
    # As plain bytes, because NumPy would copy records field by field.
    own, new = (_ranked_among(part, names).view(f"V{FACTS.itemsize}") for part in (segments, added))
    facts = np.insert(own, places, new).view(FACTS)
    return replace(
        segments, records=np.insert(segments.records, places, added.records), facts=facts, exchange_names=names
    )


def _with_slots(segments: Segments) -> Segments:
    files = ~segments.in_memory
    segments.facts["slot"][files] = segments.maps.slots_for(record.name for record in segments.records[files])
    return segments


def _ranked_among(segments: Segments, exchange_names: list[str]) -> Records:
    """The facts, with `exchange` as a position in these names, which include the segments' own."""
    if exchange_names == segments.exchange_names:
        return segments.facts
    ranks, facts = {name: rank for rank, name in enumerate(exchange_names)}, joined_records([segments.facts])
    facts["exchange"] = np.array([ranks[name] for name in segments.exchange_names], np.int32)[segments.exchanges]
    return facts


@subroutine
def _first_from(facts: Records, day: int) -> int:
    low, high = 0, len(facts)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if facts[middle].day < day else (low, middle)
    return low


@brief_kernel
def _day_bounds(facts: Records, first_day: int, last_day: int) -> tuple[int, int]:
    return _first_from(facts, first_day), _first_from(facts, last_day + 1)


@brief_kernel
def _work_of_each(facts: Records, symbol_count: int) -> Ints:
    work = np.empty(len(facts), np.int64)
    for nth, own in enumerate(facts):
        work[nth] = min(symbol_count, own.symbols) * (own.rows / own.symbols + _ROWS_WORTH_A_RUN)
    return work


@brief_kernel
def _work(facts: Records, symbol_count: int) -> int:
    return int(_work_of_each(facts, symbol_count).sum())


@brief_kernel
def _lie_between(facts: Records, start: int, end: int) -> bool:
    outside = 0
    for own in facts:
        outside += own.first_time < start or own.last_time >= end
    return outside == 0
