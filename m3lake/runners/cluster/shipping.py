"""Pickles work for a worker. Tasks hold maps, caches and bars, which the worker replaces with its own."""

import copyreg
import io
import pickle
import threading
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np
from tqdm import tqdm

from m3lake.catalog.held import HeldSegment
from m3lake.catalog.segments import Segments
from m3lake.catalog.symbols import Symbols
from m3lake.core.schemas import stored_schema
from m3lake.runners.cluster.progress import sent_bar
from m3lake.store.maps import FileMaps
from m3lake.write.staging import FileTarget

Reduced = tuple[Any, ...]

_MOST_LAKES_MAPPED = 16
# A request names thousands of files, and pickling their records each time would take as long as reading them.
_packed_record = lru_cache(maxsize=1 << 17)(pickle.dumps)
_unpacked_record = lru_cache(maxsize=1 << 17)(pickle.loads)


def packed(work: object) -> bytes:
    stream = io.BytesIO()
    pickler = pickle.Pickler(stream, pickle.HIGHEST_PROTOCOL)
    pickler.dispatch_table = copyreg.dispatch_table | _REDUCERS
    pickler.dump(work)
    return stream.getvalue()


def _sent_segments(segments: Segments) -> Reduced:
    held = {record.name: segments.held[record.name] for record in segments.records[segments.in_memory]}
    records = list(map(_packed_record, segments.records))
    further = segments.facts, segments.exchange_names, segments.volumes, segments.maps, held, segments.adjustments
    return _received_segments, (segments.table, records, *further)


def _received_segments(table: str, records: list[bytes], *further: Any) -> Segments:
    segments = Segments(table, np.fromiter(map(_unpacked_record, records), object, len(records)), *further)
    return segments.with_maps(segments.maps)


_maps: dict[bytes, tuple[int, FileMaps]] = {}
_maps_mutex = threading.Lock()


def _own_maps(identity: bytes, releases: int) -> FileMaps:
    """Kept between requests, until the client lets go of a map: that file is removed, or its name has a new one."""
    with _maps_mutex:
        known_releases, maps = _maps.pop(identity, (-1, None))
        if maps is None or known_releases < releases:
            known_releases, maps = releases, FileMaps()
        _maps[identity] = known_releases, maps
        if len(_maps) > _MOST_LAKES_MAPPED:
            del _maps[next(iter(_maps))]
        return maps


def _sent_held(segment: HeldSegment) -> Reduced:
    record = segment.record
    ticks = segment.take([*stored_schema(record.table).names, *record.extra_columns])
    return HeldSegment, (record, ticks, np.arange(len(ticks)))


def _sent_symbols(symbols: Symbols) -> Reduced:
    return _received_symbols, (symbols.text.tobytes(), symbols.bounds.tobytes(), symbols.complete)


@lru_cache(maxsize=16)
def _received_symbols(text: bytes, bounds: bytes, complete: bool) -> Symbols:
    ends = np.frombuffer(bounds, np.int64).tolist()
    return Symbols.of([text[start:end].decode() for start, end in pairwise(ends)], complete=complete)


def _received_target(*fields: Any) -> FileTarget:
    return FileTarget(*fields).for_one_attempt()


_REDUCERS: dict[type, Any] = {
    Segments: _sent_segments,
    FileMaps: lambda maps: (_own_maps, (maps.identity, maps.releases)),
    HeldSegment: _sent_held,
    Symbols: _sent_symbols,
    FileTarget: lambda target: (_received_target, tuple(vars(target).values())),
    tqdm: sent_bar,
}
