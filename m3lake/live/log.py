"""The numbered logs that hold each acknowledged row until a commit does: their format, and how they are written.

A record is a header, the table's name, and a batch as an Arrow stream or a few rows as JSON. A synced log begins with
a preamble that says how many of its bytes are acknowledged, and its writer keeps it locked.
"""

import fcntl
import json
import os
import struct
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow as pa

from m3lake.store import durable
from m3lake.store.storage import Location

# Values in the order of the table's columns, with times as integers.
Rows = list[list[Any]]
# The bytes of records, in pieces that are written one after another.
Parts = list[bytes]

RECORD_MAGIC, PREAMBLE_MAGIC = b"\xffM3L", b"\xffM3S"
ARROW, JSON = 0, 1
# Magic, kind, bytes of the name, bytes of the payload, CRC-32 of name and payload.
HEADER = struct.Struct("<4sHHQI")
# Magic, acknowledged bytes of the file.
PREAMBLE = struct.Struct("<4sQ")
# It follows the fields of a header or a preamble, and covers them.
_CHECKSUM = struct.Struct("<I")
HEADER_BYTES, PREAMBLE_BYTES = HEADER.size + _CHECKSUM.size, PREAMBLE.size + _CHECKSUM.size
# What one system call takes.
_MOST_PARTS = 1024
_to_json = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


def log_path(folder: Path, number: int) -> Path:
    return folder / f"{number:012}.log"


def log_numbers(folder: Location) -> list[int]:
    """Not by `glob`, which takes a folder that it cannot read for an empty one."""
    try:
        return sorted(int(own.stem) for own in folder.iterdir() if own.name.endswith(".log") and own.stem.isdecimal())
    except FileNotFoundError:
        return []


def with_checksum(fields: bytes) -> bytes:
    return fields + _CHECKSUM.pack(zlib.crc32(fields))


class RecordEncoder:
    def __init__(self) -> None:
        self._schemas: dict[str, tuple[pa.Schema, pa.Buffer | None]] = {}

    def encode(self, table: str, content: pa.Table | Rows) -> tuple[pa.Table | Rows, Parts]:
        """Returns the content, sharing no memory with the caller's arrays, and its record."""
        if isinstance(content, list):
            return content, _record(table, JSON, [_to_json(content).encode()])
        schema = content.schema
        if table not in self._schemas or self._schemas[table][0] != schema:
            self._schemas[table] = schema, None if "dictionary<" in str(schema) else schema.serialize()
        if (serialized := self._schemas[table][1]) is None:
            # Only a whole stream carries the dictionaries of nested categories.
            with pa.ipc.new_stream(sink := pa.BufferOutputStream(), schema) as stream:
                stream.write(content)
            whole = sink.getvalue()
            return pa.ipc.open_stream(whole).read_all(), _record(table, ARROW, [whole])
        messages = [batch.serialize() for batch in content.to_batches()]
        copy = pa.Table.from_batches([pa.ipc.read_record_batch(message, schema) for message in messages])
        return copy, _record(table, ARROW, [serialized, *messages])


def _record(table: str, kind: int, payload: Parts) -> Parts:
    name = table.encode()
    checksum = zlib.crc32(name)
    for part in payload:
        checksum = zlib.crc32(part, checksum)
    fields = HEADER.pack(RECORD_MAGIC, kind, len(name), sum(map(len, payload)), checksum)
    return [with_checksum(fields) + name, *payload]


class LogWriter:
    """Records count in three steps: `write` them, move `size` past them, and `acknowledge`. Each may be repeated."""

    def __init__(self, path: Path, sync: bool) -> None:
        self._sync = sync
        self.size = PREAMBLE_BYTES if sync else 0
        # After a fault of the drive, further records go to another log.
        self.is_spent = False
        self._file = path.open("wb", buffering=0)
        if sync:
            try:
                fcntl.flock(self._file, fcntl.LOCK_EX)
                self._write_preamble()
                os.fsync(self._file.fileno())
                durable.sync(path.parent)
            except BaseException:
                self.close()
                raise

    def write(self, parts: Parts) -> int:
        """Put records at `size`, and return where they end. After an OSError, none of them counts."""
        descriptor, end = self._file.fileno(), self.size + sum(map(len, parts))
        reached = self.size
        try:
            reached += os.pwritev(descriptor, parts[:_MOST_PARTS], reached)
            while reached < end:
                reached += os.pwrite(descriptor, b"".join(parts)[reached - self.size :], reached)
            if self._sync:
                os.fdatasync(descriptor)
        except OSError:
            self._take_back(sync_failed=reached == end)
            raise
        return end

    def acknowledge(self) -> None:
        """Let other processes show the records up to `size`. The next sync takes the preamble to the drive."""
        if self._sync and not self._file.closed:
            try:
                self._write_preamble()
            except OSError:
                # The records are safe on the drive, and readers go past the preamble's count once the lock is gone.
                self.close()

    def close(self) -> None:
        self.is_spent = True
        if not self._file.closed:
            # Closing alone would leave the lock with a forked child.
            with suppress(OSError):
                fcntl.flock(self._file, fcntl.LOCK_UN)
            with suppress(OSError):
                self._file.close()

    def _write_preamble(self) -> None:
        os.pwrite(self._file.fileno(), with_checksum(PREAMBLE.pack(PREAMBLE_MAGIC, self.size)), 0)

    def _take_back(self, sync_failed: bool) -> None:
        try:
            os.ftruncate(self._file.fileno(), self.size)
        except OSError:
            # The log stays locked until it is flushed, which keeps readers from the refused records.
            self.is_spent = True
            return
        if sync_failed:
            # Or a power cut could bring the refused records back.
            with suppress(OSError):
                os.fdatasync(self._file.fileno())
            self.close()
