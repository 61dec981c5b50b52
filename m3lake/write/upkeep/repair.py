"""Rebuilds a file's index from its ticks.

The result must have the checksum that the file was written with. So a repair cannot pass damage off as sound, and
the file keeps its name, in every version that has it.
"""

from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import zstandard

from m3lake.catalog.catalog import Catalog
from m3lake.core.deferred import pc
from m3lake.core.errors import LakeError, explaining_os_errors
from m3lake.core.schemas import stored_schema
from m3lake.parquet.checksums import Checksums
from m3lake.parquet.delta import list_blocks
from m3lake.parquet.index import PAGE_ROWS, TIME_PAGE, SymbolList, build_index
from m3lake.parquet.page_table import page_table
from m3lake.store.maps import FileImage
from m3lake.store.storage import storage_of
from m3lake.write.stored import StoredFile
from m3lake.write.transaction import Transaction


def repair_indexes(catalog: Catalog, files: list[StoredFile]) -> dict[StoredFile, LakeError]:
    """Returns the files that could not be repaired."""
    failures = {}
    with Transaction(catalog, "repair") as transaction:
        for file in files:
            try:
                _repair(transaction, file)
            except LakeError as error:
                failures[file] = LakeError(f"{file.path} has a damaged index, which was not repaired. {error}")
        # The commit tells every process to let go of its maps of the damaged files.
        transaction.commit(even_without_files=len(failures) < len(files))
    return failures


def _repair(transaction: Transaction, file: StoredFile) -> None:
    record = file.record
    staged: Any = transaction.target_on(record.volume, *record.partition).path
    before, after = (
        file.blocks(0, record.index_offset),
        file.blocks(record.index_offset + record.index_bytes, record.bytes),
    )
    storage = storage_of(staged)

    def put_in_place() -> None:
        # A vacuum may have freed it.
        if file.path.exists():
            staged.replace(file.path)
            storage.sync(file.path.parent)

    with explaining_os_errors(f"write {staged}"):
        with storage.creating(staged) as repaired:
            repaired.writelines(chain(before, [_index_of(file)], after))
        StoredFile(staged, record).check()
        transaction.alone(put_in_place)


def _index_of(file: StoredFile) -> bytes:
    record, symbols, first_times = file.record, SymbolList(), []
    for slab in file.pile().slabs:
        ticks = slab.load(["symbol", "time"]).combine_chunks()
        runs, times = pc.run_end_encode(ticks["symbol"].chunk(0)), ticks["time"].chunk(0).view(pa.int64()).to_numpy()
        symbols.add(runs.values, np.append(0, runs.run_ends.to_numpy()[:-1]), len(times))
        symbols.add_times(times)
        first_times.append(times[::PAGE_ROWS].copy())
    is_local = isinstance(file.path, Path)
    image = FileImage(str(file.path), record.bytes).buffer() if is_local else pa.py_buffer(file.path.read_bytes())
    pages = page_table(image)
    if record.format == 1:
        return build_index(
            symbols, pages.entries[: 0 if record.compressed else len(stored_schema(record.table)) - 1], None
        )
    time_pages, sums = np.zeros(pages.entries.shape[1], TIME_PAGE), Checksums()
    time_pages["first_time"] = np.concatenate(first_times)
    for own, entry in zip(time_pages, pages.entries[0], strict=True):
        body = image.slice(entry["start"], entry["bytes"])
        body = zstandard.decompress(body) if record.compressed else body.to_pybytes()
        list_blocks(np.frombuffer(body + bytes(8), np.uint8), own["block_starts"])
    index = build_index(symbols, pages.entries, time_pages)
    for block in chain(file.blocks(0, record.index_offset), [index]):
        sums.add(block)
    return index + sums.table(image[record.index_offset + record.index_bytes :].to_pybytes(), record.parquet_crc32)
