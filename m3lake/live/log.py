"""The numbered logs that hold each acknowledged row until a commit does.

A record is a header, the table's name, and a batch as an Arrow stream or a few rows as JSON.
"""

import json
import os
import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from m3lake.storage import durable

# Values in the order of the table's columns, with times as integers.
Rows = list[list[Any]]

_MAGIC = b"\xffM3L"
_ARROW, _JSON = 0, 1
# Magic, kind, bytes of the name, bytes of the payload, CRC-32 of name and payload; then the CRC-32 of these.
_FIELDS, _CHECKSUM = struct.Struct("<4sHHQI"), struct.Struct("<I")
_HEADER_BYTES = _FIELDS.size + _CHECKSUM.size
# What one system call takes.
_MOST_PARTS = 1024
_to_json = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


class Record(NamedTuple):
    table: str
    kind: int
    payload: bytes

    def content(self) -> pa.Table | Rows:
        if self.kind == _JSON:
            return json.loads(self.payload)
        return pa.ipc.open_stream(self.payload).read_all()


def log_path(folder: Path, number: int) -> Path:
    return folder / f"{number:012}.log"


def log_numbers(folder: Path) -> list[int]:
    """Not by `glob`, which takes a folder that it cannot read for an empty one."""
    try:
        return sorted(int(path.stem) for path in folder.iterdir() if path.suffix == ".log" and path.stem.isdecimal())
    except FileNotFoundError:
        return []


class LogWriter:
    def __init__(self, path: Path, sync: bool) -> None:
        self._sync = sync
        self._size = 0
        # Once a whole record is taken back, a reader may be past the end, and would miss the next one.
        self.is_spent = False
        self._schemas: dict[str, tuple[pa.Schema, pa.Buffer | None]] = {}
        self._file = path.open("wb", buffering=0)
        if sync:
            durable.sync(path.parent)

    def write_rows(self, table: str, rows: Rows) -> int:
        """Returns their size."""
        return self._write(table, _JSON, [_to_json(rows).encode()])

    def write_batch(self, table: str, ticks: pa.Table) -> tuple[pa.Table, int]:
        """Returns a copy that shares no memory with the caller's arrays, and its size."""
        schema = ticks.schema
        if table not in self._schemas or self._schemas[table][0] != schema:
            self._schemas[table] = schema, None if "dictionary<" in str(schema) else schema.serialize()
        if (serialized := self._schemas[table][1]) is None:
            # Only a whole stream carries the dictionaries of nested categories.
            with pa.ipc.new_stream(sink := pa.BufferOutputStream(), schema) as stream:
                stream.write(ticks)
            whole = sink.getvalue()
            return pa.ipc.open_stream(whole).read_all(), self._write(table, _ARROW, [whole])
        messages = [batch.serialize() for batch in ticks.to_batches()]
        copy = pa.Table.from_batches([pa.ipc.read_record_batch(message, schema) for message in messages])
        return copy, self._write(table, _ARROW, [serialized, *messages])

    def _write(self, table: str, kind: int, payload: list[bytes]) -> int:
        """On return the system has the record, so it outlives this process. After a failure, none of it counts."""
        name, descriptor = table.encode(), self._file.fileno()
        checksum, payload_bytes = zlib.crc32(name), sum(map(len, payload))
        for part in payload:
            checksum = zlib.crc32(part, checksum)
        fields = _FIELDS.pack(_MAGIC, kind, len(name), payload_bytes, checksum)
        parts = [fields + _CHECKSUM.pack(zlib.crc32(fields)) + name, *payload]
        size = len(parts[0]) + payload_bytes
        written = 0
        try:
            written = os.pwritev(descriptor, parts[:_MOST_PARTS], self._size)
            while written < size:
                written += os.pwrite(descriptor, b"".join(parts)[written:], self._size + written)
            if self._sync:
                os.fdatasync(descriptor)
        except BaseException as error:
            self.is_spent = written == size or not isinstance(error, OSError)
            with suppress(OSError):
                os.ftruncate(descriptor, self._size)
            raise
        self._size += size
        return size

    def close(self) -> None:
        self._file.close()


class LogReader:
    """Follows one log, which may still be growing."""

    def __init__(self, path: Path) -> None:
        self.path = path
        # Bytes that hold no intact record although one follows. A kill cannot cause that; a power cut can.
        self.damaged_bytes = 0
        self._position = 0

    def new_records(self) -> list[Record]:
        try:
            with self.path.open("rb") as file:
                file.seek(self._position)
                data = file.read()
        except FileNotFoundError:
            # Flushed since it was listed.
            return []
        records, read = [], 0
        for start, end, record in _intact_records(data):
            self.damaged_bytes += start - read
            records.append(record)
            read = end
        self._position += read
        return records


def _intact_records(data: bytes) -> Iterator[tuple[int, int, Record]]:
    start = 0
    while 0 <= start <= len(data) - _HEADER_BYTES:
        fields = data[start : start + _FIELDS.size]
        magic, kind, name_bytes, payload_bytes, checksum = _FIELDS.unpack(fields)
        if magic != _MAGIC or _CHECKSUM.unpack_from(data, start + _FIELDS.size) != (zlib.crc32(fields),):
            start = data.find(_MAGIC, start + 1)
            continue
        payload_start = start + _HEADER_BYTES + name_bytes
        end = payload_start + payload_bytes
        name, payload = data[start + _HEADER_BYTES : payload_start], data[payload_start:end]
        if end <= len(data) and zlib.crc32(payload, zlib.crc32(name)) == checksum:
            yield start, end, Record(name.decode(), kind, payload)
        start = end
