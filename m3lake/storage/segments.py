"""A selection of one table's files and live rows, as arrays, so that planning does no Python work per file."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from m3lake.core.arrays import Flags, Ints
from m3lake.storage.decoder import tables
from m3lake.storage.held import HeldSegment
from m3lake.storage.maps import FileMaps, map_file
from m3lake.storage.records import FileRecord
from m3lake.storage.volumes import Volume

_NO_SLOT = -1


@dataclass(frozen=True, slots=True)
class Segments:
    """In order of day, exchange and arrival: the order that breaks ties on `time` and `seq`."""

    table: str
    records: NDArray[Any]
    # One row per segment, with the columns that `decoder.tables` names.
    facts: Ints
    exchange_names: list[str]
    volumes: list[Volume]
    maps: FileMaps
    # The segments that are not files, by the names of their records.
    held: Mapping[str, HeldSegment] = field(default_factory=dict)

    @classmethod
    def of_files(cls, table: str, records: list[FileRecord], volumes: list[Volume], maps: FileMaps) -> "Segments":
        exchanges = sorted({record.exchange for record in records})
        facts = _facts(records, exchanges)
        facts[:, tables.MAP_SLOT] = maps.slots_for(record.name for record in records)
        return cls(table, np.fromiter(records, object, len(records)), facts, exchanges, volumes, maps)

    def with_held(self, held: Sequence[HeldSegment]) -> "Segments":
        """These files, and rows that arrived after all of them, in the order given."""
        added = [segment.record for segment in held]
        exchanges = sorted({*self.exchange_names, *(record.exchange for record in added)})
        facts = np.concatenate([self.facts, _facts(added, exchanges)])
        ranks = np.array([exchanges.index(name) for name in self.exchange_names], np.int64)
        facts[: len(self), tables.EXCHANGE] = ranks[self.exchanges]
        facts[len(self) :, tables.MAP_SLOT] = _NO_SLOT
        records = np.concatenate([self.records, np.fromiter(added, object, len(added))])
        order = np.argsort(facts[:, tables.DAY] * len(exchanges) + facts[:, tables.EXCHANGE], kind="stable")
        by_name = {segment.record.name: segment for segment in held}
        return replace(self, records=records[order], facts=facts[order], exchange_names=exchanges, held=by_name)

    def __len__(self) -> int:
        return len(self.records)

    def __getitem__(self, chosen: slice | Flags | Ints) -> "Segments":
        return Segments(
            self.table,
            self.records[chosen],
            self.facts[chosen],
            self.exchange_names,
            self.volumes,
            self.maps,
            self.held,
        )

    @property
    def days(self) -> Ints:
        return self.facts[:, tables.DAY]

    @property
    def exchanges(self) -> Ints:
        """Positions in `exchange_names`."""
        return self.facts[:, tables.EXCHANGE]

    @property
    def rows(self) -> Ints:
        return self.facts[:, tables.ROWS]

    @property
    def in_memory(self) -> Flags:
        flags: Flags = self.facts[:, tables.MAP_SLOT] == _NO_SLOT
        return flags

    @property
    def volume_numbers(self) -> Ints:
        return self.facts[:, tables.VOLUME]

    def with_maps(self, maps: FileMaps) -> "Segments":
        """The same segments, in a process that has other maps."""
        facts, files = self.facts.copy(), ~self.in_memory
        facts[files, tables.MAP_SLOT] = maps.slots_for(record.name for record in self.records[files])
        return replace(self, facts=facts, maps=maps)

    def present_exchanges(self) -> list[str]:
        return [self.exchange_names[number] for number in np.unique(self.exchanges).tolist()]

    def estimated_rows(self, symbol_count: int) -> int:
        """The rows of so many average symbols."""
        return tables.estimated_rows(self.facts, symbol_count)

    def lie_between(self, start: int, end: int) -> bool:
        """Whether every tick is in `[start, end)`, so that no time need be read."""
        return tables.lie_between(self.facts, start, end)

    def between_days(self, first: int, last: int) -> "Segments":
        return self[slice(*tables.day_bounds(self.facts, first, last))]

    def on_days(self, sorted_days: Ints) -> "Segments":
        if len(sorted_days) == 1:
            return self.between_days(int(sorted_days[0]), int(sorted_days[0]))
        return self[tables.on_days(self.facts, sorted_days)]

    def on_exchanges(self, names: Collection[str] | None) -> "Segments":
        if names is None:
            return self
        wanted = np.array([name in names for name in self.exchange_names], dtype=np.bool_)
        return self[wanted[self.exchanges]]

    def path(self, position: int) -> str:
        record = self.records[position]
        if record.name in self.held:
            return self.held[record.name].path
        return f"{self.volumes[record.volume].path}/{record.relative_path}"

    def paths(self) -> list[str]:
        return [self.path(position) for position in range(len(self))]

    def mapped(self) -> tuple[NDArray[Any], Ints]:
        """The files' maps, and a copy of `facts` with addresses that are valid while the maps are held."""
        if self.held and (in_memory := self.in_memory).any():
            return self._mapped_with_held(in_memory)
        images, addresses = self.maps.lend(
            self.facts[:, tables.MAP_SLOT], lambda nth: map_file(self.path(nth), self.records[nth].bytes)
        )
        facts = self.facts.copy()
        facts[:, tables.ADDRESS] = addresses
        return images, facts

    def _mapped_with_held(self, in_memory: Flags) -> tuple[NDArray[Any], Ints]:
        images, facts = np.empty(len(self), object), self.facts.copy()
        images[~in_memory], facts[~in_memory] = self[~in_memory].mapped()
        for position in np.flatnonzero(in_memory).tolist():
            images[position] = held = self.held[self.records[position].name]
            facts[position, [tables.ADDRESS, tables.BYTES, tables.INDEX_OFFSET]] = (
                held.address,
                held.size,
                held.index_offset,
            )
        return images, facts


def _facts(records: list[FileRecord], exchanges: list[str]) -> Ints:
    rank = {exchange: position for position, exchange in enumerate(exchanges)}
    facts = np.zeros((len(records), tables.SEGMENT_FIELDS), np.int64)
    fields = dict(zip(FileRecord._fields, zip(*records, strict=True), strict=False))
    for column, name in tables.FIELD_OF_RECORD.items():
        facts[:, column] = fields.get(name, ())
    facts[:, tables.EXCHANGE] = [rank[record.exchange] for record in records]
    return facts
