"""What a manifest says of one Parquet file, and where that file lies."""

from functools import lru_cache
from typing import NamedTuple
from urllib.parse import quote

from m3lake.core.clock import date_of
from m3lake.core.errors import LakeError

_LONGEST_FOLDER_NAME = 240
PARTITION_FOLDERS = "*/year=*/date=*/exchange=*"
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


class Partition(NamedTuple):
    table: str
    day: int
    exchange: str


class FileRecord(NamedTuple):
    table: str
    day: int
    exchange: str
    name: str
    volume: int
    rows: int
    symbols: int
    first_time: int
    last_time: int
    bytes: int
    crc32: int
    index_offset: int
    index_bytes: int
    compressed: bool
    extra_columns: tuple[str, ...]
    # Stored by `write_nbbo`, so it is dropped when its date's quotes change.
    derived: bool = False
    # Orders the files of a partition, for ticks that tie on everything else. Files that share it never tie.
    arrival: int = 0
    # Of the bytes around the index. While it holds, the index can be rebuilt from them.
    parquet_crc32: int = 0
    # The lake format that it was written in. The fields after this one are 0 in format 1.
    format: int = 1
    checksums_offset: int = 0
    # In bytes, once it is decompressed.
    largest_page: int = 0

    @property
    def partition(self) -> Partition:
        return Partition(self.table, self.day, self.exchange)

    @property
    def relative_path(self) -> str:
        return f"{partition_folder(self.table, self.day, self.exchange)}/{self.name}"


@lru_cache(maxsize=65_536)
def partition_folder(table: str, day: int, exchange: str) -> str:
    date = date_of(day)
    return f"{folder_name(table)}/year={date.year}/date={date}/exchange={folder_name(exchange)}"


@lru_cache(maxsize=4096)
def folder_name(text: str) -> str:
    if text == _HIVE_NULL:
        raise LakeError(f"The name {text!r} stands for null in a partition's path, however it is encoded. Change it.")
    encoded = quote(text, safe="")
    # Readers skip names that start with . or _, and take NULL for a missing value.
    if encoded[0] in "._" or encoded.upper() == "NULL":
        encoded = f"%{ord(encoded[0]):02X}{encoded[1:]}"
    if len(encoded) > _LONGEST_FOLDER_NAME:
        raise LakeError(
            f"The name {text!r} is too long for a folder: at most {_LONGEST_FOLDER_NAME} characters "
            "once percent-encoded. Shorten it."
        )
    return encoded
