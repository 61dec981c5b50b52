"""Reads two files whose lines belong together as one, such as LOBSTER's messages and order book."""

import re
from collections.abc import Iterator

import pyarrow as pa

from m3lake.core.errors import LakeError, explaining_os_errors
from m3lake.importers.blocks import LoadedBlock
from m3lake.importers.formats import Twin
from m3lake.importers.sources import Source, find_sources
from m3lake.importers.text_file import TextFile
from m3lake.store.storage import entries_of


class PairedFile:
    def __init__(self, own: TextFile, twin: TextFile) -> None:
        self._own, self._twin = own, twin
        self.names, self.separator = own.names + twin.names, own.separator
        self.first_values, self.bytes_read = own.first_values, own.bytes_read

    def blocks(self) -> Iterator[LoadedBlock]:
        own_blocks, done = self._own.blocks(), 0
        waiting = pa.schema([(name, pa.string()) for name in self._own.names]).empty_table()
        for twin_block in self._twin.blocks():
            rows = twin_block.load()
            while len(waiting) < len(rows):
                if (block := next(own_blocks, None)) is None:
                    raise self._unequal()
                waiting = pa.concat_tables([waiting, block.load()])
            yield LoadedBlock(pa.Table.from_arrays(waiting[: len(rows)].columns + rows.columns, self.names), done)
            waiting, done = waiting[len(rows) :], done + len(rows)
        if len(waiting) or any(len(block.load()) for block in own_blocks):
            raise self._unequal()

    def _unequal(self) -> LakeError:
        return LakeError(
            f"{self._own.source} and {self._twin.source} belong together line for line, but differ in their number "
            "of lines. Fetch them again."
        )


def level_names(twin: Twin, source: Source, width: int) -> list[str]:
    if width < len(twin.names):
        raise LakeError(f"{source} has {width} columns, but needs {len(twin.names)} for each level. Fetch it again.")
    return [f"{name}_{level + 1}" for level in range(width // len(twin.names)) for name in twin.names]


def counterpart(source: Source, word: str, other_word: str, among: list[Source]) -> Source | None:
    """The file with the other word in its name, however it is packed. One in the same folder comes first."""
    wanted = _stem(source.file_name).replace(word, other_word)
    found = [each for each in among if _stem(each.file_name) == wanted]
    return min(found, key=lambda each: each.place.rpartition("/")[0] != source.place.rpartition("/")[0], default=None)


def twin_of(source: Source, twin: Twin, others: list[Source]) -> Source | None:
    wanted = _stem(source.file_name).replace(twin.own_word, twin.word)
    with explaining_os_errors(f"list the folder of {source}"):
        beside = [path for path in entries_of(source.path.parent) if _stem(path.name) == wanted]
    return counterpart(source, twin.own_word, twin.word, others + (find_sources(beside, []) if beside else []))


def _stem(name: str) -> str:
    return re.sub(r"(\.[a-z][a-z0-9]{1,3})+$", "", name.lower())
